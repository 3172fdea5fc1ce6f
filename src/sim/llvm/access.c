// access.c: addresses, loads, stores and atomics, by pointers and through buffers.
#include <inttypes.h>

#include "sim/llvm/reader.h"

enum { MAX_PIECE_BYTES = 16, MAX_ALIGNMENT = 256 };

typedef struct {
  Slot address;
  int space, alignment;
  const char *guard, *semantics; // each as it is written, or empty
} Place;

// The kernel's constants are the simulator's local memory: see `read_packet`.
static const char *space_name(int space) {
  return space == AMD_SHARED     ? "shared"
         : space == AMD_CONSTANT ? "local"
         : space <= AMD_GLOBAL   ? "global"
                                 : "none";
}

static uint64_t size_of(LlvmType type) {
  return (uint64_t)1 << log2_ceil(divide_up(type.count * type.bits, 8));
}

// The step of each index into a type that may be an array of arrays.
static int read_steps(LlvmReader *r, uint64_t *steps, int room) {
  llvm_skip_attributes(r);
  if (room < 2 || !llvm_accept(r, "[")) {
    LlvmType type = llvm_type(r);
    steps[0] = size_of(type);
    return type.bits != 0;
  }
  uint64_t length = llvm_number(r);
  llvm_expect(r, "x");
  int count = read_steps(r, steps + 1, room - 1);
  llvm_expect(r, "]");
  steps[0] = length * steps[1];
  return count + 1;
}

LlvmValue llvm_read_address(LlvmReader *r) {
  uint64_t steps[4] = {0};
  int count = read_steps(r, steps, COUNT_OF(steps));
  llvm_expect(r, ",");
  LlvmValue base = llvm_typed_operand(r);
  Slot address = base.slots[0];
  for (int i = 0; llvm_accept(r, ",") && !llvm_at(r, "!"); i++) {
    LlvmValue index = llvm_typed_operand(r);
    if (i >= count || base.type.count * index.type.count != 1)
      return llvm_unsupported(r, base.type);
    Slot offset = llvm_resize(r, index.slots[0], address.bits, true);
    if (offset.is_literal && !offset.value) continue;
    address = steps[i] == 1 ? llvm_compute(r, address.bits, "add.u%d $, %s, %s", address.bits,
                                           address.text, offset.text)
                            : llvm_compute(r, address.bits, "mad.lo.u%d $, %s, %" PRIu64 ", %s",
                                           address.bits, offset.text, steps[i], address.text);
  }
  return llvm_scalar(r, base.type, address);
}

// What the rest of the line says of ordering.
static const char *semantics_of(const char *line, bool is_volatile) {
  static const char *const orders[][2] = {{" seq_cst", ".acq_rel"},   {" acq_rel", ".acq_rel"},
                                          {" release", ".release"},   {" acquire", ".acquire"},
                                          {" monotonic", ".relaxed"}, {" unordered", ".relaxed"}};
  for (int i = 0; i < COUNT_OF(orders); i++)
    if (strstr(line, orders[i][0])) return orders[i][1];
  return is_volatile ? ".volatile" : "";
}

static Place read_place(LlvmReader *r, LlvmType type, bool is_volatile) {
  LlvmValue pointer = llvm_typed_operand(r);
  uint64_t alignment = llvm_field(r->next, " align ", size_of(type));
  return (Place){pointer.slots[0], pointer.type.space,
                 alignment < MAX_ALIGNMENT ? (int)alignment : MAX_ALIGNMENT, "",
                 semantics_of(r->next, is_volatile)};
}

// The registers that a value passes through: words where it has any.
static LlvmType moved_type(LlvmType type) {
  int bits = type.count * type.bits, unit = bits % 32 ? bits % 16 ? 8 : 16 : 32;
  return type.bits >= 32 ? type : integer_type(unit, bits / unit);
}

static void move_pieces(LlvmReader *r, Place place, LlvmValue moved, bool stores) {
  int unit = moved.type.bits / 8, size = moved.type.count * unit;
  int step = min_int(size & -size, MAX_PIECE_BYTES);
  for (int at = 0; at < size; at += step) {
    LlvmValue piece = {integer_type(8 * unit, step / unit), .slots = moved.slots + at / unit};
    const char *address = format_string(r->ctx, "[%s+%d]", place.address.text, at);
    const char *list = llvm_braced(r, piece);
    llvm_emit(r, "%s%s%s.%s.align%d.v%d.b%d %s, %s", place.guard, stores ? "st" : "ld",
              place.semantics, space_name(place.space), at ? 1 : place.alignment, step / unit,
              8 * unit, stores ? address : list, stores ? list : address);
  }
}

// Lanes that the guard leaves out read zeros.
static LlvmValue load(LlvmReader *r, Place place, LlvmType type) {
  if (type.bits == 1 && type.count == 1)
    return llvm_convert(r, "trunc", load(r, place, integer_type(8, 1)), type);
  if (!type.bits || type.bits % 8 || !is_power_of_two(type.bits)) return llvm_unsupported(r, type);
  LlvmValue moved = llvm_new_value(r, moved_type(type));
  for (int i = 0, bits = moved.type.bits; i < moved.type.count; i++)
    moved.slots[i] = *place.guard ? llvm_compute(r, bits, "mov.%s $, 0", llvm_bits_name(bits))
                                  : llvm_register(r, bits);
  move_pieces(r, place, moved, false);
  return llvm_bitcast(r, moved, type);
}

static LlvmValue store(LlvmReader *r, Place place, LlvmValue x) {
  if (x.type.bits == 1 && x.type.count == 1) x = llvm_convert(r, "zext", x, integer_type(8, 1));
  if (x.type.bits % 8 || !is_power_of_two(x.type.bits)) return llvm_unsupported(r, (LlvmType){0});
  move_pieces(r, place, llvm_bitcast(r, x, moved_type(x.type)), true);
  return (LlvmValue){0};
}

LlvmValue llvm_read_load(LlvmReader *r) {
  bool is_volatile = llvm_accept(r, "volatile");
  LlvmType type = llvm_type(r);
  llvm_expect(r, ",");
  return load(r, read_place(r, type, is_volatile), type);
}

LlvmValue llvm_read_store(LlvmReader *r) {
  bool is_volatile = llvm_accept(r, "volatile");
  LlvmValue x = llvm_typed_operand(r);
  llvm_expect(r, ",");
  return store(r, read_place(r, x.type, is_volatile), x);
}

// `expected` is for a compare-and-swap.
static LlvmValue update(LlvmReader *r, Place place, const char *name, LlvmValue x,
                        const LlvmValue *expected) {
  static const char *const operations[][2] = {
      {"xchg", "exch.b"},  {"swap", "exch.b"}, {"add", "add.u"},  {"sub", "add.u"},
      {"and", "and.b"},    {"or", "or.b"},     {"xor", "xor.b"},  {"max", "max.s"},
      {"smax", "max.s"},   {"min", "min.s"},   {"smin", "min.s"}, {"umax", "max.u"},
      {"umin", "min.u"},   {"fadd", "add."},   {"fmax", "max."},  {"fmin", "min."},
      {"cmpswap", "cas.b"}};
  int which = 0, bits = x.type.count * x.type.bits;
  while (which < COUNT_OF(operations) && !llvm_is_named(name, operations[which][0])) which++;
  if (which == COUNT_OF(operations) || bits > 64 || bits < 16) return llvm_unsupported(r, x.type);
  const char *type = *name == 'f' ? format_string(r->ctx, "%s%s", ptx_types[x.type.real].name,
                                                  x.type.count == 2 ? "x2" : "")
                                  : format_string(r->ctx, "%d", bits);
  Slot value = llvm_bitcast(r, x, integer_type(bits, 1)).slots[0];
  if (llvm_is_named(name, "sub")) value = llvm_compute(r, bits, "neg.s%d $, %s", bits, value.text);
  Slot old = llvm_compute(
      r, bits, "mov.b%d $, 0; %satom%s.%s.%s%s $, [%s], %s%s%s", bits, place.guard, place.semantics,
      space_name(place.space), operations[which][1], type, place.address.text,
      expected ? expected->slots[0].text : "", expected ? ", " : "", value.text);
  return llvm_bitcast(r, llvm_scalar(r, integer_type(bits, 1), old), x.type);
}

LlvmValue llvm_read_atomic(LlvmReader *r) {
  llvm_accept(r, "volatile");
  const char *name = llvm_word(r);
  Place place = read_place(r, (LlvmType){0}, false);
  llvm_expect(r, ",");
  return update(r, place, name, llvm_typed_operand(r), NULL);
}

LlvmValue llvm_read_exchange(LlvmReader *r) {
  Place place = read_place(r, (LlvmType){0}, false);
  llvm_expect(r, ",");
  LlvmValue expected = llvm_typed_operand(r), pair = llvm_new_value(r, (LlvmType){.count = 2});
  llvm_expect(r, ",");
  Slot old = pair.slots[0] = update(r, place, "cmpswap", llvm_typed_operand(r), &expected).slots[0];
  pair.slots[1] = llvm_compute(r, 1, "setp.eq.%s $, %s, %s", llvm_bits_name(old.bits), old.text,
                               expected.slots[0].text);
  return pair;
}

LlvmValue llvm_read_fence(LlvmReader *r) {
  if (!strstr(r->next, "wavefront")) llvm_emit(r, "fence%s", semantics_of(r->next, false));
  return (LlvmValue){0};
}

// `at` are the buffer, the lane's offset, the wave's offset and the cache policy. Only the offsets
// are held against the buffer's size, and an access that is partly inside is unsupported.
static Place buffer_place(LlvmReader *r, const LlvmValue *at, Slot extra, int size) {
  enum { COHERENT = 1 << 4 };
  const Slot *buffer = at[0].slots;
  Slot offset = llvm_resize(r, at[1].slots[0], 64, false);
  for (int i = 0; i < 2; i++) {
    Slot more = llvm_resize(r, i ? extra : at[2].slots[0], 64, false);
    if (!more.is_literal || more.value)
      offset = llvm_compute(r, 64, "add.u64 $, %s, %s", offset.text, more.text);
  }
  Slot end = llvm_compute(r, 64, "add.u64 $, %s, %d", offset.text, size);
  Slot inside = llvm_compute(r, 1, "setp.le.u64 $, %s, %s", end.text, buffer[1].text);
  llvm_compute(r, 1, "setp.lt.and.u64 $, %s, %s, !%s; @$ unsupported", offset.text, buffer[1].text,
               inside.text);
  return (Place){llvm_compute(r, 64, "add.u64 $, %s, %s", buffer[0].text, offset.text), AMD_GLOBAL,
                 min_int(size & -size, 4), format_string(r->ctx, "@%s ", inside.text),
                 at[3].slots[0].value & COHERENT ? ".relaxed" : ""};
}

// Each lane's word goes to the wave's address plus four times the lane's number. LLVM waits for
// such a copy before any later use of the bytes, so here it is an ordinary load and store.
static LlvmValue load_to_shared(LlvmReader *r, const LlvmValue *arguments) {
  int size = (int)arguments[2].slots[0].value;
  if (size != 1 && size != 2 && size != 4) return llvm_unsupported(r, (LlvmType){0});
  LlvmValue at[] = {arguments[0], arguments[3], arguments[4], arguments[6]};
  Slot extra = arguments[5].slots[0];
  LlvmValue x = load(r, buffer_place(r, at, extra, size), integer_type(8 * size, 1));
  Slot address = llvm_compute(r, 32, "wave.first $, %s; mad.lo.u32 $, lane, 4, $; add.u32 $, $, %s",
                              arguments[1].slots[0].text, extra.text);
  return store(r, (Place){address, AMD_SHARED, 4, "", ""},
               llvm_convert(r, "zext", x, integer_type(32, 1)));
}

LlvmValue llvm_buffer_access(LlvmReader *r, LlvmCall call) {
  const LlvmValue *arguments = call.arguments;
  bool is_copy = after_prefix(call.name, "load.lds") && call.count == 7;
  int values = is_copy ? 0 : call.count - 4;
  if (values < 0 || arguments[values].type.space != AMD_BUFFER)
    return llvm_unsupported(r, call.type);
  if (is_copy) return load_to_shared(r, arguments);
  LlvmType type = values ? arguments->type : call.type;
  Place place =
      buffer_place(r, arguments + values, llvm_literal(r, 32, 0), type.count * type.bits / 8);
  const char *atomic = after_prefix(call.name, "atomic.");
  if (atomic && values)
    return update(r, place, atomic, *arguments, values == 2 ? arguments + 1 : NULL);
  if (llvm_is_named(call.name, "load")) return load(r, place, type);
  if (llvm_is_named(call.name, "store") && values) return store(r, place, *arguments);
  return llvm_unsupported(r, call.type);
}
