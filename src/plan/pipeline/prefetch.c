// prefetch.c: issues a loop's copies some trips ahead, into rings of buffers.
//
// A cursor runs ahead of the loop with its own copy of the state that addresses depend on. Each of
// its steps commits one group, empty once it has passed the end, so the count of pending groups
// tells what has landed; the copy engine, where no producer took it over, tells through an
// mbarrier. One barrier a trip both publishes the newest slot and frees the oldest.
#include "base/bits.h"
#include "plan/pipeline/occupancy.h"
#include "plan/pipeline/pressure.h"
#include "plan/pipeline/streams.h"
#include "plan/slice.h"
#include "plan/steps.h"

enum { CURSOR_LIVE, CURSOR_SLOT, CURSOR_INDEX, CURSOR_STATE };
// Small stages pass quickly, so it takes more of them to cover the latency of memory.
enum { LATENCY_BYTES = 32 << 10, MAX_DEPTH = 6, SMALL_STAGE_BYTES = 8 << 10 };
enum { LONG_PRODUCT_REGISTERS = 64 };

typedef struct {
  Kernel *kernel;
  Node *loop;
  Streams streams;
  Slice addresses;
  LIST(int) slots; // of the loop's state that the addresses need
  Values rings;
  Value *landed; // a barrier for each slot, if the copy engine fills any
  int depth;
  bool issues_first; // before it waits for this trip's slot, at the price of a barrier
  int64_t stage_bytes;
} Prefetch;

static Values issue_copies(const Prefetch *p, Builder *b, const Values *cursor) {
  Context *ctx = p->kernel->ctx;
  const Region *body = region(p->loop, 0);
  Value *index = cursor->items[CURSOR_INDEX], *slot = cursor->items[CURSOR_SLOT];
  Copies copies = {0};
  set_copy(p->kernel, &copies, argument(body, 0), index);
  for (int i = 0; i < p->slots.count; i++)
    set_copy(p->kernel, &copies, argument(body, 1 + p->slots.items[i]),
             cursor->items[CURSOR_STATE + i]);
  clone_slice(b, &p->addresses, body, &copies);
  Value *landed = p->landed ? build_slot(b, p->landed, slot) : NULL;
  if (landed)
    build_planned(b, OP_MBARRIER_EXPECT, engine_bytes(&p->streams), OPERANDS(landed, NULL));
  for (int i = 0; i < p->streams.count; i++) {
    const Stream *stream = &p->streams.items[i];
    set_copy(p->kernel, &copies, stream->buffer, build_ring_slot(b, p->rings.items[i], slot));
    Node *copy = clone_node(b, stream->copy, &copies);
    if (copy->op == OP_TMA_LOAD) copy->operands.items[2] = landed;
  }
  Values next = {0};
  PUSH(ctx, next, build_next_trip(b, p->loop, index));
  PUSH(ctx, next, build_next_slot(b, slot, p->depth));
  PUSH(ctx, next, build_binary(b, OP_ADD, index, operand(p->loop, 2)));
  for (int i = 0; i < p->slots.count; i++)
    PUSH(ctx, next, copy_of(&copies, operand(body->last, p->slots.items[i])));
  return next;
}

// Makes `loop` carry the cursor and step it at `b`. Returns the cursor after that loop.
static Values carry_cursor(const Prefetch *p, Node *loop, Builder *b, const Values *initial) {
  Values cursor = {0}, final = {0};
  for (int i = 0; i < initial->count; i++)
    PUSH(p->kernel->ctx, cursor, add_loop_state(p->kernel, loop, initial->items[i]));
  Node *branch = build_planned(b, OP_IF, 0, OPERANDS(cursor.items[CURSOR_LIVE]));
  Builder live = builder_in(b, add_region(p->kernel, branch));
  Builder done = builder_in(b, add_region(p->kernel, branch));
  Values next = issue_copies(p, &live, &cursor);
  build_node(&live, OP_YIELD, next.count, next.items);
  build_node(&done, OP_YIELD, cursor.count, cursor.items);
  if (has_copy(&p->streams, OP_COPY_ASYNC)) build_planned(b, OP_COPY_COMMIT, 0, 0, NULL);
  for (int i = 0; i < cursor.count; i++)
    PUSH(p->kernel->ctx, final,
         set_next_state(cursor.items[i], add_result(p->kernel, branch, cursor.items[i]->type)));
  return final;
}

static Values build_prologue(const Prefetch *p, Builder *b, int distance) {
  Context *ctx = p->kernel->ctx;
  Values cursor = {0};
  PUSH(ctx, cursor, build_first_trip(b, p->loop));
  PUSH(ctx, cursor, build_i32(b, 0));
  PUSH(ctx, cursor, operand(p->loop, 0));
  for (int i = 0; i < p->slots.count; i++)
    PUSH(ctx, cursor, operand(p->loop, 3 + p->slots.items[i]));
  Node *fill =
      build_node(b, OP_FOR, OPERANDS(build_i32(b, 0), build_i32(b, distance), build_i32(b, 1)));
  Builder inside = builder_in(b, add_region(p->kernel, fill));
  add_argument(p->kernel, inside.region, operand(fill, 0)->type);
  inside.before = build_node(&inside, OP_YIELD, 0, NULL);
  return carry_cursor(p, fill, &inside, &cursor);
}

static void find_loads(Prefetch *p, unsigned copiers) {
  p->streams = find_streams(p->kernel, region(p->loop, 0), copiers);
  p->addresses = slice_of_body(p->kernel->ctx, p->loop);
  for (int i = 0; i < p->streams.count; i++) {
    const Node *copy = p->streams.items[i].copy;
    for (int j = 0; j < copy->operands.count; j++)
      if (!is_buffer(operand(copy, j))) add_value_to_slice(&p->addresses, operand(copy, j));
  }
}

// Staging has asked this of the threads' copies, but sends all the engine's through buffers.
static bool can_load_ahead(const Prefetch *p) {
  Footprint footprint = {0};
  add_to_footprint(p->kernel->ctx, &footprint, p->loop);
  for (int i = 0; i < p->streams.count; i++)
    if (may_overwrite(&footprint, operand(p->streams.items[i].copy, 0))) return false;
  return can_run_ahead(&p->addresses, &footprint);
}

// The copy engine may refill a slot only after the threads have fenced their reads of it.
static void build_release(const Prefetch *p, Builder *b) {
  if (joins_ops(&p->streams, OP_TMA_LOAD, OP_BUFFER_LOAD))
    build_planned(b, OP_PROXY_FENCE, 0, 0, NULL);
  build_planned(b, OP_BARRIER, 0, 0, NULL);
}

static void build_trip_start(const Prefetch *p, Builder *b, Position at, int distance) {
  const Streams *streams = &p->streams;
  b->reason = "this trip's slot has landed, and the oldest one is free";
  if (has_copy(streams, OP_COPY_ASYNC)) build_planned(b, OP_COPY_WAIT, distance - 1, 0, NULL);
  if (p->landed) build_slot_wait(b, p->landed, at);
  if (joins_ops(streams, OP_COPY_ASYNC, OP_GROUP_MMA) ||
      (!p->issues_first && joins_ops(streams, OP_TMA_LOAD, OP_BUFFER_LOAD)))
    build_planned(b, OP_PROXY_FENCE, 0, 0, NULL);
  build_planned(b, OP_BARRIER, 0, 0, NULL);
  b->reason = NULL;
}

// Copies are issued behind the trip's first product, while the matrix units work. A warp's own
// product holds them up, so it must be all that the trip does, and long.
static Node *issue_point(const Prefetch *p, Node *top, bool overlaps) {
  Node *product = NULL;
  for (Node *node = top; node; node = node->next) {
    if (overlaps && node->op == OP_GROUP_MMA) return node->next;
    if (node->op == OP_WARP_MMA && product) return top;
    if (node->op == OP_WARP_MMA) product = node;
  }
  bool is_long = product && tile_registers(result(product, 0)->type) >= LONG_PRODUCT_REGISTERS;
  return is_long && p->depth > 2 ? product->next : top;
}

static void build_pipeline(Prefetch *p, bool overlaps) {
  Kernel *kernel = p->kernel;
  Region *body = region(p->loop, 0);
  int distance = p->depth - 1 - overlaps;
  for (int slot = 0; slot < p->loop->results.count; slot++)
    if (slice_has(&p->addresses, argument(body, 1 + slot))) PUSH(kernel->ctx, p->slots, slot);
  Builder b = builder_before(kernel, p->loop);
  b.reason = "fills the ring before the loop";
  for (int i = 0; i < p->streams.count; i++)
    PUSH(kernel->ctx, p->rings, build_ring(&b, &p->streams.items[i], p->depth));
  if (p->loop->parent->owner) build_release(p, &b);
  if (has_copy(&p->streams, OP_TMA_LOAD)) p->landed = build_barriers(&b, p->depth, 1);
  Values cursor = build_prologue(p, &b, distance);
  Position at = {add_loop_state(kernel, p->loop, build_i32(&b, 0)), NULL};
  at.phase = add_loop_state(kernel, p->loop, build_i32(&b, 0));

  b = builder_after(kernel, p->loop);
  if (has_copy(&p->streams, OP_COPY_ASYNC)) build_planned(&b, OP_COPY_WAIT, 0, 0, NULL);
  if (p->landed) release_barriers(&b, p->landed);
  for (int i = 0; i < p->rings.count; i++)
    build_node(&b, OP_DEALLOCATE, OPERANDS(p->rings.items[i]));

  b = builder_before(kernel, body->first);
  bool issues_first = p->issues_first;
  if (issues_first) {
    b.reason = "the oldest slot is free";
    build_release(p, &b);
    b.reason = NULL;
    carry_cursor(p, p->loop, &b, &cursor);
  }
  build_trip_start(p, &b, at, distance + issues_first);
  Position next = next_position(&b, at, p->depth);
  set_next_state(at.slot, next.slot);
  set_next_state(at.phase, next.phase);
  b.before = issue_point(p, b.before, overlaps);
  if (!issues_first) carry_cursor(p, p->loop, &b, &cursor);
  for (int i = 0; i < p->streams.count; i++)
    read_from_ring(kernel, &p->streams.items[i], p->rings.items[i], at.slot);
  if (overlaps) overlap_trips(kernel, p->loop);
  apply_replacements(body);
}

// Such a loop mostly waits for memory, so what counts is how many blocks fit a multiprocessor.
static bool multiplies_little(const Node *loop) {
  int registers = 0;
  for (const Node *node = region(loop, 0)->first; node; node = node->next) {
    if (node->op == OP_GROUP_MMA) return false;
    if (node->op == OP_WARP_MMA) registers += tile_registers(result(node, 0)->type);
  }
  return registers && registers < LONG_PRODUCT_REGISTERS;
}

static int stages_fitting(const Prefetch *p, int bytes) {
  return 1 + (int)((bytes - shared_demand(p->loop, p->loop)) / p->stage_bytes);
}

// One warpgroup that shifts rows between its products needs a second block more than a third stage.
static int most_stages(const Prefetch *p) {
  const Kernel *kernel = p->kernel;
  int shared = stages_fitting(p, shared_bytes_of_each(kernel->chip, 2));
  int alone = stages_fitting(p, kernel->shared_budget);
  bool shifts = joins_ops(&p->streams, OP_COPY_ASYNC, OP_BUFFER_GATHER);
  return shifts && kernel->options.warps <= GROUP_WARPS && shared >= 2 ? min_int(shared, alone)
                                                                       : alone;
}

static void prefetch_loop(Kernel *kernel, Node *loop) {
  Prefetch p = {.kernel = kernel, .loop = loop};
  find_loads(&p, BY_THREADS | BY_ENGINE);
  if (has_copy(&p.streams, OP_TMA_LOAD) && !can_load_ahead(&p)) {
    add_remark(kernel, loop->at,
               "not pipelined: a descriptor's load depends on the loop's own work");
    find_loads(&p, BY_THREADS);
  }
  if (!p.streams.count) return;
  for (int i = 0; i < p.streams.count; i++)
    p.stage_bytes += buffer_bytes(p.streams.items[i].buffer->type);
  int fitting = min_int(most_stages(&p), most_trips(loop));
  bool overlaps = fitting >= 3 && can_overlap_trips(kernel, loop, &p.streams);
  int wanted = max_int(stages_of(kernel, loop), overlaps ? 3 : 2);
  if (!loop->attributes.number)
    wanted = max_int(wanted, min_int((int)(LATENCY_BYTES / p.stage_bytes), MAX_DEPTH));
  // Issuing first keeps as many copies in flight with one slot less, which products may hold.
  bool is_large = p.stage_bytes > SMALL_STAGE_BYTES;
  bool spares_slot = is_large && wanted > 2 && multiplies_little(loop);
  p.issues_first = is_large && (overlaps || spares_slot);
  p.depth = min_int(wanted - spares_slot, fitting);
  if (p.depth < 2) {
    add_remark(kernel, loop->at, "not pipelined: two stages do not fit in shared memory");
    return;
  }
  add_remark(kernel, loop->at,
             format_string(kernel->ctx, "pipelined: loads go through rings of %d stages", p.depth));
  build_pipeline(&p, overlaps);
}

void prefetch_copies(Kernel *kernel) {
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body))
    if (reads_ahead(kernel, node)) prefetch_loop(kernel, node);
}
