// odd_loads.c: a long row that may start at any element is loaded in wide pieces all the same.
//
// A thread's run of elements straddles two aligned pieces, and is shifted out of them: see
// lower/straddle.c. The shifts pay where a kernel waits for memory, and not where it waits for its
// arithmetic or for barriers.
#include "analysis/access.h"
#include "analysis/alias.h"
#include "base/bits.h"
#include "plan/addresses/odd_rows.h"
#include "plan/layouts/costs.h"
#include "plan/steps.h"

enum { WORD_BYTES = 4, SHORTEST_RUN = 4, LONG_ROW = 1024 };
enum { FEWEST_EACH = 16, MOST_WORK_PER_BYTE = 4 };

// A thread also reads its neighbours' elements, so nothing may write them meanwhile.
static Footprint writes_of(const Kernel *kernel) {
  Footprint footprint = kernel_footprint(kernel);
  footprint.synchronizes = false;
  return footprint;
}

static bool is_narrow_row(const Node *node) {
  if (node->op != OP_LOAD || accessed_bytes(node) >= WORD_BYTES) return false;
  const Shape *shape = &operand(node, 0)->type->shape;
  return row_axis(shape) >= 0 && shape_elements(shape) >= LONG_ROW;
}

// The second piece must come from the nearest cache.
static bool may_straddle(const Rows *row, const Footprint *writes) {
  const Node *load = row->access;
  return is_narrow_row(load) && !load->attributes.flags &&
         load->attributes.access.cache <= CACHE_CA && result(load, 0)->type->element != SCALAR_I1 &&
         accessed_bytes(load) << widest_access(row->b.kernel, load, row->facts) < WORD_BYTES &&
         !may_overwrite(writes, operand(load, 0));
}

// Before layouts are chosen.

// Tiles of one size tend to share a layout, so all their loads straddle or none does.
typedef struct {
  bool is_refused, is_stored;
  int64_t bytes, work; // for each element
  LIST(Node *) loads;
} Size;

// Outside a loop, loads of two bytes keep the memory busy as they are.
static bool could_gain(Rows *row, const Footprint *writes) {
  const Kernel *kernel = row->b.kernel;
  int size = accessed_bytes(row->access), threads = kernel->options.warps * kernel->chip->warp_size;
  if (!may_straddle(row, writes) || row->length < FEWEST_EACH * threads ||
      (size > 1 && !loop_depth(row->access->parent)))
    return false;
  return are_consecutive(row, false) && row_counts(row, result(row->access, 0)->type);
}

static void weigh_access(Kernel *kernel, Node *access, const Facts *facts, const Footprint *writes,
                         Size *size) {
  Rows row = rows_of(kernel, access, facts);
  if (could_gain(&row, writes)) PUSH(kernel->ctx, size->loads, access);
  else if (access->op != OP_STORE || !is_worth_shifting(&row))
    size->is_refused |= !widest_access(kernel, access, facts);
  size->is_stored |= access->op == OP_STORE;
  size->bytes += accessed_bytes(access);
}

// `is_data` says, by value, what follows from a load. Other tiles are mostly never computed.
static void weigh_work(const Node *node, bool *is_data, Size *size) {
  bool takes_data = false;
  for (int i = 0; i < node->operands.count; i++)
    takes_data |= is_tile(operand(node, i)) && is_data[operand(node, i)->id];
  for (int i = 0; i < node->results.count; i++) is_data[result(node, i)->id] = takes_data;
  size->work += takes_data && has_trait(node, ELEMENTWISE);
  if (node->op != OP_REDUCE && node->op != OP_SCAN) return;
  EACH_NODE (step, region(node, 0)) size->work += has_trait(step, ELEMENTWISE);
  size->is_refused |= loop_depth(node->parent) > 0;
}

// A block that only reads one tile loses at the row's ends what it gains in between.
static bool pays(const Size *size) {
  return size->loads.count && !size->is_refused && size->work <= MOST_WORK_PER_BYTE * size->bytes &&
         (size->is_stored || loop_depth(size->loads.items[0]->parent));
}

static void mark_loads(Kernel *kernel, const Size *size, const Facts *facts, Premises *premises,
                       bool *is_split) {
  EACH_ITEM (load, size->loads) {
    Rows row = rows_of(kernel, *load, facts);
    if (assume_consecutive(&row, premises, is_split)) (*load)->attributes.flags = FLAG_STRADDLES;
  }
}

void favour_straddling_loads(Kernel *kernel) {
  LIST(Node *) nodes = {0};
  bool has_narrow_rows = false;
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    if (node->op == OP_DOT || node->op == OP_ALLOCATE) return;
    if (node->operands.count && is_tile(operand(node, 0))) PUSH(kernel->ctx, nodes, node);
    has_narrow_rows |= is_narrow_row(node);
  }
  if (!has_narrow_rows || kernel->record.cluster_blocks > 1) return;

  const Facts *facts = find_facts(kernel);
  Footprint writes = writes_of(kernel);
  Size sizes[MAX_INDEX_BITS + 1] = {0};
  bool *is_data = NEW_ARRAY(kernel->ctx, bool, kernel->value_count);
  bool *is_split = NEW_ARRAY(kernel->ctx, bool, kernel->value_count);
  EACH_ITEM (node, nodes) {
    Dims dims = dims_of(&operand(*node, 0)->type->shape);
    Size *size = &sizes[index_bits(&dims)];
    if (is_tile_access(*node)) weigh_access(kernel, *node, facts, &writes, size);
    else weigh_work(*node, is_data, size);
    if ((*node)->op == OP_LOAD) is_data[result(*node, 0)->id] = true;
  }
  Premises premises = {.kernel = kernel};
  for (const Size *size = sizes; size < sizes + COUNT_OF(sizes); size++)
    if (pays(size)) mark_loads(kernel, size, facts, &premises, is_split);
}

// Afterwards. Whoever chose a layout with long runs, single elements would suit it badly.

static void straddle(Kernel *kernel, Node *load, const Facts *facts, const Footprint *writes) {
  Rows row = rows_of(kernel, load, facts);
  if (!may_straddle(&row, writes) || !are_consecutive(&row, true)) return;
  load->attributes.flags = FLAG_STRADDLES;
  measure_access(load, facts);
  Value *count = load->attributes.access.whole_vector >= SHORTEST_RUN
                     ? row_counts(&row, result(load, 0)->type)
                     : NULL;
  if (!count) {
    load->attributes.flags = 0;
    return;
  }
  PUSH(kernel->ctx, load->operands, count);
  add_remark(kernel, load->at, "loaded in wide pieces, which each thread shifts into place");
}

void straddle_odd_loads(Kernel *kernel) {
  LIST(Node *) loads = {0};
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    if (!is_narrow_row(node)) continue;
    node->attributes.flags &= ~(unsigned)FLAG_STRADDLES;
    PUSH(kernel->ctx, loads, node);
  }
  if (!loads.count || kernel->record.cluster_blocks > 1) return;
  const Facts *facts = find_facts(kernel);
  Footprint writes = writes_of(kernel);
  EACH_ITEM (load, loads) straddle(kernel, *load, facts, &writes);
}
