// memory.c: a thread's own loads, stores and atomics in LLVM IR. Cache hints are left out.
//
// A guard costs a branch, which also ends the stretch of code that LLVM schedules together. So a
// masked load reads zeros instead: beyond a buffer's range, or from a global that holds nothing
// else.
#include "target/amd/amd.h"

static int address_space(const Transfer *transfer) { return transfer->shared ? 3 : 1; }

static int transfer_bytes(const Transfer *transfer) {
  return transfer->count * transfer->parts[0]->bits / 8;
}

enum { BUFFER_BYTES = INT32_MAX - 1, BUFFER_FORMAT = 7 << 12 | 4 << 15, MAX_PARTS = 4 };
enum { SYSTEM_SCOPE = 1 | 16 }; // the sc0 and sc1 bits of a buffer instruction

static bool is_volatile(const Transfer *transfer) {
  return transfer->is_volatile || transfer->access.cache == CACHE_CV;
}

// The type of the parts, as an instruction and as an intrinsic's name spell it.
static const char *parts_type(Context *ctx, const Transfer *transfer, bool in_name) {
  int count = transfer->count, bits = transfer->parts[0]->bits;
  if (count == 1) return format_string(ctx, "i%d", bits);
  return format_string(ctx, in_name ? "v%di%d" : "<%d x i%d>", count, bits);
}

static const char *parts_from(Context *ctx, const Transfer *transfer, int first) {
  if (transfer->count == 1) return format_string(ctx, "$%d", first);
  return format_string(ctx, "${%d-%d}", first, first + transfer->count - 1);
}

static const char *describe_buffer(Context *ctx, int base) {
  return format_string(ctx,
                       "%%t$=.base = inttoptr i64 $%d to ptr addrspace(1)\n"
                       "%%t$=.buffer = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p1(ptr "
                       "addrspace(1) %%t$=.base, i16 0, i32 %d, i32 %d)\n",
                       base, BUFFER_BYTES, BUFFER_FORMAT);
}

static Term *masked_address(Lowering *l, const Transfer *transfer) {
  Thread *t = l->thread;
  if (!transfer->when) return transfer->address;
  Term *nowhere =
      transfer->base
          ? term_i32(t, INT32_MIN)
          : term_vendor(t, "$0 = ptrtoint ptr addrspace(1) @kiln_zeros to i64", 64, 0, NULL);
  return term_select(t, transfer->when, transfer->address, nowhere);
}

// Its operands follow the results: any tied ones, the address, and any base.
static const char *load_text(Context *ctx, const Transfer *transfer, int address) {
  const char *results = parts_from(ctx, transfer, 0), *type = parts_type(ctx, transfer, false);
  if (transfer->base)
    return format_string(ctx,
                         "%s%s = call %s @llvm.amdgcn.raw.ptr.buffer.load.%s(ptr addrspace(8) "
                         "%%t$=.buffer, i32 $%d, i32 0, i32 %d)",
                         describe_buffer(ctx, address + 1), results, type,
                         parts_type(ctx, transfer, true), address,
                         is_volatile(transfer) ? SYSTEM_SCOPE : 0);
  return format_string(ctx, "%s = load %s%s, ptr addrspace(%d) $[%d], align %d", results,
                       is_volatile(transfer) ? "volatile " : "", type, address_space(transfer),
                       address, transfer_bytes(transfer));
}

void amd_load(Lowering *l, Transfer *transfer) {
  Term *when = transfer->when, *operands[MAX_PARTS + 2];
  if (when && (term_equals(when, 0) || is_undefined(when))) return;
  int count = transfer->count, tied = transfer->shared ? count : 0;
  for (int i = 0; i < tied; i++) operands[i] = transfer->parts[i];
  operands[tied] = transfer->shared ? transfer->address : masked_address(l, transfer);
  operands[tied + 1] = transfer->base;
  VendorInstr load = {.text = load_text(l->ctx, transfer, count + tied),
                      .effect = is_volatile(transfer) ? EFFECT_WRITES : EFFECT_READS,
                      .when = transfer->shared ? when : NULL,
                      .operand_count = tied + 1 + (transfer->base != NULL),
                      .operands = operands,
                      .result_count = count,
                      .result_bits = transfer->parts[0]->bits,
                      .tied = tied};
  Term **results = add_vendor(l->thread, &load);
  for (int i = 0; i < count; i++) {
    bool selects = when && !tied && !term_equals(transfer->parts[i], 0);
    transfer->parts[i] =
        selects ? term_select(l->thread, when, results[i], transfer->parts[i]) : results[i];
  }
}

// Its operands are the address, the parts, and any base.
static const char *store_text(Context *ctx, const Transfer *transfer) {
  const char *parts = parts_from(ctx, transfer, 1), *type = parts_type(ctx, transfer, false);
  if (transfer->base)
    return format_string(ctx,
                         "%scall void @llvm.amdgcn.raw.ptr.buffer.store.%s(%s %s, ptr addrspace(8) "
                         "%%t$=.buffer, i32 $0, i32 0, i32 0)",
                         describe_buffer(ctx, 1 + transfer->count), parts_type(ctx, transfer, true),
                         type, parts);
  return format_string(ctx, "store %s%s %s, ptr addrspace(%d) $[0], align %d",
                       transfer->is_volatile ? "volatile " : "", type, parts,
                       address_space(transfer), transfer_bytes(transfer));
}

void amd_store(Lowering *l, const Transfer *transfer) {
  int count = transfer->count;
  Term *operands[MAX_PARTS + 2] = {transfer->base ? masked_address(l, transfer)
                                                  : transfer->address};
  for (int i = 0; i < count; i++) operands[1 + i] = transfer->parts[i];
  operands[1 + count] = transfer->base;
  bool is_guarded = !transfer->base || (transfer->when && !transfer->when->instr);
  VendorInstr store = {.text = store_text(l->ctx, transfer),
                       .when = is_guarded ? transfer->when : NULL,
                       .operand_count = 1 + count + (transfer->base != NULL),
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
