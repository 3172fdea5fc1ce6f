// calls.c: the intrinsics that are more than an operation on each element.
#include "sim/llvm/reader.h"

enum { MAX_ARGUMENTS = 8 };

static const char *text_of(LlvmCall call, int index) { return call.arguments[index].slots[0].text; }

static LlvmValue give(LlvmReader *r, LlvmCall call, Slot slot) {
  return llvm_scalar(r, call.type, slot);
}

static LlvmValue read_thread(LlvmReader *r, LlvmCall call) {
  return give(r, call, llvm_compute(r, 32, "mov.u32 $, %%tid.%.1s", call.name));
}

static LlvmValue read_block(LlvmReader *r, LlvmCall call) {
  return give(r, call, llvm_compute(r, 32, "mov.u32 $, %%ctaid.%.1s", call.name));
}

// The sizes of the launch, from the dispatch packet or from the implicit arguments. The rest of
// each is undefined.
static LlvmValue read_packet(LlvmReader *r, LlvmCall call, bool is_implicit) {
  const char *packet = is_implicit ? "implicit" : "dispatch";
  for (int axis = 0; axis < 3; axis++) {
    char name = "xyz"[axis];
    llvm_compute(r, 32,
                 "mov.u32 $, %%ntid.%c; st.local.b16 [%s+%d], $; mul.lo.u32 $, %s, %%nctaid.%c; "
                 "st.local.b32 [%s+%d], $",
                 name, packet, (is_implicit ? 12 : 4) + 2 * axis, is_implicit ? "1" : "$", name,
                 packet, (is_implicit ? 0 : 12) + 4 * axis);
    if (is_implicit) llvm_emit(r, "st.local.b16 [implicit+%d], 0", 18 + 2 * axis);
  }
  return give(r, call, llvm_compute(r, 64, "mov.u64 $, %s", packet));
}

static LlvmValue read_dispatch(LlvmReader *r, LlvmCall call) { return read_packet(r, call, false); }
static LlvmValue read_implicit(LlvmReader *r, LlvmCall call) { return read_packet(r, call, true); }

static LlvmValue make_buffer(LlvmReader *r, LlvmCall call) {
  Slot stride = call.arguments[1].slots[0];
  if (call.type.space != AMD_BUFFER || !stride.is_literal || stride.value)
    return llvm_unsupported(r, call.type);
  LlvmValue buffer = give(r, call, call.arguments[0].slots[0]);
  buffer.slots[1] = llvm_resize(r, call.arguments[2].slots[0], 64, false);
  return buffer;
}

// Moves a value of any type between lanes, a word at a time. The first `data` arguments have its
// type, and the rest steer.
static LlvmValue move_words(LlvmReader *r, LlvmCall call, const char *opcode, int data) {
  int bits = call.type.count * call.type.bits, count = divide_up(bits, 32);
  if (!bits || (bits > 32 && bits % 32)) return llvm_unsupported(r, call.type);
  LlvmType words = integer_type(min_int(bits, 32), count);
  LlvmValue result = llvm_new_value(r, words), sources[2];
  for (int j = 0; j < data; j++) sources[j] = llvm_bitcast(r, call.arguments[j], words);
  for (int i = 0; i < count; i++) {
    Text operands = {.ctx = r->ctx};
    for (int j = 0; j < call.count; j++) {
      Slot x = j < data ? sources[j].slots[i] : call.arguments[j].slots[0];
      text_printf(&operands, ", %s", llvm_resize(r, x, 32, false).text);
    }
    Slot word = llvm_compute(r, 32, "wave.%s $%s", opcode, text_string(&operands));
    result.slots[i] = llvm_resize(r, word, words.bits, false);
  }
  return llvm_bitcast(r, result, call.type);
}

static LlvmValue read_first(LlvmReader *r, LlvmCall call) {
  return move_words(r, call, "first", 1);
}
static LlvmValue read_lane(LlvmReader *r, LlvmCall call) { return move_words(r, call, "lane", 1); }
static LlvmValue swizzle(LlvmReader *r, LlvmCall call) { return move_words(r, call, "swizzle", 1); }
static LlvmValue data_path(LlvmReader *r, LlvmCall call) { return move_words(r, call, "dpp", 2); }

static LlvmValue permute_lanes(LlvmReader *r, LlvmCall call) {
  return give(r, call,
              llvm_compute(r, 32, "wave.permute $, %s, %s", text_of(call, 1), text_of(call, 0)));
}

static LlvmValue ballot(LlvmReader *r, LlvmCall call) {
  Slot votes = llvm_compute(r, 64, "wave.ballot $, %s", text_of(call, 0));
  return give(r, call, llvm_resize(r, votes, call.type.bits, false));
}

// Adds the number of the mask's bits that are below the lane, in the low or the high word.
static LlvmValue count_below(LlvmReader *r, LlvmCall call) {
  return give(r, call,
              llvm_compute(r, 32,
                           "sub.s32 $, lane, %d; max.s32 $, $, 0; bmsk.clamp.b32 $, 0, $; "
                           "and.b32 $, $, %s; popc.b32 $, $; add.u32 $, $, %s",
                           same_text(call.name, "hi") ? 32 : 0, text_of(call, 0),
                           text_of(call, 1)));
}

// A byte of the selector takes one of eight bytes, or gives zeros or ones. The high word is first.
static LlvmValue permute_bytes(LlvmReader *r, LlvmCall call) {
  enum { ZEROS = 12 };
  Slot selector = call.arguments[2].slots[0];
  unsigned nibbles = 0, kept = 0, ones = 0;
  for (int i = 0; i < 4; i++) {
    unsigned byte = selector.value >> 8 * i & 0xFF;
    if (!selector.is_literal) return llvm_unsupported(r, call.type);
    nibbles |= (byte < 8 ? byte : 8 | (2 * byte + 1) % 8) << 4 * i;
    kept |= (byte < ZEROS ? 0xFFu : 0) << 8 * i;
    ones |= (byte > ZEROS ? 0xFFu : 0) << 8 * i;
  }
  Slot x =
      llvm_compute(r, 32, "prmt.b32 $, %s, %s, %u", text_of(call, 1), text_of(call, 0), nibbles);
  if (~kept) x = llvm_compute(r, 32, "and.b32 $, %s, %u; or.b32 $, $, %u", x.text, kept, ones);
  return give(r, call, x);
}

static const char *fp8_type(const char *name) { return *name == 'b' ? "e5m2fnuz" : "e4m3fnuz"; }

static LlvmValue widen_fp8(LlvmReader *r, LlvmCall call) {
  LlvmValue bytes = llvm_bitcast(r, call.arguments[0], integer_type(8, 4));
  LlvmValue result = llvm_new_value(r, call.type);
  for (int i = 0; i < call.type.count; i++) {
    Slot byte = bytes.slots[(call.arguments[1].slots[0].value * call.type.count + i) % 4];
    result.slots[i] = llvm_compute(r, 32, "cvt.f32.%s $, %s", fp8_type(call.name), byte.text);
  }
  return result;
}

// What is too large becomes NaN, unless it is finite and the wave has asked for clamping.
static LlvmValue narrow_fp8(LlvmReader *r, LlvmCall call) {
  enum { NAN_CODE = 0x80 };
  LlvmValue old = llvm_bitcast(r, call.arguments[2], integer_type(8, 4));
  LlvmValue bytes = llvm_new_value(r, old.type);
  memcpy(bytes.slots, old.slots, 4 * sizeof(Slot));
  Slot limit = llvm_compute(r, 32, "selp.f32 $, 0f7F800000, %s, clamps",
                            *call.name == 'b' ? "61440.0" : "248.0");
  for (int i = 0; i < 2; i++) {
    Slot size = llvm_compute(r, 32, "abs.f32 $, %s", text_of(call, i));
    Slot fits = llvm_compute(r, 1, "setp.lt.f32 $, %s, %s", size.text, limit.text);
    Slot code =
        llvm_compute(r, 8, "cvt.rn.satfinite.%s.f32 $, %s", fp8_type(call.name), text_of(call, i));
    bytes.slots[(2 * call.arguments[3].slots[0].value + i) % 4] =
        llvm_select(r, fits, code, llvm_literal(r, 8, NAN_CODE));
  }
  return llvm_bitcast(r, bytes, call.type);
}

static LlvmValue set_mode(LlvmReader *r, LlvmCall call) {
  enum { OVERFLOW_CLAMPS = 23 << 6 | 1 }; // one bit, the 23rd of the mode register
  if (call.arguments[0].slots[0].value != OVERFLOW_CLAMPS) return llvm_unsupported(r, call.type);
  llvm_emit(r, "setp.ne.u32 clamps, %s, 0", text_of(call, 1));
  return (LlvmValue){0};
}

static const char *as_words(LlvmReader *r, LlvmValue x) {
  int bits = x.type.count * x.type.bits;
  return llvm_braced(r, llvm_bitcast(r, x, integer_type(32, bits / 32)));
}

// The name is like "f32.32x32x8f16" or "f32.16x16x32.fp8.bf8".
static LlvmValue multiply(LlvmReader *r, LlvmCall call) {
  static const char *const factors[][2] = {{"f16", "f16.f16"},
                                           {"bf16.1k", "bf16.bf16"},
                                           {"f32", "f32.f32"},
                                           {"xf32", "tf32.tf32"},
                                           {"f64", "f64.f64"},
                                           {"i8", "s8.s8"},
                                           {"fp8.fp8", "e4m3fnuz.e4m3fnuz"},
                                           {"fp8.bf8", "e4m3fnuz.e5m2fnuz"},
                                           {"bf8.fp8", "e5m2fnuz.e4m3fnuz"},
                                           {"bf8.bf8", "e5m2fnuz.e5m2fnuz"}};
  const char *shape = strchr(call.name, '.'),
             *suffix = shape ? shape + strspn(shape, ".x0123456789") : "";
  if (same_text(suffix, "f32") && suffix[-1] == 'x') suffix--;
  int which = 0, words = call.type.count * call.type.bits / 32;
  while (which < COUNT_OF(factors) && !same_text(suffix, factors[which][0])) which++;
  if (which == COUNT_OF(factors) || !words || call.arguments[5].slots[0].value)
    return llvm_unsupported(r, call.type);
  LlvmValue sums = llvm_new_value(r, integer_type(32, words));
  for (int i = 0; i < words; i++) sums.slots[i] = llvm_register(r, 32);
  const char *a = as_words(r, call.arguments[0]), *b = as_words(r, call.arguments[1]);
  const char *c = as_words(r, call.arguments[2]);
  llvm_emit(r, "mfma.side%d.%s %s, %s, %s, %s, %s, %s", (int)llvm_field(shape, ".", 0),
            factors[which][1], llvm_braced(r, sums), a, b, c, text_of(call, 3), text_of(call, 4));
  return llvm_bitcast(r, sums, call.type);
}

static LlvmValue split_float(LlvmReader *r, LlvmCall call) {
  LlvmType type = call.arguments->type;
  if (call.type.count != 2) return llvm_unsupported(r, call.type);
  const char *name = ptx_types[type.real].name, *x = text_of(call, 0);
  LlvmValue pair =
      give(r, call, llvm_compute(r, type.bits, "math.fraction.%s $, %s, %s", name, x, x));
  Slot exponent = llvm_compute(r, type.bits, "math.exponent.%s $, %s, %s", name, x, x);
  pair.slots[1] = llvm_compute(r, 32, "cvt.rzi.s32.%s $, %s", name, exponent.text);
  return pair;
}

static LlvmValue saturate(LlvmReader *r, LlvmCall call) {
  return llvm_convert(r, *call.name == 's' ? "fptosi.sat" : "fptoui.sat", *call.arguments,
                      call.type);
}

static LlvmValue reduce_vector(LlvmReader *r, LlvmCall call) {
  LlvmValue x = *call.arguments, total = give(r, call, x.slots[0]);
  for (int i = 1; i < x.type.count; i++)
    if (!llvm_elementwise(r, call.name, (LlvmValue[]){total, give(r, call, x.slots[i])}, 2, &total))
      return llvm_unsupported(r, call.type);
  return total;
}

// Each takes the calls whose name starts with its own. Some are one statement, and some are none.
static const struct {
  const char *prefix;
  int count; // of arguments, or -1 for any
  LlvmValue (*read)(LlvmReader *r, LlvmCall call);
  const char *statement;
} intrinsics[] = {
    {"amdgcn.raw.ptr.buffer.", -1, llvm_buffer_access, NULL},
    {"amdgcn.make.buffer.rsrc", 4, make_buffer, NULL},
    {"amdgcn.mfma.", 6, multiply, NULL},
    {"amdgcn.workitem.id.", 0, read_thread, NULL},
    {"amdgcn.workgroup.id.", 0, read_block, NULL},
    {"amdgcn.dispatch.ptr", 0, read_dispatch, NULL},
    {"amdgcn.implicitarg.ptr", 0, read_implicit, NULL},
    {"amdgcn.readfirstlane", 1, read_first, NULL},
    {"amdgcn.readlane", 2, read_lane, NULL},
    {"amdgcn.ds.swizzle", 2, swizzle, NULL},
    {"amdgcn.ds.bpermute", 2, permute_lanes, NULL},
    {"amdgcn.update.dpp", 6, data_path, NULL},
    {"amdgcn.ballot", 1, ballot, NULL},
    {"amdgcn.mbcnt.", 2, count_below, NULL},
    {"amdgcn.perm", 3, permute_bytes, NULL},
    {"amdgcn.cvt.pk.f32.", 2, widen_fp8, NULL},
    {"amdgcn.cvt.f32.", 2, widen_fp8, NULL},
    {"amdgcn.cvt.pk.", 4, narrow_fp8, NULL},
    {"amdgcn.s.setreg", 2, set_mode, NULL},
    {"frexp.", 1, split_float, NULL},
    {"fpto", 1, saturate, NULL},
    {"vector.reduce.", 1, reduce_vector, NULL},
    {"amdgcn.s.barrier", 0, NULL, "bar.sync 0"},
    {"amdgcn.wave.barrier", 0, NULL, "wave.sync"},
    {"trap", 0, NULL, "trap"},
    {"amdgcn.endpgm", 0, NULL, "exit"},
    {"assume", 1, NULL, ""},
    {"amdgcn.s.waitcnt", 1, NULL, ""},
    {"amdgcn.s.setprio", 1, NULL, ""},
    {"amdgcn.s.sleep", 1, NULL, ""},
    {"amdgcn.sched.", -1, NULL, ""},
    {"amdgcn.iglp.opt", 1, NULL, ""},
};

static LlvmValue read_intrinsic(LlvmReader *r, LlvmCall call) {
  LlvmValue result;
  if (llvm_elementwise(r, call.name, call.arguments, call.count, &result)) return result;
  for (int i = 0; i < COUNT_OF(intrinsics); i++) {
    const char *rest = after_prefix(call.name, intrinsics[i].prefix);
    if (!rest || (intrinsics[i].count >= 0 && intrinsics[i].count != call.count)) continue;
    call.name = rest;
    if (intrinsics[i].read) return intrinsics[i].read(r, call);
    llvm_emit(r, "%s", intrinsics[i].statement);
    return (LlvmValue){0};
  }
  return llvm_unsupported(r, call.type);
}

LlvmValue llvm_read_call(LlvmReader *r) {
  LlvmValue arguments[MAX_ARGUMENTS];
  LlvmCall call = {.type = llvm_type(r), .arguments = arguments};
  if (llvm_accept(r, "asm") && !call.type.count && strstr(r->next, "\"s_waitcnt ") &&
      !strchr(r->next, '\\'))
    return (LlvmValue){0};
  call.name = llvm_at(r, "@") ? after_prefix(llvm_word(r), "@llvm.") : NULL;
  if (!call.name) return llvm_unsupported(r, call.type);
  if (after_prefix(call.name, "experimental.noalias")) return (LlvmValue){0};
  llvm_expect(r, "(");
  for (; !llvm_accept(r, ")"); llvm_accept(r, ",")) {
    if (call.count == MAX_ARGUMENTS) return llvm_unsupported(r, call.type);
    arguments[call.count++] = llvm_typed_operand(r);
  }
  return read_intrinsic(r, call);
}
