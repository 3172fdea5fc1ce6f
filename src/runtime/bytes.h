// bytes.h: writes and reads the stored formats.
//
// A stored record is a tag that names its format and version, fields, and a checksum of both.
// Numbers are little-endian. A writer or reader that fails stays failed, so check once at the end.
#ifndef KILN_RUNTIME_BYTES_H
#define KILN_RUNTIME_BYTES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A zeroed ByteWriter is empty. `bytes` is from malloc, and a zero byte follows its end.
typedef struct {
  char *bytes;
  size_t size, capacity;
  bool failed;
} ByteWriter;

void stow_bytes(ByteWriter *writer, const void *bytes, size_t size);
void stow_number(ByteWriter *writer, uint32_t number);
void stow_block(ByteWriter *writer, const void *bytes, size_t size); // with its size
void stow_string(ByteWriter *writer, const char *string);            // may be NULL
void stow_checksum(ByteWriter *writer);

typedef struct {
  const char *next;
  size_t left;
  bool failed;
} ByteReader;

// Fails unless the record starts with the string `tag` and ends in the right checksum.
ByteReader open_record(const void *bytes, size_t size, const char *tag);
uint32_t unstow_number(ByteReader *reader);
// Results point into the record.
const void *unstow_block(ByteReader *reader, size_t *size);
const char *unstow_string(ByteReader *reader);

#endif
