#include "base/list.h"

#include <string.h>

void *grow_items(Context *ctx, const void *items, int *capacity, size_t item_size) {
  size_t old_capacity = (size_t)*capacity;
  size_t new_capacity = old_capacity ? 2 * old_capacity : 4;
  void *grown = allocate(ctx, new_capacity, item_size);
  if (old_capacity) memcpy(grown, items, old_capacity * item_size);
  *capacity = (int)new_capacity;
  return grown;
}
