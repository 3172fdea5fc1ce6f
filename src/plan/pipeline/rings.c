#include "plan/pipeline/rings.h"

#include "base/bits.h"
#include "plan/pipeline/relays.h"

enum { OUTER_DEPTH = 2, SMALL_BYTES = 1024 }; // a small stream is not worth barriers of its own

static bool is_authors_loop(const Node *node) {
  return node && node->op == OP_FOR && !node->reason;
}

static bool can_share(const Supply *s, const Channel *channel, int ring) {
  const Streams *pattern = &s->rings.items[ring].pattern;
  if (pattern->count != channel->streams.count) return false;
  for (int i = 0; i < pattern->count; i++)
    if (pattern->items[i].buffer->type != channel->streams.items[i].buffer->type ||
        pattern->items[i].copy->op != channel->streams.items[i].copy->op)
      return false;
  for (const Channel *other = s->channels.items; other < channel; other++)
    if (other->ring == ring && encloses(channel_region(other), channel_region(channel)))
      return false;
  return true;
}

// An address for each copy, and the largest tile that is relayed.
static int thread_registers(const Kernel *kernel, const Streams *streams, int warps) {
  int threads = warps * kernel->chip->warp_size, addresses = 0, relayed = 0;
  EACH_ITEM (s, *streams) {
    const Node *copy = s->source ? s->source : s->copy;
    if (s->source) {
      int bytes = max_int(buffer_bytes(s->buffer->type), buffer_bytes(destination(copy)->type));
      relayed = max_int(relayed, divide_up(bytes, 4 * threads));
    }
    if (copy->op != OP_COPY_ASYNC) continue;
    int at_once = threads * copy->attributes.access.vector;
    addresses += divide_up((int)shape_elements(&operand(copy, 0)->type->shape), at_once);
  }
  return 2 * addresses + relayed;
}

// A channel is filled at its last copy. Copies nested before that one may hold the producer up
// until the consumer has read them, which it cannot while it waits for the channel's first.
static bool has_copies_between(const Stream *first, const Stream *last) {
  for (const Node *node = first->copy; node != last->copy;
       node = next_nested(node, first->copy->parent))
    if (node->parent != first->copy->parent &&
        (node->op == OP_TMA_LOAD || node->op == OP_COPY_ASYNC))
      return true;
  return false;
}

static int most_visits(const Region *within) {
  int visits = 1;
  for (const Node *owner = within->owner; owner; owner = owner->parent->owner)
    if (owner->op != OP_IF)
      visits = min_int(visits * (owner->op == OP_FOR ? most_trips(owner) : MANY_TRIPS), MANY_TRIPS);
  return visits;
}

static int stream_bytes(const Streams *streams) {
  int bytes = 0;
  for (int i = 0; i < streams->count; i++) bytes += buffer_bytes(streams->items[i].buffer->type);
  return bytes;
}

// Notes what the rest needs.
static Streams take_streams(Kernel *kernel, Supply *s, Region *within, Reach reach) {
  Streams all = find_streams(kernel, within, BY_ENGINE | BY_THREADS), taken = {0}, left = {0};
  bool takes_small = reach == REACH_SMALL_COPIES && has_copy(&all, OP_TMA_LOAD);
  EACH_ITEM (stream, all) {
    bool is_small = buffer_bytes(stream->buffer->type) <= FEW_BYTES;
    bool is_taken = stream->copy->op == OP_TMA_LOAD || reach <= REACH_THREAD_COPIES ||
                    (takes_small && is_small);
    Streams *kind = is_taken ? &taken : &left;
    PUSH(kernel->ctx, *kind, *stream);
  }
  if (stream_bytes(&left) > stream_bytes(&s->beside.pattern)) {
    int depth = min_int(stages_of(kernel, within->owner), most_trips(within->owner));
    s->beside = (Ring){.pattern = left, .wanted_depth = depth, .least_depth = 2, .fills = depth};
  }
  return taken;
}

static void add_channels(Kernel *kernel, Supply *s, Region *within, Reach reach, bool repeats) {
  Streams streams = take_streams(kernel, s, within, reach);
  if (!streams.count) return;
  Node *loop = is_authors_loop(within->owner) ? within->owner : NULL;
  if (reach == REACH_RELAYS && loop && is_innermost(loop))
    add_relays(kernel, &streams, &s->relayed);
  int warps = reach <= REACH_THREAD_COPIES ? COPYING_WARPS : 1;
  s->thread_registers = max_int(s->thread_registers, thread_registers(kernel, &streams, warps));
  if (s->thread_registers) s->warps = warps;
  if (!s->loop) s->loop = loop;
  bool overlaps = loop && !has_copies_between(streams.items, &streams.items[streams.count - 1]) &&
                  can_overlap_trips(kernel, loop, &streams);
  int first = s->channels.count;
  for (int i = 0; i < streams.count; i++) {
    Stream stream = streams.items[i];
    if (stream.source)
      s->source_bytes += (SOURCE_DEPTH - 1) * buffer_bytes(destination(stream.source)->type);
    bool joins = i && !has_copies_between(&streams.items[i - 1], &stream) &&
                 (overlaps || buffer_bytes(stream.buffer->type) <= SMALL_BYTES ||
                  stream.last_reader == streams.items[i - 1].last_reader);
    if (!joins) PUSH(kernel->ctx, s->channels, (Channel){.overlaps = overlaps});
    PUSH(kernel->ctx, s->channels.items[s->channels.count - 1].streams, stream);
  }
  int wanted = loop && is_innermost(loop) ? stages_of(kernel, loop) : 1;
  wanted = min_int(wanted, most_visits(within));
  for (int i = first; i < s->channels.count; i++) {
    Channel *c = &s->channels.items[i];
    while (c->ring < s->rings.count && !can_share(s, c, c->ring)) c->ring++;
    if (c->ring == s->rings.count) PUSH(kernel->ctx, s->rings, (Ring){.pattern = c->streams});
    Ring *ring = &s->rings.items[c->ring];
    ring->wanted_depth = max_int(ring->wanted_depth, wanted);
    ring->least_depth = max_int(ring->least_depth, min_int(wanted, 2 + overlaps));
    ring->fills = min_int(ring->fills + most_visits(within), MANY_TRIPS);
    ring->repeats |= repeats;
  }
}

static void survey(Kernel *kernel, Supply *s, Region *within, Reach reach, bool repeats) {
  const Node *owner = within->owner;
  if (is_authors_loop(owner) ? stages_of(kernel, owner) > 1 : reach != REACH_ENGINE_LOOPS)
    add_channels(kernel, s, within, reach, repeats);
  for (const Node *node = within->first; node; node = node->next)
    for (int i = 0; i < node->regions.count; i++)
      survey(kernel, s, region(node, i), reach, repeats || node->op != OP_IF);
}

Supply find_supply(Kernel *kernel, Reach reach) {
  Supply supply = {.warps = 1};
  survey(kernel, &supply, kernel->body, reach, false);
  return supply;
}

static int slot_bytes(const Ring *ring) { return stream_bytes(&ring->pattern); }

static int replaced_bytes(const Supply *supply) {
  int bytes = slot_bytes(&supply->beside);
  for (int i = 0; i < supply->channels.count; i++)
    bytes += stream_bytes(&supply->channels.items[i].streams);
  return bytes;
}

// Those of the producer, and last the one beside them.
static Ring *ring_at(const Supply *supply, int i) {
  return i < supply->rings.count ? &supply->rings.items[i] : (Ring *)&supply->beside;
}

int ring_bytes(const Supply *supply, bool as_wanted) {
  int64_t bytes = -replaced_bytes(supply);
  for (int i = 0; i <= supply->rings.count; i++) {
    const Ring *r = ring_at(supply, i);
    bytes += (int64_t)slot_bytes(r) * (as_wanted ? r->wanted_depth : r->least_depth);
  }
  return bytes < INT32_MAX / 2 ? (int)bytes : INT32_MAX / 2;
}

// In turn, every ring gets what its loop asks for, outer rings a second slot, and inner ones the
// rest.
static int depth_limit(const Ring *ring, int round) {
  if (ring->wanted_depth == 1) return round && ring->repeats ? OUTER_DEPTH : 1;
  return min_int(round == 2 ? ring->fills : ring->wanted_depth, MAX_RING_DEPTH);
}

// The last ring goes first: its slots are held the longest, by products that end in the next trip.
bool size_rings(Supply *supply, int bytes) {
  bytes += replaced_bytes(supply);
  for (int i = 0; i <= supply->rings.count; i++) {
    Ring *ring = ring_at(supply, i);
    ring->depth = min_int(ring->wanted_depth, 2);
    bytes -= ring->depth * slot_bytes(ring);
    if (bytes < 0) return false;
  }
  for (int round = 0; round < 3; round++)
    for (int depth = 2; depth <= MAX_RING_DEPTH; depth++)
      for (int i = supply->rings.count; i >= 0; i--) {
        Ring *ring = ring_at(supply, i);
        if (ring->depth != depth - 1 || depth > depth_limit(ring, round) ||
            slot_bytes(ring) > bytes)
          continue;
        ring->depth++;
        bytes -= slot_bytes(ring);
      }
  return true;
}
