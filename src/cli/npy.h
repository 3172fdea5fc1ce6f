// npy.h: reads NumPy's .npy format, versions 1 to 3.
#ifndef KILN_CLI_NPY_H
#define KILN_CLI_NPY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { NPY_MAX_RANK = 64 };

typedef struct {
  const char *element; // its name in a signature; NULL for raw bytes, as NumPy saves bfloat16
  int element_bytes;
  int rank;
  int64_t shape[NPY_MAX_RANK];
  bool column_major;
  size_t data_offset, data_bytes;
} NpyArray;

// Returns NULL, or what is wrong with the file.
const char *parse_npy(const char *bytes, size_t size, NpyArray *array);

#endif
