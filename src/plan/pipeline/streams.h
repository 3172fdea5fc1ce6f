// streams.h: tiles that reach the kernel through shared memory.
//
// Staging turns such a load into an allocation, a copy marked FLAG_PLANNED, and a load from the
// buffer, with nothing yet that waits for the copy. The three, with whatever else reads the buffer,
// are a stream. A later step completes it: as a ring of buffers that is filled ahead, or in place.
#ifndef KILN_PLAN_PIPELINE_STREAMS_H
#define KILN_PLAN_PIPELINE_STREAMS_H

#include "ir/build.h"

enum { FEW_BYTES = 512 };         // of a tile that one warp, or a few registers, can read ahead
enum { MAX_CONSUMER_WARPS = 16 }; // beside which a producer still has room

typedef struct {
  Node *copy;
  Value *buffer;
  Node *source; // only of a relay: see relays.h
  // In the copy's region: the first node that reads the buffer, and the one that ends the reading.
  Node *first_reader, *last_reader;
  LIST(Node *) readers; // at any depth
} Stream;

typedef LIST(Stream) Streams;

// The widest swizzle for a tile whose fastest dimension is the first (of two) or the last.
int matrix_swizzle(const Type *tile, int fast_dim);
const Type *staging_type(Kernel *kernel, const Type *tile, int fast_dim);

typedef enum { BY_ENGINE = 1, BY_THREADS = 2 } Copier;

// The incomplete streams whose copies are made by such Copiers, and stand directly in the region.
Streams find_streams(Kernel *kernel, Region *within, unsigned copiers);
void find_readers(Kernel *kernel, Streams *streams);
// Of one region; a node precedes itself.
bool precedes(const Node *node, const Node *other);
// The buffer that a TMA_LOAD or a COPY_ASYNC fills.
Value *destination(const Node *copy);
bool is_read_by(const Stream *stream, Op op);
bool has_copy(const Streams *streams, Op op);
// Is some stream filled by the one op and read by the other?
bool joins_ops(const Streams *streams, Op copy, Op reader);
// That the copy engine delivers for one slot of each.
int engine_bytes(const Streams *streams);
// Allocates `depth` buffers like the stream's.
Value *build_ring(Builder *b, const Stream *stream, int depth);
Value *build_ring_slot(Builder *b, Value *ring, Value *slot);
// Makes the readers use a slot of the ring, and marks them as ordered by `plan`.
void read_from_ring(Kernel *kernel, const Stream *stream, Value *ring, Value *slot);
// (slot + 1) % depth
Value *build_next_slot(Builder *b, Value *slot, int depth);

// A place in a ring whose slots have barriers.
typedef struct {
  Value *slot, *phase;
} Position;

Position next_position(Builder *b, Position at, int depth);
void build_slot_wait(Builder *b, Value *barriers, Position at);
// An op that `plan` orders itself.
Node *build_planned(Builder *b, Op op, int64_t number, int count, Value *const *operands);

bool is_innermost(const Node *loop);
int stages_of(const Kernel *kernel, const Node *loop);
// Is it a FOR whose loads may go through rings?
bool reads_ahead(const Kernel *kernel, const Node *node);
// The shared memory in use while the nodes from `first` to `last` run, with one slot of each
// stream.
int shared_demand(const Node *first, const Node *last);

// Can the loop's products run on into the next trip? Then each trip's slots are busy for one more.
bool can_overlap_trips(Kernel *kernel, const Node *loop, const Streams *streams);
// Makes them do so. Returns the wait that ends each trip; another follows the loop.
Node *overlap_trips(Kernel *kernel, Node *loop);

// By value: is it an operand of a dot, through anything that keeps a tile's size?
bool *find_dot_feeders(Kernel *kernel);

#endif
