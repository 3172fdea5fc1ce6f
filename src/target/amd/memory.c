// memory.c: a thread's own loads, stores and atomics in LLVM IR. Cache hints are left out.
#include "target/amd/amd.h"

static int address_space(const Transfer *transfer) { return transfer->shared ? 3 : 1; }

static int transfer_bytes(const Transfer *transfer) {
  return transfer->count * transfer->parts[0]->bits / 8;
}

void amd_load(Lowering *l, Transfer *transfer) {
  int count = transfer->count, bits = transfer->parts[0]->bits;
  Term *operands[5];
  for (int i = 0; i < count; i++) operands[i] = transfer->parts[i];
  operands[count] = transfer->address;
  VendorInstr load = {.text = format_string(
                          l->ctx, "${0-%d} = load %s<%d x i%d>, ptr addrspace(%d) $[%d], align %d",
                          count - 1, transfer->is_volatile ? "volatile " : "", count, bits,
                          address_space(transfer), 2 * count, transfer_bytes(transfer)),
                      .effect = transfer->is_volatile ? EFFECT_WRITES : EFFECT_READS,
                      .when = transfer->when,
                      .operand_count = count + 1,
                      .operands = operands,
                      .result_count = count,
                      .tied = count};
  Term **results = add_vendor(l->thread, &load);
  for (int i = 0; i < count; i++) transfer->parts[i] = results[i];
}

void amd_store(Lowering *l, const Transfer *transfer) {
  int count = transfer->count;
  Term *operands[5] = {transfer->address};
  for (int i = 0; i < count; i++) operands[1 + i] = transfer->parts[i];
  VendorInstr store = {
      .text =
          format_string(l->ctx, "store %s<%d x i%d> ${1-%d}, ptr addrspace(%d) $[0], align %d",
                        transfer->is_volatile ? "volatile " : "", count, transfer->parts[0]->bits,
                        count, address_space(transfer), transfer_bytes(transfer)),
      .when = transfer->when,
      .operand_count = 1 + count,
      .operands = operands};
  add_vendor(l->thread, &store);
}

// LLVM makes a loop of what the chip lacks.
int amd_atomic_width(Lowering *l, Atomic kind, Scalar element) {
  (void)l;
  if (kind >= ATOMIC_EXCHANGE || !scalar_is_float(element)) return scalar_bits(element) >= 8;
  return kind == ATOMIC_ADD && scalar_bits(element) >= 16;
}

static const char *integer_operation(Atomic kind, Scalar element) {
  static const char *const names[] = {"", "add", "umin", "umax", "and", "or", "xor", "xchg"};
  bool is_extremum = kind == ATOMIC_MIN || kind == ATOMIC_MAX;
  return names[kind] + (is_extremum && scalar_is_signed(element));
}

// The operands are the tied zero ($1), the address, the value and what is expected.
static const char *atomic_text(Context *ctx, const Transfer *transfer, Atomic kind,
                               Scalar element) {
  static const char *const orders[] = {"monotonic", "acquire", "release", "acq_rel"};
  static const char *const scopes[] = {"syncscope(\"agent\") ", "syncscope(\"workgroup\") ", ""};
  int bits = scalar_bits(element);
  MemoryOrder order = transfer->access.order;
  const char *pointer = format_string(ctx, "ptr addrspace(%d) $[2]", address_space(transfer));
  const char *ordering = format_string(ctx, "%s%s", scopes[transfer->access.scope], orders[order]);
  if (kind == ATOMIC_COMPARE_EXCHANGE)
    return format_string(ctx,
                         "%%t$=.pair = cmpxchg %s, i%d $4, i%d $3 %s %s\n$0 = extractvalue { i%d, "
                         "i1 } %%t$=.pair, 0",
                         pointer, bits, bits, ordering, orders[order & ORDER_ACQUIRE], bits);
  if (kind != ATOMIC_ADD || !scalar_is_float(element))
    return format_string(ctx, "$0 = atomicrmw %s %s, i%d $3 %s", integer_operation(kind, element),
                         pointer, bits, ordering);
  const char *type = llvm_float_type(element);
  return format_string(ctx,
                       "%%t$=.value = bitcast i%d $3 to %s\n"
                       "%%t$=.old = atomicrmw fadd %s, %s %%t$=.value %s\n"
                       "$0 = bitcast %s %%t$=.old to i%d",
                       bits, type, pointer, type, ordering, type, bits);
}

void amd_atomic(Lowering *l, Transfer *transfer, Atomic kind, Scalar element, Term *expected,
                bool returns) {
  Term *zero = term_constant(l->thread, scalar_bits(element), 0);
  VendorInstr atomic = {.text = atomic_text(l->ctx, transfer, kind, element),
                        .when = transfer->when,
                        .operand_count = expected ? 4 : 3,
                        .operands =
                            (Term *[]){zero, transfer->address, transfer->parts[0], expected},
                        .result_count = 1,
                        .tied = 1};
  Term *old = add_vendor(l->thread, &atomic)[0];
  if (returns) transfer->parts[0] = old;
}
