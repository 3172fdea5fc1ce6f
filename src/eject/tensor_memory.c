// tensor_memory.c: the ops of tensor cores that have a memory of their own, and of their chips.
#include "layout/tensor_memory.h"

#include "eject/writer.h"

enum { A, B, ACC, USE_ACC, WHEN, SCALES };

static const char *source_of(Writer *w, const Node *node, int index) {
  return number_source(w, operand(node, index));
}

static const char *optional(Writer *w, const Node *node, int index, const char *name) {
  return operand(node, index) ? FORMAT(w, ", %s=%s", name, source_of(w, node, index)) : "";
}

static const char *held_layout_source(Writer *w, const Node *node, const Type *buffer) {
  const Dims *dims = &buffer->shared->dims;
  int bytes = element_bytes(buffer);
  for (int spacing = 1; dims->bits[0] >= 6 && spacing * bytes <= LANE_STEP; spacing *= 2) {
    TensorTile tile = {min_int(dims->bits[0], 7), dims->bits[1], spacing, false};
    SharedLayout matrix = tensor_matrix_layout(dims, bytes, tile);
    if (intern_shared(w->kernel, &matrix) == buffer->shared)
      return FORMAT(w, "TensorMemoryLayout([%d, %d], %d)", 1 << tile.row_bits,
                    1 << tile.column_bits, spacing);
  }
  SharedLayout scales = tensor_scales_layout(dims, false);
  if (intern_shared(w->kernel, &scales) != buffer->shared) cannot_eject(w, node, "its layout");
  return "TensorMemoryScalesLayout()";
}

static const char *allocation(Writer *w, const Node *node) {
  const Type *type = result(node, 0)->type;
  if (!in_tensor_memory(type)) return NULL;
  return FORMAT(w, "allocate_tensor_memory(%s, %s, %s.%s)", dtype_source(w, type),
                list_source(w, type->shape.rank, type->shape.extent), imported(w, IMPORT_BLACKWELL),
                held_layout_source(w, node, type));
}

static const char *format_of(const Value *factor) {
  Scalar element = factor->type->element;
  return element == SCALAR_F8E4M3 ? "e4m3" : element == SCALAR_F8E5M2 ? "e5m2" : "e2m1";
}

static const char *product(Writer *w, const Node *node) {
  const char *scales = "";
  if (operand(node, SCALES))
    scales = FORMAT(w, ", %s, %s, \"%s\", \"%s\"", source_of(w, node, SCALES + A),
                    source_of(w, node, SCALES + B), format_of(operand(node, A)),
                    format_of(operand(node, B)));
  return FORMAT(w, "tcgen05_mma%s(%s, %s, %s%s%s%s)", *scales ? "_scaled" : "",
                source_of(w, node, A), source_of(w, node, B), source_of(w, node, ACC), scales,
                optional(w, node, USE_ACC, "use_acc"), optional(w, node, WHEN, "pred"));
}

static const char *blackwell_call(Writer *w, const Node *node) {
  switch (node->op) {
  case OP_ALLOCATE: return allocation(w, node);
  case OP_TENSOR_MMA: return product(w, node);
  case OP_TENSOR_COPY:
    return FORMAT(w, "tcgen05_copy(%s, %s)", source_of(w, node, 0), source_of(w, node, 1));
  case OP_TENSOR_COMMIT:
    return FORMAT(w, "tcgen05_commit(%s%s)", source_of(w, node, 0), optional(w, node, 1, "pred"));
  case OP_TRY_CANCEL:
    return FORMAT(w, "clc.try_cancel(%s, %s)", source_of(w, node, 0), source_of(w, node, 1));
  case OP_TMA_LOAD:
    if (!is_tile(operand(node, 4))) return NULL;
    return FORMAT(w, "tma.async_gather(%s, %s, %s, %s, %s%s)", source_of(w, node, 0),
                  source_of(w, node, 4), source_of(w, node, 5), source_of(w, node, 2),
                  source_of(w, node, 1), optional(w, node, 3, "pred"));
  case OP_TMA_STORE:
    if (!is_tile(operand(node, 2))) return NULL;
    return FORMAT(w, "tma.async_scatter(%s, %s, %s, %s)", source_of(w, node, 0),
                  source_of(w, node, 2), source_of(w, node, 3), source_of(w, node, 1));
  default: return NULL;
  }
}

const char *tensor_memory_source(Writer *w, const Node *node) {
  const char *call = blackwell_call(w, node);
  return call ? FORMAT(w, "%s.%s", imported(w, IMPORT_BLACKWELL), call) : NULL;
}
