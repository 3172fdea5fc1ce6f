// library.h: the files under library/, which the build embeds in libkiln.
#ifndef KILN_LANG_LIBRARY_H
#define KILN_LANG_LIBRARY_H

#include <stddef.h>

typedef struct {
  const char *path; // relative to library/, such as "language/standard.py"
  const char *text; // ends in a zero byte
  size_t length;
} LibraryFile;

extern const LibraryFile library_files[]; // sorted by path
extern const int library_file_count;

#endif
