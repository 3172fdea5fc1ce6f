// amd.c: the AMD target's table of lowerings, and its smallest instructions.
#include "target/amd/amd.h"

static void add_effect(Lowering *l, Term *when, const char *text) {
  add_vendor(l->thread, &(VendorInstr){.text = text, .when = when});
}

static void synchronize(Lowering *l, const char *scope, const char *intrinsic) {
  add_effect(l, NULL,
             format_string(l->ctx,
                           "fence syncscope(\"%s\") release\n"
                           "call void @llvm.amdgcn.%s.barrier()\n"
                           "fence syncscope(\"%s\") acquire",
                           scope, intrinsic, scope));
}

static void barrier(Lowering *l) { synchronize(l, "workgroup", "s"); }

// A wave runs in step, so for one alone only the compiler needs telling.
static void lower_barrier(Lowering *l, const Node *node) {
  if (node->attributes.flags & FLAG_EACH_WARP) synchronize(l, "wavefront", "wave");
  else barrier(l);
}

// A message would need the host call library, so the wave only stops.
static void lower_assert(Lowering *l, const Node *node) {
  add_effect(l, assertion_fails(l, operand(node, 0)), "call void @llvm.trap()");
}

static void refuse(Lowering *l, const Node *node) {
  const char *what = node->op == OP_PRINT ? "device_print"
                     : node->op == OP_ASM ? "inline assembly"
                                          : "warp specialisation";
  fail(l->ctx, node->at, "%s is not available on %s; NVIDIA's chips have it", what, l->chip->name);
}

static LowerOp *const lowerings[OP_COUNT] = {
    [OP_BARRIER] = lower_barrier, [OP_ASSERT] = lower_assert, [OP_WARP_MMA] = amd_lower_mfma,
    [OP_PRINT] = refuse,          [OP_ASM] = refuse,          [OP_ROLES] = refuse,
};

static void lower_body(Lowering *l) { lower_region(l, l->kernel->body); }

static Term *read_parameter(Lowering *l, int index) {
  const Type *type = argument(l->kernel->body, index)->type;
  int bits = term_bits(type), stored = max_int(bits, 8);
  const char *text =
      type->pointer_depth
          ? format_string(l->ctx, "$0 = ptrtoint ptr addrspace(1) %%argument%d to i64", index)
          : format_string(l->ctx, "$0 = add i%d %%argument%d, 0", stored, index);
  return term_resize(l->thread, term_vendor(l->thread, text, stored, 0, NULL), bits, false);
}

// All of the LDS is dynamic, so it starts at zero.
static Term *shared_base(Lowering *l) {
  Term *base =
      term_vendor(l->thread, "$0 = ptrtoint ptr addrspace(3) @kiln_shared to i32", 32, 0, NULL);
  narrow_bounds(base, (Bounds){~UINT64_C(1023), UINT16_MAX});
  return base;
}

// The dispatch packet counts threads.
static Term *program_count(Lowering *l, int axis) {
  enum { GRID_SIZE_OFFSET = 12 };
  const char *text =
      format_string(l->ctx,
                    "%%t$=.packet = call ptr addrspace(4) @llvm.amdgcn.dispatch.ptr()\n"
                    "%%t$=.field = getelementptr i8, ptr addrspace(4) %%t$=.packet, i64 %d\n"
                    "$0 = load i32, ptr addrspace(4) %%t$=.field, align 4",
                    GRID_SIZE_OFFSET + 4 * axis);
  Term *threads = term_vendor(l->thread, text, 32, 0, NULL);
  return term_with(l->thread, T_DIV, threads, axis ? 1 : l->kernel->record.threads);
}

static Term *read_special(Lowering *l, Special which, int axis) {
  if (which == SPECIAL_BLOCK) return term_i32(l->thread, 0);
  if (which == SPECIAL_PROGRAMS) return program_count(l, axis);
  const char *text = format_string(l->ctx, "$0 = call i32 @llvm.amdgcn.%s.id.%c()",
                                   which == SPECIAL_THREAD ? "workitem" : "workgroup", "xyz"[axis]);
  Term *special = term_vendor(l->thread, text, 32, 0, NULL);
  narrow_bounds(special, (Bounds){UINT64_MAX, which == SPECIAL_THREAD
                                                  ? (uint64_t)l->kernel->record.threads - 1
                                                  : INT32_MAX});
  return special;
}

static Term *across_lanes(Lowering *l, const char *call, int count, Term *const *operands) {
  VendorInstr instr = {.text = format_string(l->ctx, "$0 = call i32 @llvm.amdgcn.%s", call),
                       .effect = EFFECT_READS,
                       .operand_count = count,
                       .operands = operands,
                       .result_count = 1,
                       .result_bits = 32};
  return add_vendor(l->thread, &instr)[0];
}

static Term *move_in_row(Lowering *l, Term *x, int control) {
  const char *call = format_string(
      l->ctx, "update.dpp.i32(i32 0, i32 $1, i32 %d, i32 15, i32 15, i1 true)", control);
  return across_lanes(l, call, TERMS(x));
}

// Within a row of 16 lanes the data path does it, and within 32 the LDS crossbar needs no address.
static Term *shuffle_by_constant(Lowering *l, Term *x, int mask) {
  enum { ROTATE_BY_8 = 0x128, MIRROR_16 = 0x140, MIRROR_8 = 0x141 };
  if (mask >= 16)
    return across_lanes(l, format_string(l->ctx, "ds.swizzle(i32 $1, i32 %d)", mask << 10 | 31),
                        TERMS(x));
  if (mask >= 4) x = move_in_row(l, x, mask >= 12 ? MIRROR_16 : mask >= 8 ? ROTATE_BY_8 : MIRROR_8);
  int in_quad = (mask & 4 ? ~mask : mask) & 3, control = 0;
  for (int lane = 0; lane < 4; lane++) control |= (lane ^ in_quad) << 2 * lane;
  return in_quad ? move_in_row(l, x, control) : x;
}

static Term *shuffle(Lowering *l, Shuffle kind, Term *x, Term *lane) {
  Thread *t = l->thread;
  if (kind == SHUFFLE_XOR && is_constant(lane) && lane->possible < 32)
    return shuffle_by_constant(l, x, (int)lane->possible);
  Term *own = lane_number(l), *source = lane;
  if (kind == SHUFFLE_XOR) source = term_unsigned(t, T_XOR, own, lane);
  if (kind == SHUFFLE_UP || kind == SHUFFLE_DOWN) {
    source = term_unsigned(t, kind == SHUFFLE_UP ? T_SUB : T_ADD, own, lane);
    source = term_select(t, term_with(t, T_LT, source, l->chip->warp_size), source, own);
  }
  return across_lanes(l, "ds.bpermute(i32 $1, i32 $2)", TERMS(term_with(t, T_SHL, source, 2), x));
}

static Term *make_uniform(Lowering *l, Term *x) {
  return is_constant(x) ? x : across_lanes(l, "readfirstlane(i32 $1)", TERMS(x));
}

static const Target amd = {
    .ops = lowerings,
    .body = lower_body,
    .parameter = read_parameter,
    .shared_base = shared_base,
    .special = read_special,
    .shuffle = shuffle,
    .uniform = make_uniform,
    .barrier = barrier,
    .load = amd_load,
    .store = amd_store,
    .atomic_width = amd_atomic_width,
    .atomic = amd_atomic,
};

void emit_llvm(Text *out, Kernel *kernel) {
  print_llvm(out, kernel, lower_kernel(kernel, &amd, NULL));
}
