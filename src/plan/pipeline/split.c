#include "plan/pipeline/split.h"

#include "analysis/alias.h"
#include "plan/pipeline/holding.h"
#include "plan/pipeline/programs.h"

bool is_supplied(const Split *s, const Node *node) {
  return map_get(&s->copies, &node, sizeof node);
}

bool is_producers_own(const Split *s, const Node *node) {
  return slice_has(&s->slice, node) || map_get(&s->sources, &node, sizeof node);
}

static void add_copy_to_slice(Split *s, const Node *copy) {
  add_place_to_slice(&s->slice, copy);
  for (int i = 0; i < copy->operands.count; i++)
    if (!is_buffer(operand(copy, i))) add_value_to_slice(&s->slice, operand(copy, i));
}

static void find_slice(Split *s) {
  s->slice = slice_from(s->kernel->ctx, s->extent.first);
  EACH_ITEM (c, s->supply.channels) {
    for (int i = 0; i < c->streams.count; i++) {
      const Node *copy = c->streams.items[i].copy, *source = c->streams.items[i].source;
      *map_slot(s->kernel->ctx, &s->copies, &copy, sizeof copy) = s;
      add_copy_to_slice(s, source ? source : copy);
      if (!source) continue;
      const Node *own[] = {source, destination(source)->node};
      for (int j = 0; j < COUNT_OF(own); j++)
        *map_slot(s->kernel->ctx, &s->sources, &own[j], sizeof own[j]) = s;
    }
  }
}

static bool is_used_by_consumer(const Split *s, const Value *descriptor) {
  for (const Node *node = s->extent.first; node; node = next_nested(node, s->kernel->body))
    for (int i = 0; !is_supplied(s, node) && !is_producers_own(s, node) && i < node->operands.count;
         i++)
      if (operand(node, i) == descriptor) return true;
  return false;
}

// Tiles are worked out again for the producer's own warps, which must not need each other for it.
static bool can_repeat(const Split *s, const Node *node) {
  if (node->op == OP_MAKE_DESCRIPTOR || node->op == OP_AS_DESCRIPTOR)
    return !is_used_by_consumer(s, result(node, 0));
  if (node->op != OP_WHILE && has_effects(node)) return false;
  for (int i = 0; i < node->operands.count; i++) {
    if (is_buffer(operand(node, i))) return false;
    if (!is_tile(operand(node, i))) continue;
    bool stays_in_thread = node->op == OP_CONVERT
                               ? conversion_level(operand(node, 0)->type->layout,
                                                  result(node, 0)->type->layout) == LEVEL_REGISTER
                               : node->op == OP_LOAD || has_trait(node, ELEMENTWISE | REARRANGES);
    if (!s->supply.thread_registers || !stays_in_thread) return false;
  }
  return true;
}

static const char *why_not_split(const Split *s) {
  if (s->kernel->options.warps > MAX_CONSUMER_WARPS) return "no room is left for more warps";
  Footprint footprint = {0};
  for (const Node *node = s->extent.first; node != s->extent.last->next; node = node->next)
    add_to_footprint(s->kernel->ctx, &footprint, node);
  EACH_ITEM (c, s->supply.channels) {
    EACH_ITEM (it, c->streams)
      if (may_overwrite(&footprint, operand(it->source ? it->source : it->copy, 0)))
        return "the kernel may write what the loop reads";
  }
  for (int i = 0; i < s->slice.nodes.count; i++) {
    const Node *node = s->slice.nodes.items[i];
    if (node->op == OP_FOR || node->op == OP_IF) continue;
    if (!can_repeat(s, node) ||
        (node->op == OP_LOAD && may_overwrite(&footprint, operand(node, 0))))
      return "its coordinates or trip counts depend on the kernel's own work";
  }
  return NULL;
}

static Split try_split(Kernel *kernel, Reach reach) {
  Split s = {.kernel = kernel, .supply = find_supply(kernel, reach)};
  if (!s.supply.loop) return s;
  s.extent = find_extent(kernel, &s.supply);
  if (s.supply.thread_registers)
    s.extent.first = kernel->body->first; // no tile can come from outside
  find_slice(&s);
  if ((s.obstacle = why_not_split(&s))) return s;
  int in_use = shared_demand(s.extent.first, s.extent.last) + s.supply.source_bytes;
  Needs needs = {in_use + ring_bytes(&s.supply, true), in_use + ring_bytes(&s.supply, false),
                 s.supply.thread_registers, s.supply.warps, s.supply.relayed};
  s.occupancy = choose_occupancy(kernel, &needs);
  if (!s.occupancy.blocks) s.obstacle = "its registers would cost more than it gains";
  else if (!size_rings(&s.supply, s.occupancy.shared_bytes - in_use))
    s.obstacle = "two stages do not fit in shared memory";
  return s;
}

static Split widest_split(Kernel *kernel) {
  Split s;
  Reach reach = may_copy_in_producer(kernel)          ? REACH_RELAYS
                : may_copy_little_in_producer(kernel) ? REACH_SMALL_COPIES
                                                      : REACH_ENGINE_COPIES;
  do s = try_split(kernel, reach);
  while (s.obstacle && reach++ < REACH_ENGINE_LOOPS);
  return s;
}

// A block that is alone has nothing to hide its start and end behind, except its own next program.
// That leaves less room for the rings, so it is tried on a copy first.
static bool gains_by_staying(const Split *s) {
  if (s->occupancy.blocks > 1 || !can_keep_blocks_resident(s->kernel)) return false;
  Kernel *copy = clone_kernel(s->kernel);
  if (!keep_blocks_resident(copy, 1)) return false;
  Split trial = widest_split(copy);
  if (trial.obstacle || trial.supply.channels.count < s->supply.channels.count) return false;
  for (int r = 0; r < trial.supply.rings.count; r++)
    if (trial.supply.rings.items[r].depth < trial.supply.rings.items[r].least_depth) return false;
  return true;
}

static const char *describe_split(const Split *s) {
  if (s->obstacle) return format_string(s->kernel->ctx, "no producer: %s", s->obstacle);
  Text text = {.ctx = s->kernel->ctx};
  text_printf(&text, "pipelined: a producer %s fills rings of ",
              s->supply.warps > 1 ? "warpgroup" : "warp");
  for (int r = 0; r < s->supply.rings.count; r++)
    text_printf(&text, "%s%d", r ? ", " : "", s->supply.rings.items[r].depth);
  text_printf(&text, " stages; blocks to a multiprocessor: %d", s->occupancy.blocks);
  if (s->supply.relayed.count)
    text_put(&text, "; it also loads and transposes or converts an operand");
  return text_string(&text);
}

bool choose_split(Kernel *kernel, Split *split) {
  *split = widest_split(kernel);
  if (!split->supply.loop) return false;
  if (!split->obstacle && gains_by_staying(split)) {
    keep_blocks_resident(kernel, 1);
    *split = widest_split(kernel);
    add_remark(kernel, kernel->at, "each block stays, and runs one program after another");
  }
  if (!split->obstacle && split->occupancy.blocks == 1 &&
      hold_left_operands(kernel, split->occupancy.spare_registers))
    *split = widest_split(kernel);
  add_remark(kernel, split->supply.loop->at, describe_split(split));
  return !split->obstacle;
}
