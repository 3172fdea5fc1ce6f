#include "plan/layouts/costs.h"

#include <stdlib.h>

#include "analysis/access.h"
#include "base/bits.h"

enum { SECTOR_BYTES = 32, LINE_BYTES = 128, VECTOR_BYTES = 16, BARRIER_COST = 40 };
enum { UPDATE_COST = 2 };  // no cache merges the atomics that meet one sector
enum { PARTIAL_COST = 2 }; // of a write to part of a sector
enum { LANDING_COST = 1 }; // a load holds its registers while it is under way

// The index bits by ascending distance; equal ones keep their order.
static Bases sorted_bits(const int64_t *distance, int count) {
  Bases order = {0};
  for (int bit = 0; bit < count; bit++) {
    int at = order.count++;
    for (; at && distance[trailing_zeros(order.basis[at - 1])] > distance[bit]; at--)
      order.basis[at] = order.basis[at - 1];
    order.basis[at] = UINT32_C(1) << bit;
  }
  return order;
}

// Moves bits outside `skipped` from `order` to `level` until it has `count`.
static void take_bits(Bases *level, int count, const Bases *order, uint32_t *taken,
                      uint32_t skipped) {
  for (int i = 0; i < order->count && level->count < count; i++) {
    if (order->basis[i] & (*taken | skipped)) continue;
    *taken |= order->basis[i];
    add_basis(level, order->basis[i]);
  }
}

// Deals the bits in order to a thread's vector, the lanes, the warps, and the other registers.
static Layout deal_vectors(const Kernel *kernel, const Region *where, const Shape *shape,
                           const Bases *order, int vector, uint32_t undivided) {
  int lanes = log2_floor((uint64_t)kernel->chip->warp_size);
  int warps = log2_ceil((uint64_t)warps_at(kernel, where));
  Layout layout = {.dims = dims_of(shape)};
  Bases *level = layout.level;
  uint32_t taken = 0;
  take_bits(&level[LEVEL_REGISTER], vector, order, &taken, 0);
  take_bits(&level[LEVEL_LANE], lanes, order, &taken, 0);
  take_bits(&level[LEVEL_WARP], warps, order, &taken, undivided);
  take_bits(&level[LEVEL_WARP], warps, order, &taken, 0);
  take_bits(&level[LEVEL_REGISTER], MAX_INDEX_BITS, order, &taken, 0);
  level[LEVEL_LANE].count = lanes;
  level[LEVEL_WARP].count = warps;
  return layout;
}

// Likewise, with shorter vectors where that gives every thread something to do.
static Layout deal_in_order(const Kernel *kernel, const Region *where, const Shape *shape,
                            const Bases *order, int vector, uint32_t undivided) {
  int threads = log2_ceil((uint64_t)kernel->chip->warp_size * (uint64_t)warps_at(kernel, where));
  return deal_vectors(kernel, where, shape, order, min_int(vector, order->count - threads),
                      undivided);
}

// Bits along which the address is constant come last: in registers, repeats cost nothing.
static Bases address_order(const Value *pointer, const Facts *facts) {
  Dims dims = dims_of(&pointer->type->shape);
  int64_t distance[MAX_INDEX_BITS];
  for (int bit = 0; bit < MAX_INDEX_BITS; bit++) {
    bool repeats = constant_bits(&facts[pointer->id]) >> bit & 1;
    distance[bit] = repeats ? INT64_MAX : llabs(facts[pointer->id].step[bit]);
  }
  return sorted_bits(distance, index_bits(&dims));
}

int fastest_dim(const Value *pointer, const Facts *facts) {
  Dims dims = dims_of(&pointer->type->shape);
  Bases order = address_order(pointer, facts);
  for (int d = 0; d < dims.rank; d++)
    if (dim_mask(&dims, d) & order.basis[0]) return d;
  return dims.rank - 1;
}

Layout coalesced_layout(const Kernel *kernel, const Node *access, const Facts *facts,
                        uint32_t undivided) {
  const Value *pointer = operand(access, 0);
  Bases order = address_order(pointer, facts);
  bool is_wide = access->op != OP_ATOMIC || chip_has(kernel->chip, FEATURE_VECTOR_ATOMICS);
  int vector = is_wide ? whole_vector_bits(access, facts, &order) : 0;
  return deal_in_order(kernel, access->parent, &pointer->type->shape, &order, vector, undivided);
}

Layout copy_layout(const Kernel *kernel, const Node *load, const Facts *facts) {
  const Value *pointer = operand(load, 0);
  Bases order = address_order(pointer, facts);
  return deal_vectors(kernel, load->parent, &pointer->type->shape, &order,
                      vector_bits(load, facts, &order), 0);
}

static int widest_vector(const Type *type) {
  return log2_floor((uint64_t)(VECTOR_BYTES / element_bytes(type)));
}

Layout rows_layout(const Kernel *kernel, const Region *where, const Type *tile, int dim, int run) {
  Dims dims = dims_of(&tile->shape);
  int64_t distance[MAX_INDEX_BITS];
  for (int bit = 0; bit < MAX_INDEX_BITS; bit++) distance[bit] = !(dim_mask(&dims, dim) >> bit & 1);
  Bases order = sorted_bits(distance, index_bits(&dims));
  return deal_vectors(kernel, where, &tile->shape, &order, log2_floor((uint64_t)run), 0);
}

int widest_access(const Kernel *kernel, const Node *access, const Facts *facts) {
  Layout layout = coalesced_layout(kernel, access, facts, 0);
  return whole_vector_bits(access, facts, &layout.level[LEVEL_REGISTER]);
}

// Each thread takes neighbouring pieces of one row, and so reads few of them twice. The gaps put
// the rows that make up one access in different banks, if there are enough.
static Bases shifting_order(const Node *read) {
  const Type *tile = result(read, 0)->type;
  Dims dims = dims_of(&tile->shape);
  int axis = read->attributes.axis;
  int64_t distance[MAX_INDEX_BITS] = {0};
  for (int i = 0; i < dims.bits[axis]; i++)
    distance[dim_shift(&dims, axis) + i] = i < widest_vector(tile) ? -1 : MAX_INDEX_BITS - i;
  return sorted_bits(distance, index_bits(&dims));
}

Layout buffer_order_layout(const Kernel *kernel, const Node *load, uint32_t undivided) {
  const Type *buffer = operand(load, 0)->type;
  const Bases *offsets = &buffer->shared->offsets;
  int64_t distance[MAX_INDEX_BITS];
  for (int bit = 0; bit < offsets->count; bit++) distance[bit] = offsets->basis[bit];
  bool shifts = load->op == OP_BUFFER_GATHER &&
                buffer->shape.extent[!load->attributes.axis] >= LINE_BYTES / VECTOR_BYTES;
  Bases order = shifts ? shifting_order(load) : sorted_bits(distance, offsets->count);
  return deal_in_order(kernel, load->parent, &buffer->shape, &order, widest_vector(buffer),
                       undivided);
}

Layout row_major_layout(const Kernel *kernel, const Region *where, const Type *type,
                        uint32_t undivided) {
  Dims dims = dims_of(&type->shape);
  Bases order = {0};
  while (order.count < index_bits(&dims)) add_basis(&order, UINT32_C(1) << order.count);
  return deal_in_order(kernel, where, &type->shape, &order, min_int(widest_vector(type), 2),
                       undivided);
}

// How many times as many units of memory a level reaches as one of its members does.
static int units_reached(const Facts *pointer, const Bases *level, int unit_bytes) {
  int units = 1;
  for (int i = 0; i < level->count; i++)
    if (level->basis[i] && llabs(pointer->step[log2_floor(level->basis[i])]) >= unit_bytes)
      units *= 2;
  return units;
}

// Each instruction pays for its lines. A sector that is read again comes from the cache, but each
// write travels on, and costs more if it fills only a part of its sector.
int access_cost(const Node *access, const Facts *facts, const Layout *layout) {
  const Facts *pointer = &facts[operand(access, 0)->id];
  const Bases *lanes = &layout->level[LEVEL_LANE], *registers = &layout->level[LEVEL_REGISTER];
  int sectors = units_reached(pointer, lanes, SECTOR_BYTES);
  int count = register_count(layout) >> whole_vector_bits(access, facts, registers);
  int cost = count * (1 + units_reached(pointer, lanes, LINE_BYTES));
  int distinct = sectors * units_reached(pointer, registers, SECTOR_BYTES);
  if (access->op == OP_LOAD)
    return cost + count * LANDING_COST + min_int(distinct, count * sectors) / 2;
  if (access->op == OP_ATOMIC) return cost + count * (sectors / 2 + UPDATE_COST * sectors);
  int bytes = register_count(layout) / count * accessed_bytes(access) << span_of(lanes).rank;
  return cost + count * (bytes < sectors * SECTOR_BYTES ? PARTIAL_COST * sectors : sectors / 2);
}

int conversion_cost(const Layout *from, const Layout *to, int element_bytes) {
  Level level = conversion_level(from, to);
  if (level == LEVEL_REGISTER) return 0;
  int moved = (register_count(from) + register_count(to)) * element_bytes;
  return moved * 5 / VECTOR_BYTES + register_count(to) / 4 +
         (level > LEVEL_LANE ? BARRIER_COST : 0);
}
