// early_loads.c: in a loop with a matrix product, loads into registers one trip ahead.
//
// That serves chips that cannot copy in the background, and the small loads that such copies do not
// take. The last trip reads its own tile again, so the loop needs no branch and no other mask.
#include "analysis/alias.h"
#include "base/bits.h"
#include "plan/pipeline/streams.h"
#include "plan/slice.h"
#include "plan/steps.h"

// The bytes that each thread may hold for the next trip. Beside a ring, registers are scarce.
enum { BYTES_BESIDE_RING = 32, BYTES_WITHOUT_RING = 256 };

static bool has_product(const Node *loop) {
  for (const Node *node = region(loop, 0)->first; node; node = node->next)
    if (node->op == OP_WARP_MMA || node->op == OP_GROUP_MMA || node->op == OP_SCALAR_DOT)
      return true;
  return false;
}

static Slice address_of(Context *ctx, const Node *loop, const Node *load) {
  Slice address = slice_of_body(ctx, loop);
  for (int i = 0; i < load->operands.count; i++) add_value_to_slice(&address, operand(load, i));
  return address;
}

static bool can_run_early(const Slice *address, const Footprint *footprint, const Node *load) {
  const Region *body = region(address->loop, 0);
  if (has_effects(load) || may_overwrite(footprint, operand(load, 0))) return false;
  for (int i = 0; i < body->arguments.count; i++)
    if (slice_has(address, argument(body, i)) && is_tile(argument(body, i))) return false;
  for (int i = 0; i < address->nodes.count; i++) {
    const Node *node = address->nodes.items[i];
    bool stays = has_effects(node) || has_trait(node, READS_BUFFER) || node->regions.count;
    if (stays || (node->op == OP_LOAD && may_overwrite(footprint, operand(node, 0)))) return false;
  }
  return true;
}

// The body's arguments in `state`, as far as the slice needs them.
static Copies slice_at(Builder *b, const Slice *slice, const Values *state) {
  const Region *body = region(slice->loop, 0);
  Copies copies = {0};
  for (int i = 0; i < state->count; i++)
    if (state->items[i]) set_copy(b->kernel, &copies, argument(body, i), state->items[i]);
  clone_slice(b, slice, body, &copies);
  return copies;
}

static Value *load_for(Builder *b, const Slice *address, const Node *load, const Values *state) {
  Copies copies = slice_at(b, address, state);
  return result(clone_node(b, load, &copies), 0);
}

static Value *load_first(Kernel *kernel, const Slice *address, Node *loop, const Node *load) {
  Values state = {0};
  PUSH(kernel->ctx, state, operand(loop, 0));
  for (int i = 0; i < loop->results.count; i++) PUSH(kernel->ctx, state, operand(loop, 3 + i));
  Builder b = builder_before(kernel, loop);
  Node *branch = build_node(&b, OP_IF, OPERANDS(build_first_trip(&b, loop)));
  Builder runs = builder_in(&b, add_region(kernel, branch)),
          empty = builder_in(&b, add_region(kernel, branch));
  Value *first = load_for(&runs, address, load, &state),
        *nothing = build_bits(&empty, first->type, 0);
  build_node(&runs, OP_YIELD, OPERANDS(first));
  build_node(&empty, OP_YIELD, OPERANDS(nothing));
  return add_result(kernel, branch, first->type);
}

static Value *load_next(Builder *b, const Slice *address, const Node *load) {
  const Node *loop = address->loop;
  const Region *body = region(loop, 0);
  Value *index = argument(body, 0), *goes_on = build_next_trip(b, loop, index);
  Copies now = slice_at(b, address, &(Values){0});
  Values state = {0};
  for (int i = 0; i < body->arguments.count; i++) {
    Value *own = argument(body, i), *next = NULL;
    if (slice_has(address, own))
      next = i ? copy_of(&now, operand(body->last, i - 1))
               : build_binary(b, OP_ADD, index, operand(loop, 2));
    PUSH(b->kernel->ctx, state, next ? build_select(b, goes_on, next, own) : NULL);
  }
  return load_for(b, address, load, &state);
}

// The tile's registers are free again behind its last reader.
static Node *after_last_reader(Node *load) {
  const Region *body = load->parent;
  Node *last = load;
  for (Node *node = load; node; node = next_nested(node, body))
    for (int i = 0; i < node->operands.count; i++)
      if (operand(node, i) == result(load, 0)) last = node;
  last = ancestor_in(body, last);
  return last->next ? last->next : body->last;
}

static void load_early(Kernel *kernel, const Slice *address, Node *loop, Node *load) {
  Value *state = add_loop_state(kernel, loop, load_first(kernel, address, loop, load));
  Builder b = builder_before(kernel, after_last_reader(load));
  b.at = load->at;
  set_next_state(state, load_next(&b, address, load));
  add_remark(kernel, load->at, "read one trip ahead, into registers");
  state->name = result(load, 0)->name;
  replace_value(result(load, 0), state);
  remove_node(load);
  apply_replacements(region(loop, 0));
}

// From the last load back, so that one which only gives another's address can be left alone. One
// that gives a copy's address is wanted early most of all.
static void load_early_in(Kernel *kernel, Node *loop) {
  Context *ctx = kernel->ctx;
  int room = chip_has(kernel->chip, FEATURE_ASYNC_COPY) ? BYTES_BESIDE_RING : BYTES_WITHOUT_RING;
  Footprint footprint = {0};
  add_to_footprint(ctx, &footprint, loop);
  Slice addresses = slice_of_body(ctx, loop);
  LIST(Node *) loads = {0};
  for (Node *node = region(loop, 0)->last; node; node = node->previous) {
    if (node->op == OP_LOAD && !slice_has(&addresses, node)) PUSH(ctx, loads, node);
    for (int i = 0; node->op == OP_LOAD && i < node->operands.count; i++)
      add_value_to_slice(&addresses, operand(node, i));
  }
  for (int i = 0; i < loads.count; i++) {
    const Type *type = result(loads.items[i], 0)->type;
    int bytes = (type->layout ? register_count(type->layout) : 1) * element_bytes(type);
    Slice address = address_of(ctx, loop, loads.items[i]);
    if (bytes > room || !can_run_early(&address, &footprint, loads.items[i])) continue;
    room -= bytes;
    load_early(kernel, &address, loop, loads.items[i]);
  }
}

void load_a_trip_early(Kernel *kernel) {
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body))
    if (reads_ahead(kernel, node) && has_product(node)) load_early_in(kernel, node);
}
