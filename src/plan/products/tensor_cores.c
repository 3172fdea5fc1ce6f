// tensor_cores.c: gives the sums of products a home in tensor memory, and waits a commit.
//
// A chain of sums, each made from the one before, shares a home, round loops too. Whatever else
// uses one of them gets a load, which comes before the home is next written.
//
// A role numbers its commits, and commit n arrives on mbarrier n of a ring. Each commit is followed
// by a wait, for it or for the one before, so no more than one is ever pending.
#include "plan/products/tensor_cores.h"

#include "base/bits.h"
#include "layout/tensor_memory.h"
#include "plan/pipeline/rings.h"
#include "plan/steps.h"

enum { A, B, ACC, USE_ACC, SCALES };

static const Type *held_type(Kernel *kernel, const Type *tile, Held as) {
  Dims dims = dims_of(&tile->shape);
  int bytes = element_bytes(tile);
  TensorTile whole = {min_int(dims.bits[0], 7), dims.bits[1],
                      as == HELD_SUM ? LANE_STEP / bytes : 1, false};
  SharedLayout layout = as == HELD_SCALES ? tensor_scales_layout(&dims, false)
                                          : tensor_matrix_layout(&dims, bytes, whole);
  return buffer_type(kernel, tile->element, &tile->shape, &layout);
}

// A factor could as well go to shared memory, so it must not take the room that sums need.
bool can_hold(const Kernel *kernel, const Type *tile, Held as) {
  Dims dims = dims_of(&tile->shape);
  if (!chip_has(kernel->chip, FEATURE_TENSOR_MEMORY) || dims.rank != 2 || dims.bits[0] < 6)
    return false;
  int64_t along_lane = INT64_C(1) << (dims.bits[1] + max_int(dims.bits[0] - 7, 0));
  if (as == HELD_SUM) return dims.bits[1] >= 4 && along_lane <= TENSOR_COLUMNS;
  return element_bits(tile) < 32 &&
         along_lane * element_bytes(tile) / LANE_STEP <= TENSOR_COLUMNS / 4;
}

Layout held_layout(Kernel *kernel, const Type *tile, Held as, int warps, bool keeps_rows) {
  const SharedLayout *buffer = held_type(kernel, tile, as)->shared;
  bool halves_quarters = keeps_rows && warps > 4 && buffer->dims.bits[0] == 7;
  Layout layout;
  REQUIRE(kernel->ctx, kernel->at,
          tensor_register_layout(buffer, halves_quarters ? ATOM_16X32_TWICE : ATOM_32X32,
                                 log2_ceil((uint64_t)warps), 0, &layout));
  return layout;
}

typedef struct {
  Kernel *kernel;
  const int *uses;
  Value **homes; // by value id
  Value *ring;   // of the current role
} Homes;

// Finding homes.

// Is it a sum that is made in this region and has no home yet?
static bool needs_home(const Homes *h, const Value *value, const Region *within) {
  const Node *node = value->node;
  if (!node || node->parent != within || h->homes[value->id]) return false;
  if (node->op == OP_GROUP_WAIT) return needs_home(h, operand(node, value->index), within);
  if (node->op == OP_FOR)
    return needs_home(h, operand(region(node, 0)->last, value->index), region(node, 0));
  return node->op == OP_GROUP_MMA;
}

// Gives the home to a sum and to the chain that leads to it. Returns the chain's first node.
static Node *settle(const Homes *h, const Value *sum, Value *home) {
  Node *node = sum->node;
  h->homes[sum->id] = home;
  if (node->op == OP_GROUP_WAIT) return settle(h, operand(node, sum->index), home);
  if (node->op == OP_FOR) {
    h->homes[argument(region(node, 0), 1 + sum->index)->id] = home;
    settle(h, operand(region(node, 0)->last, sum->index), home);
  }
  const Value *earlier = operand(node, node->op == OP_FOR ? 3 + sum->index : ACC);
  bool continues = h->uses[earlier->id] == 1 && needs_home(h, earlier, node->parent);
  return continues ? settle(h, earlier, home) : node;
}

static void find_homes(const Homes *h, const Region *within, int value_count) {
  for (Node *node = within->last; node; node = node->previous) {
    for (int i = 0; i < node->results.count; i++) {
      const Value *sum = result(node, i);
      if (sum->id >= value_count || !needs_home(h, sum, within)) continue;
      Builder b = builder_before(h->kernel, node);
      b.reason = "the tensor cores keep this sum in tensor memory";
      Value *home = build_allocate(&b, held_type(h->kernel, sum->type, HELD_SUM));
      b.before = settle(h, sum, home);
      move_node(&b, home->node);
    }
    for (int i = 0; i < node->regions.count; i++) find_homes(h, region(node, i), value_count);
  }
}

// Moving in.

static void load_from_home(const Homes *h, Builder b, Value *sum) {
  replace_value(sum, build_unary(&b, OP_TENSOR_LOAD, sum->type, h->homes[sum->id]));
}

static void bring_home(const Homes *h, Builder *b, Value *sum, Value *home) {
  if (h->homes[sum->id] != home || defining_region(sum) != b->region)
    build_node(b, OP_TENSOR_STORE, OPERANDS(home, sum));
}

// Scales take turns in two buffers, since the last trip's product may still be reading its own.
static Value *hold_scales(Builder *b, Value *scales, Value *commits) {
  Node *loop = b->region->owner;
  Builder outside = loop && loop->op == OP_FOR ? builder_before(b->kernel, loop) : *b;
  Type two = *held_type(b->kernel, scales->type, HELD_SCALES);
  two.shape = (Shape){3, {2, two.shape.extent[0], two.shape.extent[1]}};
  Value *slot = build_slot(b, build_allocate(&outside, intern_type(b->kernel, two)),
                           build_with(b, OP_AND, commits, 1));
  build_node(b, OP_TENSOR_STORE, OPERANDS(slot, scales));
  return slot;
}

static Node *start_product(const Homes *h, Node *product, Value *commits) {
  Builder b = builder_before(h->kernel, product);
  Value *a = operand(product, A), *use_acc = operand(product, USE_ACC), *scales[2] = {NULL, NULL};
  Value *home = h->homes[result(product, 0)->id];
  int64_t adds;
  if (!use_acc || !constant_integer(use_acc, &adds) || adds)
    bring_home(h, &b, operand(product, ACC), home);
  if (is_tile(a)) {
    a = build_allocate(&b, held_type(h->kernel, a->type, HELD_FACTOR));
    build_node(&b, OP_TENSOR_STORE, OPERANDS(a, operand(product, A)));
  }
  for (int side = A; SCALES + side < product->operands.count; side++)
    scales[side] = hold_scales(&b, operand(product, SCALES + side), commits);
  Node *started =
      build_node(&b, OP_TENSOR_MMA,
                 OPERANDS(a, operand(product, B), home, use_acc, NULL, scales[A], scales[B]));
  started->attributes.flags = product->attributes.flags & FLAG_PLANNED;
  load_from_home(h, b, result(product, 0)); // only its chain uses it, so this is dropped
  remove_node(product);
  return started;
}

// The product that adds to this sum, if nothing else uses it.
static Node *only_product(const Homes *h, const Value *sum) {
  for (Node *node = sum->region->first; h->uses[sum->id] == 1 && node; node = node->next)
    if (node->op == OP_GROUP_MMA && operand(node, ACC) == sum && !operand(node, USE_ACC) &&
        h->homes[result(node, 0)->id] == h->homes[sum->id])
      return node;
  return NULL;
}

// The first trip ignores what the home holds, so zeros are stored only if there is none.
static void start_from_zero(Node *loop, Node *product, Builder *after, Value *zeros, Value *home) {
  Builder b = builder_before(after->kernel, loop);
  const Type *truth = scalar_type(b.kernel, SCALAR_I1);
  Value *has_begun = add_loop_state(b.kernel, loop, build_bits(&b, truth, 0));
  product->operands.items[USE_ACC] = has_begun;
  Node *branch =
      build_node(after, OP_IF, OPERANDS(set_next_state(has_begun, build_bits(&b, truth, 1))));
  for (int arm = 0; arm < 2; arm++) {
    b = builder_in(after, add_region(b.kernel, branch));
    if (arm) build_node(&b, OP_TENSOR_STORE, OPERANDS(home, zeros));
    build_node(&b, OP_YIELD, 0, NULL);
  }
}

// Leaves the loop's slots for sums unused.
static void keep_sums_at_home(const Homes *h, Node *loop) {
  Region *body = region(loop, 0);
  for (int slot = 0, count = loop->results.count; slot < count; slot++) {
    Value *sum = argument(body, 1 + slot), *initial = operand(loop, 3 + slot);
    Value *home = h->homes[sum->id];
    if (!home) continue;
    Builder before = builder_before(h->kernel, loop), after = builder_after(h->kernel, loop);
    bool is_zero = made_by(initial, OP_CONST) && !initial->node->attributes.number;
    Node *product = is_zero ? only_product(h, sum) : NULL;
    if (product) start_from_zero(loop, product, &after, initial, home);
    else bring_home(h, &before, initial, home);
    load_from_home(h, builder_before(h->kernel, body->first), sum);
    load_from_home(h, after, result(loop, slot));
    body->last->operands.items[slot] = initial;
  }
}

// Commits and waits.

// How far a walk through a region has come.
typedef struct {
  Value *commits;        // so far
  LIST(Node *) products; // since the last of them
} Progress;

static bool has_work(const Node *node) {
  for (int i = 0; i < node->regions.count; i++)
    for (const Node *inner = region(node, i)->first; inner; inner = inner->next)
      if (has_work(inner)) return true;
  return node->op == OP_GROUP_MMA || node->op == OP_GROUP_WAIT;
}

// A pipeline's own ring keeps its warps fewer trips apart than there are mbarriers for commits.
static bool is_paced(const Region *body) {
  for (const Node *node = body->first; node; node = node->next)
    if (node->attributes.flags & FLAG_PLANNED &&
        (node->op == OP_MBARRIER_ARRIVE || node->op == OP_BARRIER))
      return true;
  return false;
}

static Value *mbarrier_for(const Homes *h, Builder *b, Value *commit) {
  Value *last = build_i32(b, h->ring->type->shape.extent[0] - 1);
  return build_slot(b, h->ring, build_binary(b, OP_AND, commit, last));
}

// Commits the products that must end, and waits for them. If none must, it commits all and waits
// for the commit before. A fresh mbarrier counts as having ended a phase, so commit -1 needs no
// care.
static void await_products(const Homes *h, Node *before, Progress *p, int64_t may_stay) {
  int ring_bits = log2_floor((uint64_t)h->ring->type->shape.extent[0]), count = p->products.count;
  bool lags = count && count <= may_stay;
  unsigned flags =
      lags && before->op == OP_GROUP_WAIT && is_paced(before->parent) ? FLAG_PLANNED : 0;
  if (count) {
    p->products.count = count > may_stay ? (int)may_stay : 0;
    Node **staying = p->products.items + count - p->products.count;
    Builder b = builder_after(h->kernel, staying[-1]);
    for (int i = 0; i < p->products.count; i++) p->products.items[i] = staying[i];
    build_node(&b, OP_TENSOR_COMMIT, OPERANDS(mbarrier_for(h, &b, p->commits), NULL))
        ->attributes.flags = flags;
    p->commits = build_with(&b, OP_ADD, p->commits, 1);
  }
  Builder b = builder_before(h->kernel, before);
  Value *awaited = build_with(&b, OP_SUB, p->commits, 1 + lags);
  Value *phase = build_with(&b, OP_SHR, awaited, ring_bits);
  // Products that stay get their commit later, but it stands right after them: before this wait.
  bool is_last = !lags && !p->products.count;
  build_node(&b, OP_MBARRIER_WAIT, OPERANDS(mbarrier_for(h, &b, awaited), NULL, phase))
      ->attributes.flags = is_last ? FLAG_COMPLETE : flags;
}

static void end_wait(const Homes *h, Node *wait, Progress *p) {
  await_products(h, wait, p, wait->attributes.number);
  for (int i = 0; i < wait->results.count; i++) {
    Value *sum = result(wait, i);
    if (h->homes[sum->id]) load_from_home(h, builder_before(h->kernel, wait), sum);
    else replace_value(sum, current(operand(wait, i)));
  }
  remove_node(wait);
}

static Carrier rewrite_region;

static Value *rewrite_control_flow(Homes *h, Node *node, Value *commits) {
  if (node->op == OP_FOR) keep_sums_at_home(h, node);
  return carry_through(h->kernel, node, commits, rewrite_region, h);
}

static void rewrite_role(Homes *h, Region *role);

static Value *rewrite_region(void *homes, Region *within, Value *commits) {
  Homes *h = homes;
  Progress p = {.commits = commits};
  EACH_NODE (node, within) {
    bool is_nested = node->regions.count && has_work(node);
    if (p.products.count && (is_nested || node->op == OP_YIELD))
      await_products(h, node, &p, INT64_MAX);
    if (node->op == OP_GROUP_MMA) {
      PUSH(h->kernel->ctx, p.products, start_product(h, node, p.commits));
    } else if (node->op == OP_GROUP_WAIT) {
      end_wait(h, node, &p);
    } else if (is_nested && node->op == OP_ROLES) {
      for (int i = 0; i < node->regions.count; i++)
        rewrite_role(&(Homes){h->kernel, h->uses, h->homes, NULL}, region(node, i));
    } else if (is_nested) {
      p.commits = rewrite_control_flow(h, node, p.commits);
    }
  }
  return p.commits;
}

static void rewrite_role(Homes *h, Region *role) {
  int ring_size = 0;
  for (const Node *node = role->first; node; node = next_nested(node, role)) {
    const Region *owner = node->parent;
    while (owner != role && owner->owner->op != OP_ROLES) owner = owner->owner->parent;
    if (node->op == OP_GROUP_WAIT && owner == role)
      ring_size = max_int(ring_size, node->attributes.number ? MAX_RING_DEPTH : 2);
  }
  Builder b = builder_before(h->kernel, role->first);
  b.reason = "the tensor cores signal the end of products here";
  if (ring_size) h->ring = build_barriers(&b, ring_size, 1);
  rewrite_region(h, role, build_i32(&b, 0));
}

// Does the node use the loaded tile, or write where it came from?
static bool needs_load(const Node *node, const Node *load) {
  for (int i = 0; i < node->operands.count; i++)
    if (operand(node, i) == result(load, 0) ||
        (operand(node, i) == operand(load, 0) && has_trait(node, WRITES_BUFFER)))
      return true;
  for (int i = 0; i < node->regions.count; i++)
    for (const Node *inner = region(node, i)->first; inner; inner = inner->next)
      if (needs_load(inner, load)) return true;
  return false;
}

// A sum takes no registers until it is needed.
static void delay_loads(Kernel *kernel, const Region *within) {
  for (Node *node = within->last, *previous; node; node = previous) {
    previous = node->previous;
    for (int i = 0; i < node->regions.count; i++) delay_loads(kernel, region(node, i));
    if (node->op != OP_TENSOR_LOAD) continue;
    Builder b = builder_after(kernel, node);
    while (b.before->next && !needs_load(b.before, node)) b.before = b.before->next;
    move_node(&b, node);
  }
}

void use_tensor_memory(Kernel *kernel) {
  if (!chip_has(kernel->chip, FEATURE_TENSOR_MEMORY)) return;
  Homes h = {.kernel = kernel,
             .uses = count_uses(kernel),
             .homes = NEW_ARRAY(kernel->ctx, Value *, kernel->value_count)};
  find_homes(&h, kernel->body, kernel->value_count);
  rewrite_role(&h, kernel->body);
  apply_replacements(kernel->body);
  drop_dead_code(kernel);
  delay_loads(kernel, kernel->body);
}
