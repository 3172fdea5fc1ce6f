// program.c: what a program can ask about its grid and its chip.
#include <string.h>

#include "lang/tl/tables.h"
#include "lang/tl/tensor.h"

static Object *grid_register(Evaluator *ev, const Call *call) {
  Attributes attributes = {.axis = int_argument(ev, call, 0)};
  if (attributes.axis < 0 || attributes.axis > 2)
    REJECT(ev, "%s axis must be 0, 1, or 2 but got %d", call->name, attributes.axis);
  const Type *type = scalar_type(ev->kernel, SCALAR_I32);
  return tensor_object(ev, build_value(ev->b, (Op)call->variant, type, &attributes, 0, NULL), NULL);
}

static const Builtin grid_builtins[] = {
    {"program_id(axis)", grid_register, OP_PROGRAM_ID},
    {"num_programs(axis)", grid_register, OP_NUM_PROGRAMS},
};

const BuiltinTable program_table = {"language.tensors", BUILTINS(grid_builtins), NULL};

// extra.cuda

// An instruction without inputs. Its result is a 64-bit integer if `is_wide`.
static Object *run_instruction(Evaluator *ev, const Call *call, const char *text, bool is_wide,
                               unsigned flags) {
  if (ev->kernel->chip->vendor != VENDOR_NVIDIA) REJECT(ev, "%s needs an NVIDIA chip", call->name);
  Attributes attributes = {
      .text = text, .detail = is_wide ? "=l" : "=r", .number = 1, .flags = flags};
  const Type *type = scalar_type(ev->kernel, is_wide ? SCALAR_I64 : SCALAR_I32);
  return tensor_object(ev, build_value(ev->b, OP_ASM, type, &attributes, 0, NULL), NULL);
}

static Object *global_timer(Evaluator *ev, const Call *call) {
  return run_instruction(ev, call, "mov.u64 $0, %globaltimer;", true, FLAG_IMPURE);
}

static Object *multiprocessor_id(Evaluator *ev, const Call *call) {
  return run_instruction(ev, call, "mov.u32 $0, %smid;", false, 0);
}

// Where launches cannot overlap, there is nothing to wait for or to release.
static Object *control_dependents(Evaluator *ev, const Call *call) {
  const char *text = call->variant ? "griddepcontrol.wait;" : "griddepcontrol.launch_dependents;";
  if (chip_has(ev->kernel->chip, FEATURE_DEPENDENT_LAUNCH))
    run_instruction(ev, call, text, false, FLAG_IMPURE);
  return NULL;
}

static Object *block_size(Evaluator *ev, const Call *call) {
  int unit = call->variant ? ev->kernel->chip->warp_size : 1;
  return integer_object(ev, warps_at(ev->kernel, ev->b->region) * unit);
}

static const Builtin cuda_builtins[] = {
    {"globaltimer()", global_timer, 0},
    {"smid()", multiprocessor_id, 0},
    {"num_warps()", block_size, false},
    {"num_threads()", block_size, true},
    {"gdc_wait()", control_dependents, true},
    {"gdc_launch_dependents()", control_dependents, false},
};

const BuiltinTable cuda_table = {"language.extra.cuda", BUILTINS(cuda_builtins), NULL};

// target_info

static Object *current_target(Evaluator *ev, const Call *call) {
  static const RecordClass target_class = {.name = "GPUTarget"};
  static const char *const fields[] = {"backend", "arch", "warp_size"};
  const Chip *chip = ev->kernel->chip;
  bool is_cuda = chip->vendor == VENDOR_NVIDIA;
  (void)call;
  return record_object(
      ev, &target_class, fields,
      OBJECTS(string_object(ev, is_cuda ? "cuda" : "hip"),
              is_cuda ? integer_object(ev, chip->version) : string_object(ev, chip->name),
              integer_object(ev, chip->warp_size)));
}

static Object *is_vendor(Evaluator *ev, const Call *call) {
  return bool_object(ev, ev->kernel->chip->vendor == (Vendor)call->variant);
}

static Object *is_amd_chip(Evaluator *ev, const Call *call) {
  const char *name = format_string(ev->ctx, "gfx%d", call->variant);
  return bool_object(ev, !strcmp(ev->kernel->chip->name, name));
}

static Object *has_capability(Evaluator *ev, const Call *call) {
  int64_t wanted = 10 * (int64_t)int_argument(ev, call, 0) + int_argument(ev, call, 1);
  const Chip *chip = ev->kernel->chip;
  return bool_object(ev, chip->vendor == VENDOR_NVIDIA && chip->version >= wanted);
}

static const Builtin target_builtins[] = {
    {"current_target()", current_target, 0},
    {"is_cuda()", is_vendor, VENDOR_NVIDIA},
    {"is_hip()", is_vendor, VENDOR_AMD},
    {"cuda_capability_geq(major, minor=0)", has_capability, 0},
    {"is_hip_cdna3()", is_amd_chip, 942},
    {"is_hip_cdna4()", is_amd_chip, 950},
    {"is_hip_gfx1250()", is_amd_chip, 1250},
};

const BuiltinTable target_info_table = {"language.target_info", BUILTINS(target_builtins), NULL};
