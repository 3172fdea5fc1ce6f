// nvidia.c: the NVIDIA target's table of lowerings, and its smallest instructions.
#include "target/nvidia/nvidia.h"

#include "target/nvidia/async.h"

static LowerOp *const lowerings[OP_COUNT] = {
    [OP_ASM] = ptx_lower_asm,
    [OP_PRINT] = ptx_lower_print,
    [OP_ASSERT] = ptx_lower_assert,
    [OP_BARRIER] = ptx_lower_barrier,
    [OP_PROXY_FENCE] = ptx_lower_proxy_fence,
    [OP_COPY_ASYNC] = ptx_lower_copy_async,
    [OP_COPY_COMMIT] = ptx_lower_copy_commit,
    [OP_COPY_WAIT] = ptx_lower_copy_wait,
    [OP_COPY_ARRIVE] = ptx_lower_copy_arrive,
    [OP_MBARRIER_INIT] = ptx_lower_mbarrier_init,
    [OP_MBARRIER_INVALIDATE] = ptx_lower_mbarrier_invalidate,
    [OP_MBARRIER_EXPECT] = ptx_lower_mbarrier_expect,
    [OP_MBARRIER_ARRIVE] = ptx_lower_mbarrier_arrive,
    [OP_MBARRIER_WAIT] = ptx_lower_mbarrier_wait,
    [OP_MAKE_DESCRIPTOR] = ptx_lower_make_descriptor,
    [OP_AS_DESCRIPTOR] = ptx_lower_as_descriptor,
    [OP_TMA_LOAD] = ptx_lower_tma_load,
    [OP_TMA_STORE] = ptx_lower_tma_store,
    [OP_TMA_WAIT] = ptx_lower_tma_wait,
    [OP_WARP_MMA] = ptx_lower_warp_mma,
    [OP_GROUP_MMA] = ptx_lower_group_mma,
    [OP_GROUP_WAIT] = ptx_lower_group_wait,
    [OP_TURN] = ptx_lower_turn,
    [OP_TRY_CANCEL] = ptx_lower_try_cancel,
    [OP_TENSOR_RESERVE] = ptx_lower_tensor_reserve,
    [OP_TENSOR_RELEASE] = ptx_lower_tensor_release,
    [OP_TENSOR_LOAD] = ptx_lower_tensor_load,
    [OP_TENSOR_STORE] = ptx_lower_tensor_store,
    [OP_TENSOR_COPY] = ptx_lower_tensor_copy,
    [OP_TENSOR_MMA] = ptx_lower_tensor_mma,
    [OP_TENSOR_COMMIT] = ptx_lower_tensor_commit,
    [OP_ROLES] = ptx_lower_roles,
};

void ptx_effect(Lowering *l, Term *when, const char *text, int count, Term *const *operands) {
  VendorInstr instr = {.text = text, .when = when, .operand_count = count, .operands = operands};
  add_vendor(l->thread, &instr);
}

static Term *read_parameter(Lowering *l, int index) {
  const KernelRecord *record = &l->kernel->record;
  const char *name = format_string(l->ctx, "%s_param_%d", record->name, index);
  if (record->parameters.items[index].kind == PARAMETER_TENSOR_MAP) {
    const char *text = format_string(l->ctx, "mov.b64 $0, %s", name);
    Term *address = term_vendor(l->thread, text, 64, 0, NULL);
    return term_vendor(l->thread, "cvta.param.u64 $0, $1", 64, TERMS(address));
  }
  int bits = term_bits(argument(l->kernel->body, index)->type), stored = max_int(bits, 8);
  const char *text = format_string(l->ctx, "ld.param.u%d $0, [%s]", stored, name);
  return term_resize(l->thread, term_vendor(l->thread, text, stored, 0, NULL), bits, false);
}

static Term *shared_base(Lowering *l) {
  Term *base = term_vendor(l->thread, "mov.u32 $0, kiln_shared", 32, 0, NULL);
  ptx_module(l)->uses_shared = true;
  narrow_bounds(base, (Bounds){~UINT64_C(1023), INT32_MAX});
  return base;
}

static Term *read_special(Lowering *l, Special which, int axis) {
  bool clustered = l->kernel->record.cluster_blocks > 1;
  const char *name = which == SPECIAL_THREAD    ? "tid"
                     : which == SPECIAL_BLOCK   ? "cluster_ctaid"
                     : which == SPECIAL_PROGRAM ? (clustered ? "clusterid" : "ctaid")
                                                : (clustered ? "nclusterid" : "nctaid");
  const char *text = format_string(l->ctx, "mov.u32 $0, %%%s.%c", name, "xyz"[axis]);
  Term *special = term_vendor(l->thread, text, 32, 0, NULL);
  uint64_t limit = which == SPECIAL_THREAD  ? (uint64_t)l->kernel->record.threads - 1
                   : which == SPECIAL_BLOCK ? (uint64_t)l->kernel->record.cluster_blocks - 1
                                            : low_bits(axis ? 16 : 31);
  narrow_bounds(special, (Bounds){UINT64_MAX, limit});
  return special;
}

static Term *shuffle(Lowering *l, Shuffle kind, Term *x, Term *lane) {
  static const char *const modes[] = {"bfly", "idx", "up", "down"};
  const char *source = is_constant(lane) ? format_string(l->ctx, "%d", (int)lane->possible) : "$2";
  VendorInstr instr = {.text = format_string(l->ctx, "shfl.sync.%s.b32 $0, $1, %s, %d, -1",
                                             modes[kind], source, kind == SHUFFLE_UP ? 0 : 31),
                       .effect = EFFECT_READS,
                       .operand_count = is_constant(lane) ? 1 : 2,
                       .operands = (Term *[]){x, lane},
                       .result_count = 1,
                       .result_bits = 32};
  return add_vendor(l->thread, &instr)[0];
}

static Term *make_uniform(Lowering *l, Term *x) {
  return shuffle_term(l, SHUFFLE_FROM, x, term_i32(l->thread, 0));
}

static void barrier(Lowering *l) {
  int threads = l->role.warps * l->chip->warp_size;
  const char *text = threads == l->kernel->record.threads
                         ? "bar.sync 0"
                         : format_string(l->ctx, "bar.sync %d, %d", l->role.barrier, threads);
  ptx_effect(l, NULL, text, 0, NULL);
}

static const Target nvidia = {
    .ops = lowerings,
    .prepare = ptx_size_block,
    .body = ptx_lower_body,
    .parameter = read_parameter,
    .shared_base = shared_base,
    .special = read_special,
    .shuffle = shuffle,
    .uniform = make_uniform,
    .after_loop = ptx_after_loop,
    .any_lane = ptx_any_lane,
    .barrier = barrier,
    .load = ptx_load,
    .store = ptx_store,
    .atomic_width = ptx_atomic_width,
    .atomic = ptx_atomic,
    .load_matrices = ptx_load_matrices,
    .store_matrices = ptx_store_matrices,
    .load_remote = ptx_load_remote,
    .reduce_warp = ptx_reduce_warp,
};

void emit_ptx(Text *out, Kernel *kernel) {
  PtxModule module = {.declarations = {.ctx = kernel->ctx},
                      .max_registers = kernel->options.max_registers};
  print_ptx(out, kernel, &module, lower_kernel(kernel, &nvidia, &module));
}
