// reserve.c: a kernel takes all its tensor memory at its start, and gives it back at its end.
#include "memory/reserve.h"

#include "base/bits.h"
#include "ir/build.h"

enum { MIN_COLUMNS = 32, EVEN_BLOCKS = 0x5555 };

static bool pairs_blocks(const Kernel *kernel) {
  for (const Node *node = kernel->body->first; node; node = next_nested(node, kernel->body))
    if (node->op == OP_TENSOR_MMA && node->attributes.flags & FLAG_PAIRED) return true;
  return false;
}

// If one product is for a pair of blocks, then so is everything else that the tensor cores do.
static void extend_to_pair(Node *node) {
  if (node->op == OP_TENSOR_COPY || node->op == OP_TENSOR_RESERVE)
    node->attributes.flags |= FLAG_PAIRED;
  if (node->op != OP_TENSOR_COMMIT) return;
  int64_t blocks = node->attributes.number | 1;
  node->attributes.number =
      (blocks | (blocks & EVEN_BLOCKS) << 1 | (blocks >> 1 & EVEN_BLOCKS)) - 1;
}

void reserve_tensor_memory(Kernel *kernel, int columns) {
  Region *body = kernel->body;
  Shape one = {1, {1}};
  Dims dims = dims_of(&one);
  SharedLayout layout = dense_shared_layout(&dims, NULL);
  Builder b = builder_before(kernel, body->first);
  b.reason = "the kernel's tensor memory";
  Value *word = build_allocate(&b, buffer_type(kernel, SCALAR_U32, &one, &layout));
  Attributes size = {.number = 1 << log2_ceil((uint64_t)max_int(columns, MIN_COLUMNS))};
  Value *start =
      build_value(&b, OP_TENSOR_RESERVE, scalar_type(kernel, SCALAR_U32), &size, OPERANDS(word));
  bool is_paired = pairs_blocks(kernel), reaches_others = is_paired;
  for (Node *node = body->first; node; node = next_nested(node, body)) {
    if (is_paired) extend_to_pair(node);
    reaches_others |= node->op == OP_TENSOR_COMMIT && node->attributes.number;
    if (node->op == OP_ALLOCATE && in_tensor_memory(result(node, 0)->type))
      PUSH(kernel->ctx, node->operands, start);
  }
  b.before = body->last;
  const Node *last = body->last->previous;
  bool has_met = last->op == OP_BARRIER ? last->attributes.flags == FLAG_CLUSTER &&
                                              last->attributes.mode == BARRIER_WHOLE
                                        : last->op == OP_ROLES && !reaches_others;
  if (!has_met)
    build_node(&b, OP_BARRIER, 0, NULL)->attributes.flags = reaches_others ? FLAG_CLUSTER : 0;
  build_node(&b, OP_TENSOR_RELEASE, OPERANDS(start))->attributes = size;
}
