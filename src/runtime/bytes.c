#include "runtime/bytes.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/sha256.h"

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
  Digest digest = sha256(writer->bytes, writer->size);
  stow_bytes(writer, &digest, sizeof digest);
}

ByteReader open_record(const void *bytes, size_t size, const char *tag) {
  const ByteReader broken = {.failed = true};
  if (size < sizeof(Digest)) return broken;
  ByteReader reader = {.next = bytes, .left = size - sizeof(Digest)};
  Digest digest = sha256(bytes, reader.left);
  if (memcmp(&digest, reader.next + reader.left, sizeof digest) != 0) return broken;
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
