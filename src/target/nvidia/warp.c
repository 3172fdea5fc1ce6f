// warp.c: instructions that a whole warp performs together, apart from matrix products.
#include "target/nvidia/nvidia.h"

enum { MAX_MATRICES = 4 };

void ptx_load_matrices(Lowering *l, Term *address, bool transposed, int count, Term **words) {
  VendorInstr instr = {
      .text = format_string(l->ctx, "ldmatrix.sync.aligned.m8n8.x%d%s.shared.b16 ${0-%d}, $[%d]",
                            count, transposed ? ".trans" : "", count - 1, count),
      .effect = EFFECT_READS,
      WITH_TERMS(address),
      .result_count = count,
      .result_bits = 32};
  Term **loaded = add_vendor(l->thread, &instr);
  for (int i = 0; i < count; i++) words[i] = loaded[i];
}

void ptx_store_matrices(Lowering *l, Term *address, Term *when, bool transposed, int count,
                        Term *const *words) {
  Term *operands[1 + MAX_MATRICES] = {address};
  for (int i = 0; i < count; i++) operands[1 + i] = words[i];
  ptx_effect(l, when,
             format_string(l->ctx, "stmatrix.sync.aligned.m8n8.x%d%s.shared.b16 $[0], ${1-%d}",
                           count, transposed ? ".trans" : "", count),
             1 + count, operands);
}

Term *ptx_reduce_warp(Lowering *l, Op op, const Type *type, Term *x) {
  bool is_bitwise = op == OP_AND || op == OP_OR || op == OP_XOR;
  bool is_arithmetic = op == OP_ADD || op == OP_MIN || op == OP_MAX;
  if (is_float(type) || x->bits > 32 || !(is_bitwise || is_arithmetic)) return NULL;
  bool is_signed = scalar_is_signed(type->element);
  const char *suffix = is_bitwise ? "b32" : is_signed ? "s32" : "u32";
  VendorInstr instr = {
      .text = format_string(l->ctx, "redux.sync.%s.%s $0, $1, -1", op_info[op].name, suffix),
      .effect = EFFECT_READS,
      WITH_TERMS(term_resize(l->thread, x, 32, is_signed)),
      .result_count = 1,
      .result_bits = 32};
  return term_resize(l->thread, add_vendor(l->thread, &instr)[0], x->bits, false);
}

Term *ptx_any_lane(Lowering *l, Term *predicate) {
  VendorInstr instr = {.text = "vote.sync.any.pred $0, $1, -1",
                       .effect = EFFECT_READS,
                       WITH_TERMS(predicate),
                       .result_count = 1,
                       .result_bits = 1};
  return add_vendor(l->thread, &instr)[0];
}
