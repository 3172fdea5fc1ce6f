// mock_cuda.h: what a test may read and set of the mock driver.
#ifndef KILN_TESTS_MOCK_CUDA_H
#define KILN_TESTS_MOCK_CUDA_H

#include <stdbool.h>

typedef struct {
  bool capturing;            // set by the test: a graph is being captured
  int live_objects;          // contexts retained or pushed, modules and allocations
  bool loaded_cubin;         // rather than PTX, at the last load
  int calls_without_context; // of cuCtxGetDevice; compute-sanitizer reports each as an error
  // Of the last launch.
  void *stream;
  unsigned cluster_blocks;
  bool cooperative, dependent;
} MockCuda;

extern MockCuda mock_cuda;

#endif
