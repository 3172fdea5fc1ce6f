#include "memory/place.h"

#include "base/bits.h"

enum { TENSOR_MEMORY_START = 1 << 24 };

static const Value *through_waits(const Value *buffer) {
  while (made_by(buffer, OP_GROUP_WAIT)) buffer = operand(buffer->node, buffer->index);
  return buffer;
}

static Place whole_allocation(const Node *allocation) {
  int address = (int)allocation->attributes.number;
  if (in_tensor_memory(result(allocation, 0)->type)) address += TENSOR_MEMORY_START;
  return (Place){.allocation = allocation,
                 .begin = address,
                 .end = address + buffer_bytes(result(allocation, 0)->type),
                 .address = address};
}

// Follows a chain of views. `*reach` is how far run-time indices can move the address.
static bool follow_views(const Value *buffer, Place *place, int64_t *reach) {
  const Node *node = through_waits(buffer)->node;
  if (node && node->op == OP_ALLOCATE) {
    *place = whole_allocation(node);
    return true;
  }
  if (!node || !has_trait(node, VIEW) || !follow_views(operand(node, 0), place, reach))
    return false;
  if (node->op != OP_BUFFER_INDEX) return true;
  const Type *ring = operand(node, 0)->type;
  int stride = slot_stride(ring), count = ring->shape.extent[0];
  int64_t index;
  if (constant_integer(operand(node, 1), &index) && index >= 0 && index < count) {
    place->address += (int)index * stride;
  } else if (!place->stride) {
    place->ring = place->address;
    place->stride = stride;
    place->slot = slot_of(operand(node, 1), count);
    reach[0] = (int64_t)(count - 1) * stride;
  } else {
    reach[1] += (int64_t)(count - 1) * stride;
  }
  return true;
}

static int first_byte(const Type *view) {
  const SharedLayout *layout = view->shared;
  if (in_tensor_memory(view)) return (int)layout->origin * element_bytes(view);
  uint32_t varying = 0;
  for (int i = 0; i < layout->offsets.count; i++) varying |= layout->offsets.basis[i];
  return padded_offset(layout, (int)(layout->origin & ~varying)) * element_bytes(view);
}

static bool find_direct_place(const Value *buffer, Place *place) {
  int64_t reach[2] = {0, 0}; // of the outermost run-time index, and of the others
  if (!follow_views(buffer, place, reach)) return false;
  int64_t end = place->address + reach[1] + buffer_bytes(buffer->type);
  if (end <= place->ring + place->stride) place->slot_end = (int)end;
  place->is_direct = reach[1] == 0;
  place->begin = place->address + first_byte(buffer->type);
  if (end + reach[0] < place->end) place->end = (int)(end + reach[0]);
  return true;
}

typedef struct {
  Context *ctx;
  Map seen;
  Places places;
} Search;

static void search(Search *s, const Value *buffer);

static void search_yield(Search *s, const Node *owner, int in_region, int index) {
  search(s, operand(region(owner, in_region)->last, index));
}

static void search_argument(Search *s, const Value *buffer) {
  const Node *loop = buffer->region->owner;
  int i = buffer->index;
  if (loop->op == OP_FOR) {
    search(s, operand(loop, i + 2));
    search_yield(s, loop, 0, i - 1);
  } else if (buffer->region == region(loop, 0)) {
    search(s, operand(loop, i));
    search_yield(s, loop, 1, i);
  } else {
    search_yield(s, loop, 0, i + 1);
  }
}

static void search(Search *s, const Value *buffer) {
  buffer = through_waits(buffer);
  void **seen = map_slot(s->ctx, &s->seen, &buffer->id, sizeof buffer->id);
  if (*seen) return;
  *seen = s;
  const Node *node = buffer->node;
  if (!node) {
    search_argument(s, buffer);
    return;
  }
  switch (node->op) {
  case OP_ALLOCATE: PUSH(s->ctx, s->places, whole_allocation(node)); break;
  case OP_FOR: search(s, argument(region(node, 0), buffer->index + 1)); break;
  case OP_WHILE: search_yield(s, node, 0, buffer->index + 1); break;
  case OP_ROLES: search_yield(s, node, 0, buffer->index); break;
  case OP_IF:
    search_yield(s, node, 0, buffer->index);
    search_yield(s, node, 1, buffer->index);
    break;
  default:
    for (int i = 0; i < node->operands.count; i++)
      if (is_buffer(operand(node, i))) search(s, operand(node, i));
  }
}

Places places_of(Context *ctx, const Value *buffer) {
  Search s = {.ctx = ctx};
  Place place;
  if (find_direct_place(buffer, &place))
    return (Places){.items = duplicate(ctx, &place, sizeof place), .count = 1, .capacity = 1};
  search(&s, buffer);
  return s.places;
}

bool places_overlap(const Place *a, const Place *b) {
  if (a->end <= b->begin || b->end <= a->begin) return false;
  if (a->ring != b->ring || a->stride != b->stride || !a->slot_end || !b->slot_end) return true;
  return a->begin < b->slot_end && b->begin < a->slot_end && !slots_differ(a->slot, b->slot);
}
