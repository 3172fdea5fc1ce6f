// layout_fields.c: between the fields of named layouts and the bit matrices behind them.
#include <limits.h>

#include "lang/gl/gluon.h"

void reject_field(Evaluator *ev, const Object *named, const char *field, const char *expected) {
  REJECT(ev, "%s's %s must be %s, got %s", class_name_of(named), field, expected,
         object_repr(ev, field_of(named, field)));
}

static bool read_integer(const Object *object, int *integer) {
  if (!is_whole_number(object) || object->integer < 0 || object->integer > INT_MAX) return false;
  *integer = (int)object->integer;
  return true;
}

static bool read_integers(const Object *list, int count, int *integers) {
  if (!is_sequence(list) || list->count != count) return false;
  for (int i = 0; i < count; i++)
    if (!read_integer(list->items[i], &integers[i])) return false;
  return true;
}

int integer_field(Evaluator *ev, const Object *named, const char *field) {
  int integer;
  if (!read_integer(field_of(named, field), &integer))
    reject_field(ev, named, field, "an integer, not below 0");
  return integer;
}

int power_field(Evaluator *ev, const Object *named, const char *field) {
  uint64_t power = (uint64_t)integer_field(ev, named, field);
  if (!is_power_of_two(power)) reject_field(ev, named, field, "a power of two");
  return log2_floor(power);
}

void integers_field(Evaluator *ev, const Object *named, const char *field, int count, int *to) {
  if (!read_integers(field_of(named, field), count, to))
    reject_field(ev, named, field, format_string(ev->ctx, "a list of %d integers", count));
}

void powers_field(Evaluator *ev, const Object *named, const char *field, int rank,
                  int *logarithms) {
  integers_field(ev, named, field, rank, logarithms);
  int total = 0;
  for (int d = 0; d < rank; d++) {
    if (!is_power_of_two((uint64_t)logarithms[d])) reject_field(ev, named, field, "powers of two");
    logarithms[d] = log2_floor((uint64_t)logarithms[d]);
    total += logarithms[d];
  }
  if (total > MAX_INDEX_BITS) reject_field(ev, named, field, "no larger than a tensor can be");
}

void order_field(Evaluator *ev, const Object *named, int rank, int *order) {
  integers_field(ev, named, "order", rank, order);
  unsigned seen = 0;
  for (int d = 0; d < rank; d++) seen |= order[d] < rank ? 1u << order[d] : 0;
  if (seen != low_bits(rank)) reject_field(ev, named, "order", "a permutation of the dimensions");
}

// Returns how many there are.
static int read_bases(Evaluator *ev, const Object *named, const char *field, int rank,
                      int coordinates[MAX_INDEX_BITS][MAX_RANK]) {
  const Object *list = field_of(named, field);
  bool fits = is_sequence(list) && list->count <= MAX_INDEX_BITS;
  for (int i = 0; fits && i < list->count; i++)
    fits = read_integers(list->items[i], rank, coordinates[i]);
  if (!fits)
    reject_field(
        ev, named, field,
        format_string(ev->ctx, "at most %d lists of %d coordinates", MAX_INDEX_BITS, rank));
  return list->count;
}

Bases bases_field(Evaluator *ev, const Object *named, const char *field, const Dims *dims) {
  int coordinates[MAX_INDEX_BITS][MAX_RANK];
  Bases bases = {.count = read_bases(ev, named, field, dims->rank, coordinates)};
  for (int i = 0; i < bases.count; i++)
    for (int d = 0; d < dims->rank; d++)
      bases.basis[i] |= (uint32_t)coordinates[i][d] << dim_shift(dims, d) & dim_mask(dims, d);
  return bases;
}

Dims spanned_dims(Evaluator *ev, const Object *named, int rank, const char *const *fields) {
  Dims dims = {.rank = rank};
  for (; *fields; fields++) {
    int coordinates[MAX_INDEX_BITS][MAX_RANK];
    for (int i = read_bases(ev, named, *fields, rank, coordinates) - 1; i >= 0; i--)
      for (int d = 0; d < rank; d++)
        dims.bits[d] = (uint8_t)max_int(dims.bits[d], log2_ceil((uint64_t)coordinates[i][d] + 1));
    if (index_bits(&dims) > MAX_INDEX_BITS)
      reject_field(ev, named, *fields, "within the largest tensor");
  }
  return dims;
}

Object *integer_list(Evaluator *ev, int count, const int *integers) {
  return list_object(ev, count, integers_object(ev, count, integers)->items);
}

Object *extents_list(Evaluator *ev, const Dims *dims) {
  int extents[MAX_RANK] = {0};
  for (int d = 0; d < dims->rank; d++) extents[d] = 1 << dims->bits[d];
  return integer_list(ev, dims->rank, extents);
}

Object *bases_object(Evaluator *ev, const Bases *bases, const Dims *dims) {
  Object *lists[MAX_INDEX_BITS] = {0};
  for (int i = 0; i < bases->count; i++) {
    int coordinates[MAX_RANK] = {0};
    for (int d = 0; d < dims->rank; d++) coordinates[d] = coordinate(dims, bases->basis[i], d);
    lists[i] = integer_list(ev, dims->rank, coordinates);
  }
  return list_object(ev, bases->count, lists);
}

uint32_t repack_index(const Dims *from, const Dims *to, uint32_t index) {
  uint32_t packed = 0;
  for (int d = 0; d < from->rank; d++)
    packed |= (uint32_t)coordinate(from, index, d) << dim_shift(to, d) & dim_mask(to, d);
  return packed;
}

// The field's coordinates count whole parts.
ClusterSplit split_by_cluster(Evaluator *ev, Object *named, const Dims *dims) {
  const char *field = field_of(named, "cga_layout") ? "cga_layout" : "block_bases";
  Dims grid = spanned_dims(ev, named, dims->rank, (const char *[]){field, NULL});
  ClusterSplit split = {.whole = *dims, .part = *dims};
  for (int d = 0; d < dims->rank; d++) {
    grid.bits[d] = (uint8_t)min_int(grid.bits[d], dims->bits[d]);
    split.part.bits[d] = (uint8_t)(dims->bits[d] - grid.bits[d]);
  }
  Bases parts = bases_field(ev, named, field, &grid);
  split.blocks.count = parts.count;
  for (int i = 0; i < parts.count; i++)
    for (int d = 0; d < dims->rank; d++)
      split.blocks.basis[i] |= (uint32_t)coordinate(&grid, parts.basis[i], d)
                               << (dim_shift(dims, d) + split.part.bits[d]);
  return split;
}
