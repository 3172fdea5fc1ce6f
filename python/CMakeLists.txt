# The extension module, on CPython's stable ABI. It sees only the public headers.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

file(GLOB extension_sources CONFIGURE_DEPENDS ext/*.c)
add_library(kiln_python MODULE ${extension_sources})
target_include_directories(kiln_python SYSTEM PRIVATE ${Python_INCLUDE_DIRS})
target_compile_options(kiln_python PRIVATE -fno-plt) # a launch makes dozens of calls into Python
target_link_libraries(kiln_python PRIVATE kiln_static)
target_link_options(kiln_python PRIVATE "LINKER:--exclude-libs,ALL")
set_target_properties(kiln_python PROPERTIES PREFIX "" OUTPUT_NAME _kiln SUFFIX .abi3.so)

if(SKBUILD)
  install(TARGETS kiln_python LIBRARY DESTINATION kiln COMPONENT python)
else()
  # Beside the sources, so that this folder on PYTHONPATH is a working package.
  set_target_properties(kiln_python PROPERTIES
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/kiln)
endif()
