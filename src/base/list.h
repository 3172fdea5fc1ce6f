// list.h: growable arrays in a context's arena. A zeroed list is empty.
#ifndef KILN_BASE_LIST_H
#define KILN_BASE_LIST_H

#include "base/context.h"

#define LIST(Item)                                                                                 \
  struct {                                                                                         \
    Item *items;                                                                                   \
    int count, capacity;                                                                           \
  }

// `list` is evaluated several times; the item once, before the list grows.
#define PUSH(ctx, list, ...)                                                                       \
  do {                                                                                             \
    __typeof__(*(list).items) pushed_item = __VA_ARGS__;                                           \
    if ((list).count == (list).capacity)                                                           \
      (list).items = grow_items(ctx, (list).items, &(list).capacity, sizeof pushed_item);          \
    (list).items[(list).count++] = pushed_item;                                                    \
  } while (0)

// `it` points to each item in turn. An empty list may have no array, and null takes no offset.
#define EACH_ITEM(it, list)                                                                        \
  for (__typeof__(*(list).items) *it = (list).items; (it) && (it) < (list).items + (list).count;   \
       (it)++)

void *grow_items(Context *ctx, const void *items, int *capacity, size_t item_size);

#endif
