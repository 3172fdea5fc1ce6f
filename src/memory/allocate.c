// allocate.c: gives each buffer an offset in shared memory or in tensor memory.
//
// Invariant: buffers that are live at the same time, or in roles that run side by side, never
// share a byte. Reusing bytes may need a barrier; synchronize.c adds it.
#include <stdlib.h>

#include "base/bits.h"
#include "ir/build.h"
#include "ir/roles.h"
#include "layout/tensor_memory.h"
#include "memory/lifetime.h"
#include "memory/memory.h"
#include "memory/reserve.h"

// A small buffer gets bytes of its own, which costs little and saves the barrier before a reuse.
enum { SMALL_BYTES = 1024, UNSHARED_BUDGET = 2048, UNPLACED = -1 };
enum { TENSOR_ALIGNMENT = 4 * COLUMN_STEP };

typedef struct Buffer {
  const Lifetime *lifetime;
  int64_t bytes, alignment, offset;
  bool is_unshared;
  LIST(struct Buffer *) neighbours; // live with it
} Buffer;

typedef LIST(Buffer *) Buffers;

static int by_kernel_order(const Buffer *a, const Buffer *b) {
  return (a->lifetime > b->lifetime) - (a->lifetime < b->lifetime);
}

static int by_start(const void *x, const void *y) {
  const Buffer *a = *(Buffer *const *)x, *b = *(Buffer *const *)y;
  int difference = a->lifetime->first - b->lifetime->first;
  return difference ? difference : by_kernel_order(a, b);
}

static int by_falling_size(const void *x, const void *y) {
  const Buffer *a = *(Buffer *const *)x, *b = *(Buffer *const *)y;
  if (a->bytes != b->bytes) return a->bytes < b->bytes ? 1 : -1;
  return by_kernel_order(a, b);
}

static int by_offset(const void *x, const void *y) {
  const Buffer *a = *(Buffer *const *)x, *b = *(Buffer *const *)y;
  return (a->offset > b->offset) - (a->offset < b->offset);
}

static void sort_buffers(Buffer **items, int count, int (*compare)(const void *, const void *)) {
  if (count) qsort((void *)items, (size_t)count, sizeof *items, compare);
}

static void find_neighbours(Context *ctx, Buffers *buffers) {
  sort_buffers(buffers->items, buffers->count, by_start);
  for (int i = 0; i < buffers->count; i++) {
    Buffer *a = buffers->items[i];
    for (int j = i + 1; j < buffers->count; j++) {
      Buffer *b = buffers->items[j];
      if (b->lifetime->first > a->lifetime->horizon) break;
      if (!lifetimes_meet(a->lifetime, b->lifetime)) continue;
      PUSH(ctx, a->neighbours, b);
      PUSH(ctx, b->neighbours, a);
    }
  }
}

static int64_t aligned(int64_t offset, int64_t alignment) {
  return (offset + alignment - 1) / alignment * alignment;
}

static int64_t lowest_free_offset(Buffer *buffer) {
  sort_buffers(buffer->neighbours.items, buffer->neighbours.count, by_offset);
  int64_t offset = 0;
  for (int i = 0; i < buffer->neighbours.count; i++) {
    const Buffer *other = buffer->neighbours.items[i];
    if (other->offset == UNPLACED || other->offset + other->bytes <= offset) continue;
    if (offset + buffer->bytes <= other->offset) break;
    offset = aligned(other->offset + other->bytes, buffer->alignment);
  }
  return offset;
}

// Largest first, each as low as it fits, with the unshared ones on top. Returns the bytes used.
static int64_t place_buffers(Buffers *buffers, int64_t unshared_budget) {
  int64_t top = 0;
  for (int i = buffers->count - 1; i >= 0; i--) {
    Buffer *buffer = buffers->items[i];
    buffer->offset = UNPLACED;
    unshared_budget -= buffer->bytes;
    buffer->is_unshared = buffer->bytes <= SMALL_BYTES && unshared_budget >= 0;
  }
  for (int i = 0; i < buffers->count; i++) {
    Buffer *buffer = buffers->items[i];
    buffer->offset =
        buffer->is_unshared ? aligned(top, buffer->alignment) : lowest_free_offset(buffer);
    if (buffer->offset + buffer->bytes > top) top = buffer->offset + buffer->bytes;
  }
  return top;
}

// A tensor map is put together in shared memory, then copied out.
static void add_descriptor_staging(Kernel *kernel, Node *make) {
  Shape shape = {.rank = 1, .extent = {TENSOR_MAP_BYTES}};
  Dims dims = dims_of(&shape);
  SharedLayout layout = dense_shared_layout(&dims, NULL);
  Builder b = builder_before(kernel, make);
  b.reason = "holds the tensor map while it is filled in";
  PUSH(kernel->ctx, make->operands,
       build_allocate(&b, buffer_type(kernel, SCALAR_U8, &shape, &layout)));
}

// All sets of roles share one mailbox, on top of everything else. Returns the new top.
static int64_t place_mailbox(Kernel *kernel, int64_t top) {
  int64_t offset = aligned(top, MAILBOX_WORD_BYTES);
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    if (node->op != OP_ROLES) continue;
    node->attributes.number = offset;
    int bytes = mailbox_bytes(kernel, node);
    if (bytes && offset + bytes > top) top = offset + bytes;
  }
  return top;
}

// Those of one of the two memories, largest first.
static Buffers find_buffers(Kernel *kernel, bool of_tensor_memory) {
  Lifetimes lifetimes = find_lifetimes(kernel);
  Buffers buffers = {0};
  for (int i = 0; i < lifetimes.count; i++) {
    const Type *type = result(lifetimes.items[i].allocation, 0)->type;
    if (in_tensor_memory(type) != of_tensor_memory) continue;
    Buffer buffer = {.lifetime = &lifetimes.items[i],
                     .bytes = buffer_bytes(type),
                     .alignment = of_tensor_memory ? TENSOR_ALIGNMENT : buffer_alignment(type)};
    PUSH(kernel->ctx, buffers, duplicate(kernel->ctx, &buffer, sizeof buffer));
  }
  find_neighbours(kernel->ctx, &buffers);
  sort_buffers(buffers.items, buffers.count, by_falling_size);
  return buffers;
}

static void keep_offsets(Kernel *kernel, const Buffers *buffers, const char *memory, int64_t used,
                         int limit) {
  if (used > limit) {
    Span largest = buffers->count ? buffers->items[0]->lifetime->allocation->at : kernel->at;
    fail_resources(kernel->ctx, largest, memory, used, limit);
  }
  for (int i = 0; i < buffers->count; i++)
    buffers->items[i]->lifetime->allocation->attributes.number = buffers->items[i]->offset;
}

static void allocate_tensor_memory(Kernel *kernel) {
  Buffers buffers = find_buffers(kernel, true);
  int64_t columns = place_buffers(&buffers, 0) / COLUMN_STEP;
  keep_offsets(kernel, &buffers, "tensor memory", columns, TENSOR_COLUMNS);
  reserve_tensor_memory(kernel, (int)columns);
}

void allocate_buffers(Kernel *kernel) {
  bool uses_tensor_memory = false;
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    if (node->op == OP_MAKE_DESCRIPTOR) add_descriptor_staging(kernel, node);
    uses_tensor_memory |= node->op == OP_ALLOCATE && in_tensor_memory(result(node, 0)->type);
  }
  if (uses_tensor_memory) allocate_tensor_memory(kernel); // needs a word of shared memory
  Buffers buffers = find_buffers(kernel, false);
  int limit = kernel->chip->shared_bytes;
  int64_t top = place_mailbox(kernel, place_buffers(&buffers, UNSHARED_BUDGET));
  if (top > limit) top = place_mailbox(kernel, place_buffers(&buffers, 0));
  keep_offsets(kernel, &buffers, "shared memory", top, limit);
  kernel->record.shared_bytes = (int)top;
}
