cmake_minimum_required(VERSION 3.20)
project(kiln VERSION 0.1.0 LANGUAGES C)

option(KILN_TESTS "Build the C tests (needs cmocka)" OFF)
option(KILN_PYTHON "Build the Python extension module" OFF)
option(KILN_SHARED "Build the shared library besides the static one" ON)
option(KILN_FUZZ "Build the fuzzers (needs Clang)" OFF)
option(KILN_WERROR "Treat warnings as errors" OFF)
set(KILN_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
# The compiler is branchy code, which -O3 only makes larger and slower to build.
string(REPLACE "-O3" "-O2" CMAKE_C_FLAGS_RELEASE "${CMAKE_C_FLAGS_RELEASE}")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_DEFAULT_SOURCE)
# Constant folding and the simulator must round each operation as written.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wshadow -Wstrict-prototypes
                    -Wmissing-prototypes -Wvla)
if(KILN_WERROR)
  add_compile_options(-Werror)
endif()
if(KILN_SANITIZE)
  add_compile_options(-fsanitize=${KILN_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${KILN_SANITIZE})
endif()

find_package(Threads REQUIRED)

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.c)
list(FILTER library_sources EXCLUDE REGEX "/src/cli/")

# Tests spend their time in the simulator, so it is optimised in every build but Debug.
file(GLOB_RECURSE simulator_sources CONFIGURE_DEPENDS src/sim/*.c)
set_source_files_properties(
  ${simulator_sources} PROPERTIES COMPILE_OPTIONS
                                  "$<$<NOT:$<CONFIG:Debug>>:-O2;-ftree-vectorize;-fno-math-errno>")
# Products of matrix elements are exact, so fusing them with their sums changes nothing.
set_property(SOURCE src/sim/isa/matrix.c APPEND PROPERTY COMPILE_OPTIONS -ffp-contract=fast)

# The functions written in the tile language travel inside libkiln.
file(GLOB_RECURSE tile_sources CONFIGURE_DEPENDS library/*.py)
file(CONFIGURE OUTPUT tile_sources.txt CONTENT "${tile_sources}")
add_custom_command(
  OUTPUT library_files.c
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}/library -DOUTPUT=library_files.c
          -P ${PROJECT_SOURCE_DIR}/cmake/embed_library.cmake
  DEPENDS ${tile_sources} ${PROJECT_BINARY_DIR}/tile_sources.txt cmake/embed_library.cmake)

set(system_libraries m Threads::Threads ${CMAKE_DL_LIBS})
add_library(kiln_objects OBJECT ${library_sources} library_files.c)
target_include_directories(kiln_objects PRIVATE include src)

# For Kiln's own programs, which may call what is not public.
add_library(kiln_internal STATIC $<TARGET_OBJECTS:kiln_objects>)
target_include_directories(kiln_internal PUBLIC include src)
target_link_libraries(kiln_internal PUBLIC ${system_libraries})

# The library for others is one object in which only the API is global, so that no name of theirs
# can clash with one of Kiln's, or take its place.
add_custom_command(
  OUTPUT kiln.o
  COMMAND ${CMAKE_LINKER} -r --whole-archive $<TARGET_FILE:kiln_internal> -o kiln.o
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden kiln.o
  DEPENDS kiln_internal)
add_library(kiln_static STATIC kiln.o)
set_target_properties(kiln_static PROPERTIES OUTPUT_NAME kiln EXPORT_NAME static LINKER_LANGUAGE C)
target_include_directories(kiln_static PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(kiln_static PUBLIC ${system_libraries})

if(KILN_SHARED)
  add_library(kiln_shared SHARED $<TARGET_OBJECTS:kiln_objects>)
  set_target_properties(
    kiln_shared PROPERTIES OUTPUT_NAME kiln EXPORT_NAME kiln VERSION ${PROJECT_VERSION}
                           SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  target_link_libraries(kiln_shared PRIVATE ${system_libraries})
endif()

file(GLOB command_sources CONFIGURE_DEPENDS src/cli/*.c)
add_executable(kiln_command ${command_sources})
set_target_properties(kiln_command PROPERTIES OUTPUT_NAME kiln EXPORT_NAME command)
target_link_libraries(kiln_command PRIVATE kiln_internal)

if(KILN_PYTHON AND EXISTS ${PROJECT_SOURCE_DIR}/python/CMakeLists.txt)
  add_subdirectory(python)
endif()

if(KILN_TESTS)
  enable_testing()
  add_subdirectory(tests/runtime)
  file(GLOB test_sources CONFIGURE_DEPENDS tests/c/test_*.c)
  foreach(source ${test_sources})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE kiln_internal cmocka)
    add_test(NAME ${name} COMMAND ${name})
  endforeach()
endif()

if(KILN_FUZZ)
  add_subdirectory(tests/fuzz)
endif()

include(cmake/install.cmake)
