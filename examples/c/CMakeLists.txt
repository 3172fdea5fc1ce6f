# Builds the examples against an installed Kiln: cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.20)
project(kiln_examples LANGUAGES C)
find_package(kiln REQUIRED)

add_executable(embedded embedded.c)
target_link_libraries(embedded PRIVATE kiln::kiln)

add_executable(paged_attention paged_attention.c)
target_link_libraries(paged_attention PRIVATE kiln::kiln m)

find_package(CUDAToolkit QUIET)
if(TARGET CUDA::cuda_driver)
  set(block "tensordesc<fp32[32,32]>")
  add_custom_command(
    OUTPUT transpose.c transpose.h
    COMMAND kiln::command compile ${PROJECT_SOURCE_DIR}/kernels.py:transpose
            --signature "${block}, ${block}, fp32" --target sm_80,sm_90 --emit c -o transpose
    DEPENDS kernels.py
    VERBATIM)
  add_executable(ahead_of_time ahead_of_time.c transpose.c)
  target_include_directories(ahead_of_time PRIVATE ${PROJECT_BINARY_DIR})
  target_link_libraries(ahead_of_time PRIVATE CUDA::cuda_driver)
endif()
