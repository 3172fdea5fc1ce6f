// unrolling.c: how many trips of a loop stand side by side in the code.
//
// A loop that reads a few bytes in each trip waits for memory in each. Side by side, the loads of
// several trips are under way together.
#include "lower/ops.h"

enum { BYTES_IN_FLIGHT = 64, MOST_COPIES = 8, MOST_WORK = 1024, MOST_WORK_IF_ASKED = 16384 };

typedef struct {
  int64_t bytes_read, work; // by one thread
  bool only_reads;          // so the assembler may move the loads up
  bool is_planned;          // for the matrix units or a ring
} Trip;

static Trip survey_trip(const Region *body) {
  Trip trip = {.only_reads = true};
  for (const Node *node = body->first; node; node = next_nested(node, body)) {
    const Type *type = node->results.count ? result(node, 0)->type : NULL;
    int terms = type && type->kind == TYPE_TILE ? term_count(type) : 1;
    if (node->op == OP_LOAD) trip.bytes_read += (int64_t)terms * element_bytes(type);
    if (!has_trait(node, REARRANGES) && node->op != OP_CONST) trip.work += terms;
    trip.only_reads &= node->op == OP_YIELD || (!has_effects(node) && !is_control_flow(node));
    trip.only_reads &= !(node->attributes.flags & FLAG_STRADDLES); // it holds a loop
    trip.is_planned |= has_trait(node, IN_FLIGHT) || node->op == OP_WARP_MMA;
  }
  return trip;
}

int trips_side_by_side(const Node *loop) {
  Trip trip = survey_trip(region(loop, 0));
  int asked = loop->attributes.mode;
  if (trip.is_planned) return 1;
  if (asked) return trip.work * asked <= MOST_WORK_IF_ASKED ? asked : 1;
  int copies = trip.only_reads && trip.bytes_read ? MOST_COPIES : 1;
  while (copies > 1 &&
         (copies * trip.bytes_read > BYTES_IN_FLIGHT || copies * trip.work > MOST_WORK))
    copies /= 2;
  return copies;
}
