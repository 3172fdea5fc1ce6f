// warps.c: gives a short kernel that reads little fewer warps.
//
// Such a block loads once and then waits at its reductions, so the chip is kept busy by the bytes
// that the resident blocks have in flight. A multiprocessor has room for twice as many blocks of
// two warps as of four, and each warp's share of the shuffles and barriers is halved.
#include "plan/steps.h"

enum { DEFAULT_WARPS = 4, FEWER_WARPS = 2, MOST_BYTES_READ = 2048, LARGEST_TILE = 1024 };

// What works on for long, or may depend on the number of threads.
static bool needs_its_warps(const Node *node) {
  return node->op == OP_FOR || node->op == OP_WHILE || node->op == OP_DOT || node->op == OP_ASM ||
         node->op == OP_DESCRIPTOR_LOAD || node->op == OP_PRINT;
}

void trim_warps(Kernel *kernel) {
  if (!kernel->options.may_assume || kernel->options.warps != DEFAULT_WARPS) return;
  int64_t bytes = 0;
  bool combines = false;
  for (const Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    const Type *type = node->results.count ? result(node, 0)->type : NULL;
    if (needs_its_warps(node) || (type && shape_elements(&type->shape) > LARGEST_TILE)) return;
    if (node->op == OP_LOAD && type) bytes += shape_elements(&type->shape) * element_bytes(type);
    combines |= node->op == OP_REDUCE || node->op == OP_SCAN;
  }
  if (!combines || bytes > MOST_BYTES_READ) return;
  kernel->options.warps = FEWER_WARPS;
  kernel->record.threads = FEWER_WARPS * kernel->chip->warp_size;
  add_remark(kernel, kernel->at, "runs on 2 warps: it reads too little to keep 4 busy");
}
