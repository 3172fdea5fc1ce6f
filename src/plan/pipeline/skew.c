// skew.c: moves a trip's last product into the next trip, behind that trip's first one.
//
//   S = Q K;  P, A = softmax(S, O);  O = A + P V        S = Q K;  O = A + P V, of the trip before
//                                                       P = softmax(S);  wait for O;  A = scaled O
//
// The matrix units then work on one trip while the threads work on the next. The first trip skips
// the product, and the last one's follows the loop. Two warpgroups also take turns to issue long
// products, so that one's softmax falls beside the other's products.
#include "plan/pipeline/skew.h"
#include "base/bits.h"
#include "plan/pipeline/lag.h"
#include "plan/pipeline/pressure.h"
#include "plan/pipeline/streams.h"

enum { SUMS = 2, GROUP_ROWS = 64, TWO_GROUPS = 8 };
enum { SHORT_PRODUCT_BYTES = 24 << 10 }; // of the right operand, as one warpgroup reads it

typedef LIST(Node *) Nodes;

typedef struct {
  Kernel *kernel;
  Node *loop;
  Node *first_wait, *product, *wait;
  Node *store;    // that makes the product's right operand in each trip, if one does
  Value *state;   // the sums that the product ends in
  Nodes releases; // of the slots that it reads
  Nodes late;     // what must follow the wait for the trip before
  bool has_turns;
} Skew;

static bool is_release(const Node *node) {
  return node->op == OP_MBARRIER_ARRIVE && (node->attributes.flags & FLAG_PLANNED);
}

// The store of a whole buffer that the trip makes for this product alone.
static Node *sole_store(const Skew *s, const Value *buffer, const int *uses) {
  if (!made_by(buffer, OP_ALLOCATE) || uses[buffer->id] != 2) return NULL;
  Node *store = buffer->node->next;
  bool is_whole = store->op == OP_BUFFER_STORE && operand(store, 0) == buffer;
  return is_whole && store->parent == region(s->loop, 0) ? store : NULL;
}

static bool find_last_product(Skew *s, const int *uses) {
  const Region *body = region(s->loop, 0);
  for (Node *node = body->first; node; node = next_nested(node, body)) {
    if (node->op == OP_PRINT || node->op == OP_ASSERT) return false;
    if (node->op != OP_GROUP_WAIT) continue;
    if (node->parent != body || node->operands.count != 1) return false;
    if (!s->first_wait) s->first_wait = node;
    s->wait = node;
  }
  if (s->wait == s->first_wait || !made_by(operand(s->wait, 0), OP_GROUP_MMA)) return false;
  if (s->first_wait->attributes.number) return false; // a later product runs beside its users
  s->product = operand(s->wait, 0)->node;
  for (int slot = 0; slot < s->loop->results.count; slot++)
    if (operand(body->last, slot) == result(s->wait, 0)) s->state = argument(body, 1 + slot);
  if (!s->state || uses[result(s->wait, 0)->id] != 1 || operand(s->product, 3) ||
      made_by(operand(s->product, SUMS), OP_GROUP_MMA))
    return false;
  s->store = sole_store(s, operand(s->product, 1), uses);
  for (int side = 0; side < (s->store ? 1 : 2); side++) {
    Value *matrix = operand(s->product, side);
    if (is_buffer(matrix) && is_inside(defining_region(viewed_buffer(matrix)), s->loop))
      return false;
  }
  for (const Node *node = s->product; node != s->wait; node = node->next)
    if (node->op == OP_GROUP_WAIT) return false;
  for (Node *node = s->wait; node; node = node->next)
    if (is_release(node)) PUSH(s->kernel->ctx, s->releases, node);
  return true;
}

static bool reads_marked(const Node *node, const bool *is_marked) {
  for (int i = 0; i < node->operands.count; i++)
    if (operand(node, i) && is_marked[operand(node, i)->id]) return true;
  for (int i = 0; i < node->regions.count; i++)
    for (const Node *inner = region(node, i)->first; inner; inner = inner->next)
      if (reads_marked(inner, is_marked)) return true;
  return false;
}

// The sums are not there before the wait, and the left operand's registers are not free.
static bool find_late_nodes(Skew *s, const int *uses) {
  const Region *body = region(s->loop, 0);
  bool *is_late = NEW_ARRAY(s->kernel->ctx, bool, s->kernel->value_count);
  is_late[s->state->id] = true;
  const Value *left = operand(s->product, 0);
  const Node *narrowing = made_by(left, OP_CAST) && uses[left->id] == 1 ? left->node : NULL;
  for (Node *node = body->first; node != body->last; node = node->next) {
    if (node == s->product || (node != narrowing && !reads_marked(node, is_late))) continue;
    if (!has_trait(node, ELEMENTWISE | REARRANGES) || has_effects(node)) return false;
    PUSH(s->kernel->ctx, s->late, node);
    for (int i = 0; i < node->results.count; i++) is_late[result(node, i)->id] = true;
  }
  return true;
}

// Issues the product of the trip before, if there was one, and makes `wait` give the sums. Returns
// the branch that does so.
static Node *finish_product(const Skew *s, Node *issue_before, Node *wait, Copies *copies,
                            Value *sums, Value *when) {
  Kernel *kernel = s->kernel;
  Builder b = builder_before(kernel, issue_before);
  Value *addend = hand_on(kernel, sums, wait);
  Node *branch = build_node(&b, OP_IF, OPERANDS(when));
  Builder arm = builder_in(&b, add_region(kernel, branch));
  Node *product = clone_node(&arm, s->product, copies);
  product->operands.items[SUMS] = addend;
  build_node(&arm, OP_YIELD, OPERANDS(result(product, 0)));
  arm = builder_in(&b, add_region(kernel, branch));
  build_node(&arm, OP_YIELD, OPERANDS(addend));
  PUSH(kernel->ctx, wait->operands, add_result(kernel, branch, addend->type));
  if (is_tile(operand(product, 0))) { // its registers must stay as they are until then
    PUSH(kernel->ctx, wait->operands, operand(product, 0));
    add_result(kernel, wait, operand(product, 0)->type);
  }
  b = builder_after(kernel, wait);
  for (int i = 0; i < s->releases.count; i++)
    clone_node(&b, s->releases.items[i], copies)->operands.items[1] = when;
  return branch;
}

static void build_turn(Builder b, TurnPart part) {
  b.reason = "the warpgroups take turns on the matrix units";
  build_node(&b, OP_TURN, 0, NULL)->attributes.mode = (int)part;
}

static Node *first_product(const Skew *s) {
  Node *first = region(s->loop, 0)->first;
  while (first->op != OP_GROUP_MMA) first = first->next;
  return first;
}

// A warpgroup that holds the turn must never wait for the other, so nothing in it may need a
// barrier.
static bool can_take_turns(const Skew *s) {
  if (s->store || find_streams(s->kernel, region(s->loop, 0), BY_THREADS).count) return false;
  for (const Node *node = first_product(s); node != s->first_wait; node = node->next) {
    bool is_plain = node->op == OP_GROUP_MMA || node->op == OP_MBARRIER_WAIT ||
                    !node->operands.count || has_trait(node, ELEMENTWISE | REARRANGES | VIEW);
    if (!is_plain) return false;
    for (int i = 0; i < node->operands.count; i++)
      if (is_buffer(operand(node, i)) &&
          is_inside(defining_region(viewed_buffer(operand(node, i))), s->loop))
        return false;
  }
  return true;
}

// Each arm waits for the trip's first product itself, since only one has a later group to leave.
static void wait_in_arms(const Skew *s, Node *branch) {
  Kernel *kernel = s->kernel;
  for (int r = 0; r < 2; r++) {
    Node *yield = region(branch, r)->last;
    Builder b = builder_before(kernel, yield);
    if (s->has_turns) build_turn(b, TURN_PASS);
    Node *wait = clone_node(&b, s->first_wait, &(Copies){0});
    wait->attributes.number = r == 0;
    PUSH(kernel->ctx, yield->operands, result(wait, 0));
  }
  hand_on(kernel, result(s->first_wait, 0), branch);
  remove_node(s->first_wait);
}

// A short product is over by the time that the threads know how to scale its sums.
static bool ends_early(const Skew *s) {
  int groups = s->kernel->options.warps / GROUP_WARPS;
  int parts = divide_up(s->state->type->shape.extent[0], GROUP_ROWS * groups);
  const Type *right = operand(s->product, 1)->type;
  return parts * shape_elements(&right->shape) * element_bytes(right) <= SHORT_PRODUCT_BYTES;
}

// Moves what neither the wait nor the scaling needs to the trip's end. The assembler can then mix
// the exponentials with their sums and their narrowing.
static void sink_work(const Skew *s, const Node *after) {
  Region *body = region(s->loop, 0);
  bool *is_needed = NEW_ARRAY(s->kernel->ctx, bool, s->kernel->value_count);
  for (int i = 0; i < s->late.count; i++)
    is_needed[result(s->late.items[i], 0)->id] = s->late.items[i]->op != OP_CAST;
  Builder end = builder_before(s->kernel, body->last);
  for (Node *node = body->last->previous, *previous; node != after; node = previous) {
    previous = node->previous;
    bool stays = needs_real_operands(node);
    for (int i = 0; i < node->results.count; i++) stays |= is_needed[result(node, i)->id];
    if (!stays) {
      move_node(&end, node);
      end.before = node;
    }
    for (const Node *user = node; stays && user != node->next; user = next_nested(user, body))
      for (int i = 0; i < user->operands.count; i++)
        if (operand(user, i)) is_needed[operand(user, i)->id] = true;
  }
}

// An arrival stalls its warp, so those between the two waits join the ones after the second.
static void gather_releases(Kernel *kernel, Node *first, Node *second) {
  Builder b = builder_after(kernel, second);
  for (Node *node = first, *next; node != second; node = next) {
    next = node->next;
    if (is_release(node)) move_node(&b, node);
  }
}

// The wait for the trip before stands where the product stood. The wait for the product's slot, a
// loop, precedes it, and keeps the assembler from sinking the softmax below it.
static void skew_loop(Skew *s) {
  Kernel *kernel = s->kernel;
  Region *body = region(s->loop, 0);
  int slot = s->state->index - 1;
  Lag lag = {.kernel = kernel,
             .loop = s->loop,
             .next_trip = builder_before(kernel, s->first_wait),
             .beyond = builder_after(kernel, s->loop)};
  Builder before = builder_before(kernel, s->loop), end = builder_before(kernel, s->wait);
  const Type *flag = scalar_type(kernel, SCALAR_I1);
  Value *has_begun = add_loop_state(kernel, s->loop, build_bits(&before, flag, 0));
  Value *has_run = set_next_state(has_begun, build_bits(&before, flag, 1));
  for (int side = 0; side < 2; side++) carry_over(&lag, operand(s->product, side));
  for (int i = 0; i < s->releases.count; i++) carry_over(&lag, operand(s->releases.items[i], 0));
  body->last->operands.items[slot] = operand(s->product, SUMS);
  Node *arrival = s->product;
  while (arrival->previous->op == OP_MBARRIER_WAIT || arrival->previous->op == OP_PROXY_FENCE)
    arrival = arrival->previous;
  for (Node *next; arrival != s->product; arrival = next) {
    next = arrival->next;
    move_node(&end, arrival);
  }
  Node *each_trip = build_node(&end, OP_GROUP_WAIT, 0, NULL);
  Node *at_end = build_node(&lag.beyond, OP_GROUP_WAIT, 0, NULL);
  Node *branch = finish_product(s, s->first_wait, each_trip, &lag.inside, s->state, has_begun);
  wait_in_arms(s, branch);
  finish_product(s, at_end, at_end, &lag.after, result(s->loop, slot), has_run);
  end = builder_before(kernel, body->last);
  if (s->store) move_node(&end, s->store); // the trip before has read the buffer by now
  for (int i = 0; i < s->late.count; i++) move_node(&end, s->late.items[i]);
  for (int i = 0; i < s->releases.count; i++) remove_node(s->releases.items[i]);
  remove_node(s->product);
  remove_node(s->wait);
  if (!ends_early(s)) return;
  sink_work(s, branch);
  gather_releases(kernel, branch, each_trip);
}

void skew_products(Kernel *kernel, Region *consumer, const Occupancy *occupancy) {
  const int *uses = count_uses(kernel);
  LIST(Skew) skews = {0};
  for (Node *node = consumer->first; node; node = next_nested(node, consumer)) {
    Skew s = {.kernel = kernel, .loop = node};
    if (node->op != OP_FOR || !is_innermost(node) || !find_last_product(&s, uses) ||
        !find_late_nodes(&s, uses))
      continue;
    const Value *left = operand(s.product, 0);
    if ((is_tile(left) ? tile_registers(left->type) : 0) <= occupancy->spare_registers)
      PUSH(kernel->ctx, skews, s);
  }
  bool has_turns = false;
  EACH_ITEM (s, skews) {
    s->has_turns = occupancy->blocks == 1 && consumer->warps == TWO_GROUPS && !ends_early(s) &&
                   can_take_turns(s);
    skew_loop(s);
    if (s->has_turns) build_turn(builder_before(kernel, first_product(s)), TURN_TAKE);
    has_turns |= s->has_turns;
    add_remark(kernel, s->product->at,
               s->has_turns ? "runs beside the next trip's work, and the warpgroups take turns"
                            : "runs beside the next trip's work");
  }
  if (!has_turns) return;
  build_turn(builder_before(kernel, consumer->first), TURNS_OPEN);
  build_turn(builder_before(kernel, consumer->last), TURNS_CLOSE);
}
