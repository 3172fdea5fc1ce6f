// tensor_map.c: makes tensor maps, on the host or on the device, and holds them to the driver's
// rules.
#include "sim/isa/tensor_map.h"

_Static_assert(sizeof(TensorMap) <= SIM_TENSOR_MAP_BYTES, "a tensor map has 128 bytes");

static const MapElement elements[] = {
    {PTX_U8, 8, 16, false},  {PTX_U16, 16, 8, false},  {PTX_U32, 32, 4, false},
    {PTX_S32, 32, 4, false}, {PTX_U64, 64, 2, false},  {PTX_S64, 64, 2, false},
    {PTX_F16, 16, 8, false}, {PTX_F32, 32, 4, false},  {PTX_F32, 32, 4, true},
    {PTX_F64, 64, 2, false}, {PTX_BF16, 16, 8, false}, {PTX_TF32, 32, 4, false},
    {PTX_TF32, 32, 4, true}, {PTX_U4, 4, 32, false},   {PTX_U4, 4, 16, false},
    {PTX_U8, 6, 16, false},
};

MapElement sim_map_element(const TensorMap *map) { return elements[map->element]; }

static const char *broken_im2col_rule(const TensorMap *map) {
  int spatial = map->last_dimension - 1;
  if (spatial < 1) return "an im2col map must have a rank of 3, 4 or 5";
  if (!map->box[0] || map->box[0] > 256) return "a pixel must have from 1 to 256 channels";
  if (!map->box[1] || map->box[1] > 1024) return "a column must have from 1 to 1024 pixels";
  for (int i = 0; i < spatial; i++)
    if ((int64_t)map->extents[i + 1] + map->upper[i] <= map->lower[i])
      return "the corners must enclose a box that is not empty";
  return NULL;
}

static const char *broken_rule(const TensorMap *map) {
  if (map->last_dimension >= MAX_RANK) return "the rank must be from 1 to 5";
  if (map->element >= COUNT_OF(elements)) return "the element type is unknown";
  if (map->interleave > 2 || map->swizzle > 3 || map->atomicity > 3 || map->fills_nan > 1)
    return "the interleave, swizzle or fill mode is unknown";
  if (map->address % 16) return "the address must be a multiple of 16";
  for (int i = 0; i <= map->last_dimension; i++) {
    if (!map->extents[i] || map->extents[i] > UINT64_C(1) << 32)
      return "each extent must be from 1 to 2^32";
    if (i && (map->strides[i - 1] % 16 || map->strides[i - 1] >> 40))
      return "each stride must be a multiple of 16 bytes, and less than 2^40";
    if (!map->is_im2col && (!map->box[i] || map->box[i] > 256))
      return "each side of the box must be from 1 to 256";
    if (!map->steps[i] || map->steps[i] > 8) return "each element stride must be from 1 to 8";
  }
  MapElement element = sim_map_element(map);
  if (map->box[0] % element.chunk_elements)
    return "the box's inner side must be a multiple of 16 bytes";
  if (map->swizzle && map->box[0] / element.chunk_elements * CHUNK_BYTES > swizzle_span(map))
    return "the box's inner side must not be longer than the swizzle";
  if (map->fills_nan && !is_float(element.type)) return "only floats can be filled with NaN";
  return map->is_im2col ? broken_im2col_rule(map) : NULL;
}

static unsigned saturated(uint64_t value, unsigned largest) {
  return value < largest ? (unsigned)value : largest;
}

static const char *take_corners(TensorMap *map, const SimTensorMapArguments *given) {
  int limit = given->rank == 3 ? 1 << 15 : given->rank == 4 ? 1 << 7 : 1 << 4;
  for (int i = 0; i + 2 < (int)given->rank; i++) {
    int lower = given->lower_corner[i], upper = given->upper_corner[i];
    if (min_int(lower, upper) < -limit || max_int(lower, upper) >= limit)
      return "a corner is too far away for the rank";
    map->lower[i] = (int16_t)lower;
    map->upper[i] = (int16_t)upper;
  }
  map->box[0] = saturated(given->channels, UINT16_MAX);
  map->box[1] = saturated(given->pixels, UINT16_MAX);
  return NULL;
}

const char *sim_encode_tensor_map(void *bytes, const SimTensorMapArguments *given) {
  // The driver lists f64 and bf16 before f32.ftz, and folds the atomicity into the swizzle.
  static const uint8_t element_codes[] = {0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 8, 11, 12, 13, 14, 15};
  if (!given->rank || given->rank > MAX_RANK) return "the rank must be from 1 to 5";
  if ((unsigned)given->data_type >= sizeof element_codes) return "the element type is unknown";
  if ((unsigned)given->l2_promotion > 3) return "the L2 promotion is unknown";
  unsigned swizzle = saturated((unsigned)given->swizzle, UINT8_MAX);
  TensorMap map;
  memset(&map, 0, sizeof map);
  map.address = (uintptr_t)given->address;
  map.last_dimension = given->rank - 1;
  map.element = element_codes[given->data_type];
  map.interleave = saturated((unsigned)given->interleave, UINT8_MAX);
  map.swizzle = saturated(swizzle, 3);
  map.atomicity = swizzle - map.swizzle;
  map.fills_nan = saturated((unsigned)given->oob_fill, UINT8_MAX);
  map.is_im2col = given->im2col;
  for (unsigned i = 0; i < given->rank; i++) {
    if (i) map.strides[i - 1] = given->strides[i - 1];
    map.extents[i] = given->extents[i];
    map.box[i] = saturated(given->box[i], UINT16_MAX);
    map.steps[i] = saturated(given->element_strides[i], UINT8_MAX);
  }
  const char *rule = given->im2col ? take_corners(&map, given) : NULL;
  if (rule || (rule = broken_rule(&map))) return rule;
  memset(bytes, 0, SIM_TENSOR_MAP_BYTES);
  memcpy(bytes, &map, sizeof map);
  return NULL;
}

TensorMap sim_read_tensor_map(Warp *w, unsigned lane, uint64_t address) {
  Target target = locate(w, lane, address, (Reach){SPACE_GENERIC, SIM_TENSOR_MAP_BYTES, 64, false});
  if (target.undefined)
    sim_fault(w, SIM_OUT_OF_BOUNDS, "a tensor map must be a parameter, or in global memory");
  TensorMap map;
  memcpy(&map, target.bytes, sizeof map);
  const char *rule = broken_rule(&map);
  if (rule) sim_fault(w, SIM_INVALID, "the tensor map is not valid: %s", rule);
  if (map.interleave || map.atomicity == 2 ||
      (map.swizzle &&
       map.box[0] / sim_map_element(&map).chunk_elements * CHUNK_BYTES != swizzle_span(&map)))
    sim_fault(w, SIM_UNSUPPORTED,
              "the simulator lacks tensor maps that interleave, flip, or swizzle short rows");
  return map;
}

// A field of the map: where its first value is, how wide and how many.
typedef struct {
  size_t offset, size;
  int count;
} Field;

static void run_replace(Warp *w, const Instruction *in) {
  Access access = ordinary_access(w, ACCESS_WRITE);
  EACH_LANE (lane, w->lanes) {
    Reach reach = {in->space, SIM_TENSOR_MAP_BYTES, 64, true};
    Target target = locate(w, lane, address_in(w, 0, 0, lane), reach);
    uint64_t value = read_lane(w, in->operands[1], lane), largest = low_bits(8 * in->mode);
    uint8_t bytes[8];
    store_bytes(bytes, in->mode, value < largest ? value : largest);
    access.lanes = 1u << lane;
    sim_store(&access, target_at(target, in->target), in->mode, bytes, NULL);
  }
}

static void decode_replace(Decoder *d) {
#define FIELD(name, count)                                                                         \
  { offsetof(TensorMap, name), sizeof((TensorMap){0}.name) / (count), count }
  static const Field fields[] = {
      FIELD(address, 1), FIELD(strides, 4),   FIELD(last_dimension, 1), FIELD(box, 5),
      FIELD(extents, 5), FIELD(steps, 5),     FIELD(element, 1),        FIELD(interleave, 1),
      FIELD(swizzle, 1), FIELD(atomicity, 1), FIELD(fills_nan, 1)};
  int which = sim_take_choice(d, "global_address global_stride rank box_dim global_dim "
                                 "element_stride elemtype interleave_layout swizzle_mode "
                                 "swizzle_atomicity fill_mode");
  sim_require(d, which >= 0 && sim_take(d, "tile") && sim_take(d, "b1024"));
  Field field = fields[which];
  d->in->space = sim_take_space(d);
  sim_address(d);
  uint64_t index = field.count > 1 ? sim_take_literal(d) : 0;
  sim_require(d, index < (uint64_t)field.count);
  sim_source(d, sim_take_type(d));
  d->in->mode = (int)field.size;
  d->in->target = (int)(field.offset + index * field.size);
  d->in->run = run_replace;
}

static void run_publish(Warp *w, const Instruction *in) {
  (void)in;
  if (!sim_converge(w, ALL_LANES)) return;
  sim_sync_lanes(w);
  unsigned lane = first_lane(w);
  Target to = locate(w, lane, address_in(w, 0, 0, lane),
                     (Reach){SPACE_GLOBAL, SIM_TENSOR_MAP_BYTES, 64, true});
  Target from = locate(w, lane, address_in(w, 1, 1, lane),
                       (Reach){SPACE_SHARED, SIM_TENSOR_MAP_BYTES, 64, false});
  Access read = ordinary_access(w, ACCESS_READ), write = ordinary_access(w, ACCESS_WRITE);
  observe(&read, from, SIM_TENSOR_MAP_BYTES, NULL);
  sim_store(&write, to, SIM_TENSOR_MAP_BYTES, from.bytes, from.undefined);
  sim_sync_lanes(w);
  // Vendors' code hands the staged map's bytes to the async proxy with no other fence.
  if (!read.is_strict) sim_fence_proxy(w);
}

static void decode_tensormap(Decoder *d) {
  d->in->spread = SPREAD_NEVER;
  if (sim_take(d, "replace")) {
    decode_replace(d);
    return;
  }
  sim_require(d, sim_take(d, "cp_fenceproxy"));
  while (sim_take_choice(d, "global shared::cta tensormap::generic sync aligned") >= 0) continue;
  sim_take_semantics(d);
  d->in->space = SPACE_GLOBAL;
  sim_address(d);
  sim_address(d);
  sim_require(d, sim_take_literal(d) == SIM_TENSOR_MAP_BYTES);
  d->in->run = run_publish;
}

const Opcode sim_tensor_map_opcodes[] = {{"tensormap", decode_tensormap, 0}, {0}};
