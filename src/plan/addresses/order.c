// order.c: keeps a program's accesses to one array in order where different warps make them.
//
// Kernels update arrays in place, and count on the barriers that reductions and changes of layout
// happen to need. Other layouts need other barriers, so the order is asked for outright: between
// two accesses through one argument, one of them a write, there is a barrier unless each warp has
// the same part of the tile in both. It goes as late as it can without entering a loop or branch.
#include "analysis/alias.h"
#include "plan/steps.h"

typedef struct {
  Op op;
  Atomic update;       // of an atomic that may trade places with others of its kind
  const Value *origin; // NULL may be any
  const Type *pointers;
  bool is_shifted;
  const Region *home;       // the innermost region around it that the walk has not left
  const Region *ordered_in; // further in, where a barrier has come since; or NULL
} Earlier;

typedef struct {
  Kernel *kernel;
  const int *uses;
  LIST(Earlier) accesses; // that no barrier follows on some path; without repeats
} Order;

// Does the layout fail to name one warp for each element?
static bool has_other_warps(const Earlier *access) {
  const Layout *layout = access->pointers->layout;
  return access->is_shifted ||
         (access->op == OP_LOAD && (!layout || repeating_bits(layout, LEVEL_WARP)));
}

static bool may_collide(const Earlier *a, const Earlier *b) {
  if ((a->op == OP_LOAD && b->op == OP_LOAD) || (a->update && a->update == b->update)) return false;
  if (a->origin && b->origin && a->origin != b->origin) return false;
  return a->pointers->layout != b->pointers->layout || has_other_warps(a) || has_other_warps(b);
}

static void remember(Order *order, Earlier access) {
  for (int i = 0; i < order->accesses.count; i++) {
    Earlier *it = &order->accesses.items[i];
    if (it->op != access.op || it->update != access.update || it->origin != access.origin ||
        it->pointers != access.pointers || it->is_shifted != access.is_shifted ||
        it->home != access.home)
      continue;
    if (!access.ordered_in) it->ordered_in = NULL;
    return;
  }
  PUSH(order->kernel->ctx, order->accesses, access);
}

static void note_barrier(Order *order, const Region *where) {
  int kept = 0;
  for (int i = 0; i < order->accesses.count; i++) {
    Earlier it = order->accesses.items[i];
    if (it.home == where) continue;
    if (encloses(it.home, where) && !(it.ordered_in && encloses(it.ordered_in, where)))
      it.ordered_in = where;
    order->accesses.items[kept++] = it;
  }
  order->accesses.count = kept;
}

static const Earlier *find_collision(const Order *order, const Earlier *access) {
  for (int i = order->accesses.count - 1; i >= 0; i--) {
    const Earlier *it = &order->accesses.items[i];
    bool is_ordered = it->ordered_in && encloses(it->ordered_in, access->home);
    if (!is_ordered && encloses(it->home, access->home) && may_collide(it, access)) return it;
  }
  return NULL;
}

static Atomic commuting_update(const Order *order, const Node *node) {
  if (node->op != OP_ATOMIC || order->uses[result(node, 0)->id]) return ATOMIC_NONE;
  Atomic update = (Atomic)node->attributes.mode;
  return update == ATOMIC_EXCHANGE || update == ATOMIC_COMPARE_EXCHANGE ? ATOMIC_NONE : update;
}

static void note_access(Order *order, Node *node) {
  Value *pointers = operand(node, 0);
  Earlier access = {node->op,
                    commuting_update(order, node),
                    pointer_origin(pointers),
                    pointers->type,
                    node->attributes.flags & FLAG_SHIFTED,
                    node->parent,
                    NULL};
  for (const Earlier *earlier; (earlier = find_collision(order, &access));) {
    Builder b = builder_before(order->kernel, ancestor_in(earlier->home, node));
    b.reason = "other warps have touched this array, and may not have finished";
    note_barrier(order, build_node(&b, OP_BARRIER, 0, NULL)->parent);
  }
  remember(order, access);
}

static void move_home(Order *order, const Region *from, const Region *to) {
  int count = order->accesses.count;
  order->accesses.count = 0;
  for (int i = 0; i < count; i++) {
    Earlier it = order->accesses.items[i];
    if (it.home == from) it.home = to;
    if (it.ordered_in == from) it.ordered_in = NULL;
    remember(order, it);
  }
}

static bool has_barrier_of_its_own(const Node *node) {
  if (node->op != OP_REDUCE && node->op != OP_SCAN) return node->op == OP_BARRIER;
  const Layout *layout = operand(node, 0)->type->layout;
  const Bases *warps = &layout->level[LEVEL_WARP];
  for (int i = 0; i < warps->count; i++)
    if (warps->basis[i] & dim_mask(&layout->dims, node->attributes.axis)) return true;
  return false;
}

// A loop's second trip meets what its first one left; the loops inside have met their own by then.
static void visit(Order *order, Region *body, bool is_second_trip) {
  EACH_NODE (node, body) {
    bool accesses = node->op == OP_LOAD || node->op == OP_STORE || node->op == OP_ATOMIC;
    // Warps that poll may go round their loop a different number of times. The ends of a shifted
    // row follow its middle, which stands for them.
    if (accesses && !(node->attributes.flags & (FLAG_VOLATILE | FLAG_PLANNED)))
      note_access(order, node);
    if (has_barrier_of_its_own(node)) note_barrier(order, body);
    if (node->op != OP_IF && node->op != OP_FOR && node->op != OP_WHILE) continue;
    int count = node->regions.count;
    int steps = node->op == OP_IF || is_second_trip ? count : 2 * count;
    for (int i = 0; i < steps + (node->op == OP_WHILE); i++) {
      if (node->op == OP_WHILE && i)
        move_home(order, region(node, (i - 1) % count), region(node, i % count));
      visit(order, region(node, i % count), is_second_trip || i >= count);
    }
    for (int i = 0; i < count; i++) move_home(order, region(node, i), body);
  }
}

void order_global_accesses(Kernel *kernel) {
  if (kernel->options.warps > 1)
    visit(&(Order){.kernel = kernel, .uses = count_uses(kernel)}, kernel->body, false);
}
