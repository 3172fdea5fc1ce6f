#include "memory/steps.h"

#include <string.h>

#include "base/bits.h"

// Says which warp has which bytes, in a form that is equal for equal divisions.
typedef struct {
  int address, stride, element_bytes;
  uint32_t within_warp[32]; // a reduced basis of the offsets that one warp has
  Bases warps;              // reduced by it
  SharedLayout padding;     // only its origin and paddings
} Owners;

static uint32_t reduce_by(const uint32_t *basis, uint32_t vector) {
  for (int bit = 31; bit >= 0; bit--)
    if (vector >> bit & 1) vector ^= basis[bit];
  return vector;
}

static void add_reduced(uint32_t *basis, uint32_t vector) {
  vector = reduce_by(basis, vector);
  if (!vector) return;
  int lead = log2_floor(vector);
  for (int bit = lead + 1; bit < 32; bit++)
    if (basis[bit] >> lead & 1) basis[bit] ^= vector;
  basis[lead] = vector;
}

static const void *find_owners(Kernel *kernel, const Place *place, const Type *buffer,
                               const Layout *layout) {
  const SharedLayout *shared = buffer->shared;
  if (!place->is_direct || !layout || index_bits(&layout->dims) != shared->offsets.count ||
      (place->stride && !place->slot_end))
    return NULL;
  Owners owners;
  memset(&owners, 0, sizeof owners);
  owners.address = place->address;
  owners.stride = place->stride;
  owners.element_bytes = element_bytes(buffer);
  owners.padding.origin = shared->origin;
  memcpy(owners.padding.padding, shared->padding, sizeof shared->padding);
  for (Level level = LEVEL_REGISTER; level <= LEVEL_LANE; level++)
    for (int i = 0; i < layout->level[level].count; i++)
      add_reduced(owners.within_warp, apply_bases(&shared->offsets, layout->level[level].basis[i]));
  Span2 across = {0};
  for (int i = 0; i < layout->level[LEVEL_WARP].count; i++) {
    uint32_t offset = apply_bases(&shared->offsets, layout->level[LEVEL_WARP].basis[i]);
    offset = reduce_by(owners.within_warp, offset);
    if (!span_add(&across, offset, 0)) return NULL;
    add_basis(&owners.warps, offset);
  }
  return intern(kernel->ctx, &kernel->interned, &owners, sizeof owners);
}

// How a node accesses the buffer that is its operand `index`. False if it does not.
static bool classify(const Node *node, int index, Touch *touch) {
  unsigned flags = node->attributes.flags;
  *touch = (Touch){.node = node,
                   .mode = has_trait(node, WRITES_BUFFER) ? MODE_WRITE : MODE_READ,
                   .is_async = has_trait(node, ASYNC_PROXY) &&
                               !in_tensor_memory(operand(node, index)->type),
                   .is_remote = flags & FLAG_PAIRED && has_trait(node, IN_FLIGHT)};
  switch (node->op) {
  case OP_COPY_ASYNC: touch->queue = QUEUE_COPY; return true;
  case OP_GROUP_MMA: touch->queue = QUEUE_MMA; return true;
  case OP_TENSOR_COPY:
  case OP_TENSOR_MMA:
    if (index != (node->op == OP_TENSOR_COPY ? 1 : 2)) touch->mode = MODE_READ;
    touch->queue = QUEUE_TENSOR_CORE;
    touch->by_leader = true;
    return true;
  case OP_TENSOR_COMMIT:
    touch->mode = MODE_SIGNAL;
    touch->by_leader = true;
    touch->is_remote = node->attributes.number;
    return true;
  case OP_TMA_STORE:
    touch->queue = QUEUE_TMA_STORE;
    touch->by_leader = !is_tile(operand(node, 2)) && !(flags & FLAG_EACH_WARP);
    return true;
  case OP_TMA_LOAD:
    if (index == 1) touch->queue = QUEUE_MBARRIER;
    else touch->mode = MODE_SIGNAL;
    touch->by_leader = !is_tile(operand(node, 4));
    return true;
  case OP_TRY_CANCEL:
    if (index == 0) touch->queue = QUEUE_MBARRIER;
    else touch->mode = MODE_SIGNAL;
    touch->by_leader = true;
    touch->is_remote = flags & FLAG_CLUSTER;
    return true;
  case OP_MBARRIER_INIT:
  case OP_MBARRIER_INVALIDATE:
    *touch = (Touch){.node = node, .mode = MODE_WRITE, .by_leader = true};
    return true;
  case OP_MBARRIER_EXPECT:
  case OP_MBARRIER_ARRIVE:
    touch->mode = MODE_SIGNAL;
    touch->by_leader = !(flags & FLAG_EACH_WARP);
    return true;
  case OP_MBARRIER_WAIT: touch->mode = MODE_OBSERVE; return true;
  // Uncounted, it holds open a phase that another arrival ends.
  case OP_COPY_ARRIVE: touch->mode = flags & FLAG_COUNTED ? MODE_SIGNAL : MODE_OBSERVE; return true;
  case OP_MAKE_DESCRIPTOR: touch->mode = MODE_WRITE; return true;
  default: return has_trait(node, READS_BUFFER | WRITES_BUFFER);
  }
}

static const Layout *register_side(const Node *node) {
  switch (node->op) {
  case OP_TENSOR_LOAD:
  case OP_BUFFER_LOAD: return result(node, 0)->type->layout;
  case OP_TENSOR_STORE:
  case OP_BUFFER_STORE: return operand(node, 1)->type->layout;
  case OP_COPY_ASYNC: return operand(node, 0)->type->layout;
  default: return NULL;
  }
}

static Touches touches_of(Kernel *kernel, const Node *node) {
  Touches touches = {0};
  for (int i = 0; i < node->operands.count; i++) {
    Touch touch;
    if (!is_buffer(operand(node, i)) || !classify(node, i, &touch)) continue;
    Places places = places_of(kernel->ctx, operand(node, i));
    for (int p = 0; p < places.count; p++) {
      touch.place = places.items[p];
      touch.owners = find_owners(kernel, &touch.place, operand(node, i)->type, register_side(node));
      touch.is_authored = kernel->is_gluon && !touch.place.allocation->reason;
      if (node->op != OP_MBARRIER_INIT && node->op != OP_MBARRIER_INVALIDATE)
        touch.is_planned =
            (node->attributes.flags | touch.place.allocation->attributes.flags) & FLAG_PLANNED;
      if (touch.is_planned) touch.place.slot = (Slot){0}; // nothing asks, and loops settle sooner
      PUSH(kernel->ctx, touches, touch);
    }
  }
  return touches;
}

static bool is_marker(Op op) {
  return op == OP_ALLOCATE || op == OP_DEALLOCATE || op == OP_BARRIER || op == OP_PROXY_FENCE ||
         op == OP_COPY_COMMIT || op == OP_COPY_WAIT || op == OP_TMA_WAIT || op == OP_GROUP_WAIT ||
         op == OP_ROLES;
}

static Steps steps_in(Kernel *kernel, const Region *within) {
  Steps steps = {0};
  for (Node *node = within->first; node; node = node->next) {
    Step step = {.node = node, .touches = touches_of(kernel, node)};
    bool matters = step.touches.count || is_marker(node->op);
    for (int i = 0; i < node->regions.count; i++) {
      PUSH(kernel->ctx, step.regions, steps_in(kernel, region(node, i)));
      matters |= step.regions.items[i].count > 0;
      if (step.regions.items[i].count && !is_control_flow(node))
        fail(kernel->ctx, step.regions.items[i].items[0]->node->at,
             "a function of single elements cannot use shared memory, barriers or copies");
    }
    if (matters) PUSH(kernel->ctx, steps, duplicate(kernel->ctx, &step, sizeof step));
  }
  return steps;
}

Steps find_steps(Kernel *kernel) { return steps_in(kernel, kernel->body); }

void collect_touches(Context *ctx, const Steps *steps, Touches *touches) {
  for (int i = 0; i < steps->count; i++) {
    const Step *step = steps->items[i];
    for (int t = 0; t < step->touches.count; t++) PUSH(ctx, *touches, step->touches.items[t]);
    for (int r = 0; r < step->regions.count; r++)
      collect_touches(ctx, &step->regions.items[r], touches);
  }
}
