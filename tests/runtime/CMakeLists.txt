add_executable(test_embedding test_embedding.c)
target_link_libraries(test_embedding PRIVATE kiln_internal cmocka)
foreach(allocator malloc calloc realloc strdup posix_memalign)
  target_link_options(test_embedding PRIVATE LINKER:--wrap=${allocator})
endforeach()
add_test(NAME test_embedding COMMAND test_embedding)

# A stand-in for libcuda.so.1, and the test of the GPU's path through it. Both need NVIDIA's cuda.h.
find_program(KILN_PTXAS ptxas)
get_filename_component(toolkit_bin "${KILN_PTXAS}" DIRECTORY)
find_path(KILN_CUDA_INCLUDE cuda.h HINTS ${toolkit_bin}/../include)
if(NOT KILN_PTXAS OR NOT KILN_CUDA_INCLUDE)
  message(STATUS "No CUDA toolkit: the tests with a mock driver are left out")
  return()
endif()

add_library(mock_cuda SHARED mock_cuda.c)
set_target_properties(
  mock_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1 C_VISIBILITY_PRESET default
                       LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/mock)
target_include_directories(mock_cuda SYSTEM PUBLIC ${KILN_CUDA_INCLUDE})
target_link_libraries(mock_cuda PRIVATE kiln_internal)

add_executable(test_gpu test_gpu.c)
target_link_libraries(test_gpu PRIVATE kiln_internal mock_cuda cmocka)
add_test(NAME test_gpu COMMAND test_gpu)
