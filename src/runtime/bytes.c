#include "runtime/bytes.h"

#include <stdlib.h>
#include <string.h>

enum { CHECKSUM_BYTES = 8 };

// Finds damage, not forgery. Each step is a bijection, so a change within one word always shows.
static void checksum(const char *bytes, size_t size, uint8_t sum[CHECKSUM_BYTES]) {
  uint64_t state = size;
  for (size_t done = 0; done < size; done += sizeof state) {
    uint64_t word = 0;
    if (size - done >= sizeof word) memcpy(&word, bytes + done, sizeof word);
    else memcpy(&word, bytes + done, size - done);
    state = (state ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    state ^= state >> 29;
  }
  for (int i = 0; i < CHECKSUM_BYTES; i++) sum[i] = (uint8_t)(state >> 8 * i);
}

void stow_bytes(ByteWriter *writer, const void *bytes, size_t size) {
  if (writer->failed) return;
  if (writer->capacity - writer->size <= size) {
    size_t capacity = writer->size + size + writer->size / 2 + 1024;
    char *grown = realloc(writer->bytes, capacity);
    writer->failed = !grown;
    if (!grown) return;
    writer->bytes = grown;
    writer->capacity = capacity;
  }
  if (size) memcpy(writer->bytes + writer->size, bytes, size);
  writer->size += size;
  writer->bytes[writer->size] = '\0';
}

void stow_number(ByteWriter *writer, uint32_t number) {
  uint8_t bytes[] = {number, number >> 8, number >> 16, number >> 24};
  stow_bytes(writer, bytes, sizeof bytes);
}

void stow_block(ByteWriter *writer, const void *bytes, size_t size) {
  if (size > UINT32_MAX) writer->failed = true;
  stow_number(writer, (uint32_t)size);
  stow_bytes(writer, bytes, size);
}

void stow_string(ByteWriter *writer, const char *string) {
  stow_block(writer, string, string ? strlen(string) + 1 : 0);
}

void stow_checksum(ByteWriter *writer) {
  if (writer->failed) return;
  uint8_t sum[CHECKSUM_BYTES];
  checksum(writer->bytes, writer->size, sum);
  stow_bytes(writer, sum, sizeof sum);
}

ByteReader open_record(const void *bytes, size_t size, const char *tag) {
  const ByteReader broken = {.failed = true};
  uint8_t sum[CHECKSUM_BYTES];
  if (size < sizeof sum) return broken;
  ByteReader reader = {.next = bytes, .left = size - sizeof sum};
  checksum(bytes, reader.left, sum);
  if (memcmp(sum, reader.next + reader.left, sizeof sum) != 0) return broken;
  const char *found = unstow_string(&reader);
  return found && strcmp(found, tag) == 0 ? reader : broken;
}

static const void *take_bytes(ByteReader *reader, size_t size) {
  if (size > reader->left) reader->failed = true;
  if (reader->failed) return NULL;
  const char *bytes = reader->next;
  reader->next += size;
  reader->left -= size;
  return bytes;
}

uint32_t unstow_number(ByteReader *reader) {
  const uint8_t *b = take_bytes(reader, 4);
  return b ? b[0] | b[1] << 8 | b[2] << 16 | (uint32_t)b[3] << 24 : 0;
}

const void *unstow_block(ByteReader *reader, size_t *size) {
  *size = unstow_number(reader);
  return take_bytes(reader, *size);
}

const char *unstow_string(ByteReader *reader) {
  size_t size;
  const char *string = unstow_block(reader, &size);
  if (!string || !size) return NULL;
  if (string[size - 1] == '\0') return string;
  reader->failed = true;
  return NULL;
}
