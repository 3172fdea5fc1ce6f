// memory.c: a thread's own loads, stores and atomics in PTX.
#include "target/nvidia/nvidia.h"

enum { EVICTION_VERSION = 74, VECTOR_ATOMICS_VERSION = 81 };

static bool is_unconditional(const Transfer *transfer) {
  return !transfer->when || term_equals(transfer->when, 1);
}

static Term *address_in(Lowering *l, const Transfer *transfer) {
  return transfer->block ? remote_address(l, transfer->address, transfer->block)
                         : transfer->address;
}

// PTX takes one of: volatile, a cache operator, an eviction priority.
static const char *access_qualifiers(const Transfer *transfer, bool loads) {
  static const char *const for_loads[] = {[CACHE_CA] = "global.ca",
                                          [CACHE_CG] = "global.cg",
                                          [CACHE_CS] = "global.cs",
                                          [CACHE_CV] = "global.cv",
                                          [CACHE_WT] = NULL};
  static const char *const for_stores[] = {[CACHE_CG] = "global.cg",
                                           [CACHE_CS] = "global.cs",
                                           [CACHE_WB] = "global.wb",
                                           [CACHE_WT] = "global.wt"};
  static const char *const evictions[] = {"global", "global.L1::evict_first",
                                          "global.L1::evict_last"};
  if (transfer->block) return "shared::cluster";
  if (transfer->shared) return transfer->is_volatile ? "volatile.shared" : "shared";
  if (transfer->is_volatile) return "volatile.global";
  const char *cached = (loads ? for_loads : for_stores)[transfer->access.cache];
  return cached ? cached : evictions[transfer->access.eviction];
}

static const char *vector_suffix(int count) { return count == 1 ? "" : count == 2 ? ".v2" : ".v4"; }

// The operands from `first` on, as a vector unless there is only one.
static const char *operand_list(Context *ctx, int first, int count) {
  return count == 1 ? format_string(ctx, "$%d", first)
                    : format_string(ctx, "${%d-%d}", first, first + count - 1);
}

void ptx_load(Lowering *l, Transfer *transfer) {
  Thread *t = l->thread;
  int count = transfer->count, bits = transfer->parts[0]->bits;
  int tied = is_unconditional(transfer) ? 0 : count;
  Term *operands[5];
  // A byte arrives as a word, whose other bits are then known.
  for (int i = 0; i < tied; i++)
    operands[i] = bits == 8 ? term_resize(t, transfer->parts[i], 32, false) : transfer->parts[i];
  operands[tied] = transfer->address;
  VendorInstr load = {.text = format_string(l->ctx, "ld.%s%s.%c%d %s, $[%d]",
                                            access_qualifiers(transfer, true), vector_suffix(count),
                                            bits == 8 ? 'u' : 'b', bits,
                                            operand_list(l->ctx, 0, count), count + tied),
                      .effect = transfer->is_volatile ? EFFECT_WRITES : EFFECT_READS,
                      .when = transfer->when,
                      .operand_count = tied + 1,
                      .operands = operands,
                      .result_count = count,
                      .result_bits = bits == 8 ? 32 : bits,
                      .tied = tied,
                      .version = transfer->access.eviction ? EVICTION_VERSION : 0};
  Term **results = add_vendor(t, &load);
  if (bits == 8) narrow_bounds(results[0], (Bounds){UINT8_MAX, UINT8_MAX});
  for (int i = 0; i < count; i++) transfer->parts[i] = term_resize(t, results[i], bits, false);
}

void ptx_store(Lowering *l, const Transfer *transfer) {
  int count = transfer->count;
  Term *operands[5] = {address_in(l, transfer)};
  for (int i = 0; i < count; i++) operands[1 + i] = transfer->parts[i];
  VendorInstr store = {.text =
                           format_string(l->ctx, "st.%s%s.b%d $[0], %s",
                                         access_qualifiers(transfer, false), vector_suffix(count),
                                         transfer->parts[0]->bits, operand_list(l->ctx, 1, count)),
                       .when = transfer->when,
                       .operand_count = 1 + count,
                       .operands = operands,
                       .version = transfer->access.eviction ? EVICTION_VERSION : 0};
  add_vendor(l->thread, &store);
}

// Atomics.

int ptx_atomic_width(Lowering *l, Atomic kind, Scalar element) {
  int bits = scalar_bits(element);
  if (kind == ATOMIC_COMPARE_EXCHANGE) return bits >= 16;
  if (kind == ATOMIC_EXCHANGE || !scalar_is_float(element)) return bits >= 32;
  if (kind != ATOMIC_ADD || bits == 8) return 0;
  if (element == SCALAR_BF16 && !chip_has(l->chip, FEATURE_BF16_ARITHMETIC)) return 0;
  if (bits == 64) return 1;
  return (chip_has(l->chip, FEATURE_VECTOR_ATOMICS) ? 128 : 32) / bits;
}

static const char *atomic_type(Context *ctx, Atomic kind, Scalar element, bool paired) {
  int bits = scalar_bits(element);
  if (kind > ATOMIC_MAX) return format_string(ctx, "b%d", bits);
  if (element == SCALAR_BF16) return paired ? "bf16x2" : "bf16";
  if (scalar_is_float(element)) return paired ? "f16x2" : format_string(ctx, "f%d", bits);
  return format_string(ctx, "%c%d", kind != ATOMIC_ADD && scalar_is_signed(element) ? 's' : 'u',
                       bits);
}

// All of an atomic but its first word and its operands.
static const char *atomic_qualifiers(Context *ctx, const Transfer *transfer, Atomic kind,
                                     Scalar element, int parts) {
  static const char *const orders[] = {"relaxed", "acquire", "release", "acq_rel"};
  static const char *const scopes[] = {"gpu", "cta", "sys"};
  static const char *const kinds[] = {"", "add", "min", "max", "and", "or", "xor", "exch", "cas"};
  bool on_halves = kind == ATOMIC_ADD && scalar_bits(element) == 16;
  return format_string(ctx, "%s.%s.%s.%s%s%s.%s", orders[transfer->access.order],
                       scopes[transfer->access.scope],
                       transfer->block    ? "shared::cluster"
                       : transfer->shared ? "shared"
                                          : "global",
                       kinds[kind], on_halves ? ".noftz" : "", vector_suffix(parts),
                       atomic_type(ctx, kind, element, parts < transfer->count));
}

void ptx_atomic(Lowering *l, Transfer *transfer, Atomic kind, Scalar element, Term *expected,
                bool returns) {
  Thread *t = l->thread;
  int bits = scalar_bits(element), per_part = bits == 16 && transfer->count > 1 ? 2 : 1;
  int parts = transfer->count / per_part;
  MemoryOrder order = transfer->access.order;
  bool reduces =
      !returns && kind < ATOMIC_EXCHANGE && (order == ORDER_RELAXED || order == ORDER_RELEASE);
  int results = reduces ? 0 : parts, tied = returns && !is_unconditional(transfer) ? results : 0;
  Term *operands[10];
  int count = 0;
  while (count < tied) operands[count++] = term_constant(t, bits * per_part, 0);
  operands[count++] = address_in(l, transfer);
  if (expected) operands[count++] = expected;
  for (int i = 0; i < parts; i++)
    operands[count++] = term_pack(t, per_part, transfer->parts + i * per_part);

  Text text = {.ctx = l->ctx};
  text_printf(&text, "%s.%s ", reduces ? "red" : "atom",
              atomic_qualifiers(l->ctx, transfer, kind, element, parts));
  if (results) text_printf(&text, "%s, ", operand_list(l->ctx, 0, results));
  text_printf(&text, "$[%d], ", results + tied);
  if (expected) text_printf(&text, "$%d, ", results + tied + 1);
  text_put(&text, operand_list(l->ctx, results + count - parts, parts));
  VendorInstr atomic = {.text = text_string(&text),
                        .when = transfer->when,
                        .operand_count = count,
                        .operands = operands,
                        .result_count = results,
                        .result_bits = bits * per_part,
                        .tied = tied,
                        .version = parts > 1 ? VECTOR_ATOMICS_VERSION : 0};
  Term **old = add_vendor(t, &atomic);
  for (int i = 0; returns && i < transfer->count; i++)
    transfer->parts[i] = term_extract(t, old[i / per_part], i % per_part * bits, bits);
}
