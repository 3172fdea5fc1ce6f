// warps.c: departs from the numbers of warps and stages that the author asked for, where others are
// plainly better.
#include <string.h>

#include "analysis/alias.h"
#include "base/bits.h"
#include "plan/pipeline/streams.h"
#include "plan/steps.h"

enum { DEFAULT_WARPS = 4, FEWER_WARPS = 2, MOST_BYTES_READ = 2048, LARGEST_TILE = 1024 };
enum { MORE_WARPS = 8, TWO_GROUPS_ROWS = 128, MOST_SUMS_IN_THREAD = 160 };

// What works on for long, or may depend on the number of threads.
static bool needs_its_warps(const Node *node) {
  return node->op == OP_FOR || node->op == OP_WHILE || node->op == OP_DOT || node->op == OP_ASM ||
         node->op == OP_DESCRIPTOR_LOAD || node->op == OP_PRINT;
}

// A short kernel that reads little loads once and then waits at its reductions, so the chip is kept
// busy by the bytes that the resident blocks have in flight. A multiprocessor has room for twice as
// many blocks of two warps as of four, and each warp's share of the shuffles and barriers is
// halved.
static bool reads_little(const Kernel *kernel) {
  int64_t bytes = 0;
  bool combines = false;
  for (const Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    const Type *type = node->results.count ? result(node, 0)->type : NULL;
    if (needs_its_warps(node) || (type && shape_elements(&type->shape) > LARGEST_TILE))
      return false;
    if (node->op == OP_LOAD && type) bytes += shape_elements(&type->shape) * element_bytes(type);
    combines |= node->op == OP_REDUCE || node->op == OP_SCAN;
  }
  return combines && bytes <= MOST_BYTES_READ;
}

// The words that hold the results of the loop's dots, counting each chain of sums once. Sums that
// start from zero in each trip are worked on, and count twice.
static int64_t words_of_sums(const Node *loop) {
  int64_t words = 0;
  const Region *body = region(loop, 0);
  for (const Node *dot = body->first; dot; dot = next_nested(dot, body)) {
    if (dot->op != OP_DOT || made_by(operand(dot, 2), OP_DOT)) continue;
    const Type *sums = result(dot, 0)->type;
    int copies = made_by(operand(dot, 2), OP_CONST) ? 2 : 1;
    words += copies * shape_elements(&sums->shape) * element_bytes(sums) / 4;
  }
  return words;
}

// One warpgroup with this many sums spills, or leaves no registers for a second block's producer.
static bool outgrows_one_group(const Kernel *kernel) {
  int64_t most = 0;
  for (const Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    const Shape *sums = node->op == OP_DOT ? &result(node, 0)->type->shape : NULL;
    if ((sums && (sums->rank != 2 || sums->extent[0] < TWO_GROUPS_ROWS)) || node->op == OP_PRINT ||
        (node->op == OP_ASM && (has_effects(node) || strchr(node->attributes.text, '%'))))
      return false;
    if (node->op == OP_FOR && is_innermost(node) && words_of_sums(node) > most)
      most = words_of_sums(node);
  }
  return chip_has(kernel->chip, FEATURE_WARPGROUP_MMA) && !kernel->options.max_registers &&
         most > (int64_t)MOST_SUMS_IN_THREAD * kernel->record.threads;
}

static void run_on(Kernel *kernel, int warps, const char *cause) {
  kernel->options.warps = warps;
  kernel->record.threads = warps * kernel->chip->warp_size;
  add_remark(kernel, kernel->at, format_string(kernel->ctx, "runs on %d warps: %s", warps, cause));
}

void choose_warps(Kernel *kernel) {
  if (!kernel->options.may_assume || kernel->options.warps != DEFAULT_WARPS) return;
  if (reads_little(kernel)) run_on(kernel, FEWER_WARPS, "it reads too little to keep 4 busy");
  else if (outgrows_one_group(kernel)) run_on(kernel, MORE_WARPS, "its sums would crowd 4");
}

// What the loop would keep in rings for one trip; -1 if it may depend on when it reads.
static int64_t stage_bytes(Kernel *kernel, const Node *loop, const bool *feeds_dot) {
  Footprint footprint = {0};
  add_to_footprint(kernel->ctx, &footprint, loop);
  if (footprint.written.count || footprint.synchronizes) return -1;
  int64_t bytes = 0;
  for (const Node *node = region(loop, 0)->first; node; node = node->next)
    if ((node->op == OP_LOAD || node->op == OP_DESCRIPTOR_LOAD) && feeds_dot[result(node, 0)->id])
      bytes += shape_elements(&result(node, 0)->type->shape) * element_bytes(result(node, 0)->type);
  return bytes;
}

// A second stage is free while the registers, and not the rings, limit the blocks that share a
// multiprocessor. A third of the memory is left for everything else.
void choose_stages(Kernel *kernel) {
  enum { OTHER_REGISTERS = 64 };
  if (!kernel->options.may_assume || kernel->options.stages != 1 ||
      !chip_has(kernel->chip, FEATURE_ASYNC_COPY))
    return;
  const bool *feeds_dot = find_dot_feeders(kernel);
  bool gains = false;
  for (const Node *loop = kernel->body->first; loop; loop = next_nested(loop, kernel->body)) {
    if (loop->op != OP_FOR || loop->attributes.number || !words_of_sums(loop)) continue;
    int64_t bytes = stage_bytes(kernel, loop, feeds_dot);
    int64_t registers = words_of_sums(loop) + (int64_t)OTHER_REGISTERS * kernel->record.threads;
    int64_t blocks = max_int((int)(kernel->chip->registers / registers), 1);
    if (bytes < 0 || 3 * bytes * blocks > kernel->chip->shared_bytes) return;
    gains |= bytes > 0;
  }
  if (!gains) return;
  kernel->options.stages = 2;
  add_remark(kernel, kernel->at, "takes two stages: its loops only read, and there is room");
}
