// machine.h: the state of a running launch: clusters of blocks of warps.
//
// One host thread runs a cluster, a warp at a time. Asynchronous work moves its data when it is
// issued, but counts as finished only once a wait says so: see check/order.h.
#ifndef KILN_SIM_RUN_MACHINE_H
#define KILN_SIM_RUN_MACHINE_H

#include <stdatomic.h>
#include <string.h>

#include "base/bits.h"
#include "sim/program.h"

// Loops over lanes are compiled twice where the loader can choose by the host's vector unit.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && __GNUC__ >= 12 &&          \
    !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define VECTORIZED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define VECTORIZED
#endif
#define SPECIALIZED static inline __attribute__((always_inline))

#define EACH_LANE(lane, mask)                                                                      \
  for (uint32_t lane##_left = (mask), lane; lane##_left && (lane = __builtin_ctz(lane##_left), 1); \
       lane##_left &= lane##_left - 1)

typedef uint32_t __attribute__((may_alias)) Narrow;
typedef uint64_t __attribute__((may_alias)) Wide;
typedef struct {
  Narrow lane[LANES];
} Row;

enum {
  NAMED_BARRIERS = 16,
  WARPGROUP_WARPS = 4,
  MAX_BLOCK_WARPS = 32,
  MAX_CLUSTER_BLOCKS = 16,
  MAX_OPEN_GROUPS = 64
};

// Every access to tensor memory covers whole bands of lanes.
enum { TENSOR_LANES = 128, TENSOR_COLUMNS = 512, TENSOR_BAND = 16 };

// What a warp knows of one agent: the last of its steps that are finished, and the last that a
// proxy fence has covered. A clock is a Stamp for each agent of the cluster.
typedef struct {
  uint32_t seen, fenced;
} Stamp;

// Asynchronous operations that finish in order, a committed group at a time.
typedef struct {
  int agent;         // 0 until first used
  uint32_t time;     // operations that are not yet committed have the next one
  uint32_t finished; // the latest time that has been waited for
  uint32_t lanes;
  const Instruction *last; // that was issued, and its time
  uint32_t last_time;
  uint32_t commits;
  uint32_t committed[MAX_OPEN_GROUPS]; // a ring of the latest groups' times
} AsyncQueue;

// Lanes of a warp that are at the same instruction.
typedef struct {
  int pc;
  uint32_t lanes;
} Strand;

// What an instruction asks of its executing lanes.
typedef enum {
  FLOW_ON,
  FLOW_JUMP,  // to `Warp.target`
  FLOW_STALL, // try this instruction again later
  FLOW_MOVED, // the handler has given them their next strands, or ended them
} Flow;

// Why an instruction that names a row needs a closer look.
enum {
  MARK_UNWRITTEN = 1, // every bit is undefined
  MARK_UNDEFINED = 2, // `Warp.undefined` says which bits are
  MARK_IN_FLIGHT = 4, // a wgmma that has not been waited for uses it
  MARK_WATCHED = 8,   // a wgmma names it, and the check is strict
  MARK_WRAPPED = 16,  // it holds an offset that has overflowed
  ANY_UNDEFINED = MARK_UNWRITTEN | MARK_UNDEFINED,
};

typedef struct Block Block;
typedef struct Cluster Cluster;
typedef struct Worker Worker;
typedef struct Flight Flight;
typedef struct Wrap Wrap;

// A race that is reported only if the value that it left is used.
typedef struct {
  const Instruction *at, *other;
  char text[1024];
} Race;

struct Warp {
  Row *rows;
  uint32_t lanes;   // that execute this instruction
  uint32_t present; // that are at it, whatever their guard
  Flow flow;
  int target;
  const Instruction *at;
  uint8_t *marks; // for each row
  Row *undefined;
  const Instruction *undefined_origin; // the last that loaded undefined bits
  uint32_t live, carries;
  bool polled;               // it looked for a change that another warp must make
  const Instruction *waiter; // the last instruction that polled
  Strand strands[LANES];
  int strand_count;
  Block *block;
  Cluster *cluster;
  int index;
  uint8_t *local; // each lane's memory, then each lane's undefined bits
  uint16_t call_depth[LANES];

  enum { BARRIER_AWAY, BARRIER_WAITING, BARRIER_OPENED } barrier_state;
  int votes, voters;                     // at the barrier that opened
  uint32_t cluster_round, cluster_waits; // of its last arrival and its last wait

  int agent;
  uint32_t time;
  Stamp *released, *observed; // by its last fence, and by its relaxed reads
  Stamp *clock;
  AsyncQueue copies, bulk_reads, bulk_writes, products;
  AsyncQueue tensor_moves[2]; // loads and stores
  Stamp *tensor_clock;
  Race *race;
  Wrap **wraps; // for each row
  const Instruction *wrapped_access, *wrapped_origin;
  uint32_t wrapped_lanes;
  Flight *flights; // for each row
  uint32_t register_fences;
  int extra_registers;
};

typedef struct {
  int arrived, expected; // in warps; none expected: all that live
  uint32_t sleepers;
  int votes, voters;
  const Instruction *first;
  Stamp *clock;
} Barrier;

typedef struct {
  int arrived;
  uint32_t round;
  Stamp *pending, *finished;
} ClusterBarrier;

typedef struct {
  const Instruction *at;
  unsigned arrived, served; // masks of its warps
  int agent;
  Stamp *clock;
} Warpgroup;

typedef struct History History;
typedef struct Archive Archive;
typedef struct Guest Guest;

struct Block {
  Cluster *cluster;
  unsigned id[3], id_in_cluster[3];
  int rank;
  Warp *warps;
  int live_warps;
  uint8_t *shared, *shared_undefined; // from offset SHARED_START
  History **cells;
  Guest *guests; // for each agent
  Barrier barriers[NAMED_BARRIERS];
  struct Mbarrier *mbarriers;
  Warpgroup warpgroups[MAX_BLOCK_WARPS / WARPGROUP_WARPS];
  int spare_registers;
  struct TensorMemory *tensor_memory;
  History **tensor_cells;
  uint32_t tensor_units; // a bit for each 32 columns that are allocated
  bool has_relinquished;
};

// A cluster's accesses to global memory from one of its releases to the next.
typedef struct {
  uint64_t cluster;
  uint32_t ticket; // of the release that ended it
} Era;

// What is the same for every block.
typedef struct {
  const SimModule *module;
  const SimLaunch *request;
  const PtxKernel *kernel;
  unsigned threads[3], cluster[3], clusters[3];
  int thread_count, warp_count, block_count; // in a block, in a block, in a cluster
  uint64_t cluster_count;
  uint32_t dynamic_start, shared_bytes;
  int multiprocessors, max_agents;
  bool is_checked, is_strict;
  atomic_uint_fast64_t next_cluster;
  atomic_uint_fast64_t stop_from; // clusters from this one on are abandoned

  // The history of global memory, under the strict check, which runs on one thread.
  Arena storage;
  struct Page **pages;
  Archive *archive;
  Era *eras; // from 1
  uint32_t *tickets, ticket_count, era_count, era_capacity;
} Launch;

struct Cluster {
  Launch *launch;
  Worker *worker;
  uint64_t index;
  unsigned id[3];
  Arena storage; // kept for the next cluster
  Arena scratch; // released when this one ends
  Block *blocks;
  int live_warps;
  ClusterBarrier barrier;
  int agent_count;
  uint8_t *agent_kinds;
  Stamp **flags;
  Archive *shared_archive, *tensor_archive;
  uint32_t era, ticket; // the open one, if any, and the last drawn
  uint64_t steps;       // turns in which a warp moved on; also the clock that kernels read
  bool progressed, polled_global; // since the scheduler last looked
  int idle_rounds;
  Cluster *next;
};

struct Worker {
  Launch *launch;
  jmp_buf on_fault;
  SimFault fault;
  bool has_fault, is_caller;
  uint64_t faulty_cluster;
  Warp *faulty_warp;
  Cluster *resident, *spare, *current;
  SimRange last_range; // the one that served the last access
  double next_poll;
  uint64_t access_count;
};

// cluster.c and schedule.c
void sim_start_cluster(Cluster *cluster, uint64_t index);
void sim_free_cluster(Cluster *cluster);
void sim_block_id(const Launch *launch, uint64_t cluster, int rank, unsigned id[3]);
// Runs clusters until none is left or the time, if not zero, has come.
void sim_work(Worker *worker, double until);
// After a fault: a value may be undefined only because its reader outran its writer. So this runs
// the other warps a little further, and reports the race instead if they meet one.
void sim_look_for_race(Worker *worker);
double sim_now(void);
// Zeroed memory that lasts as long as `arena`.
void *sim_allocate(Cluster *cluster, Arena *arena, size_t count, size_t size);

// warp.c
// Runs a warp until each of its strands has ended, stalled or used its turn.
void sim_run_warp(Warp *w);
void sim_run_wave(Warp halves[2]);
void sim_add_strand(Warp *w, int pc, uint32_t lanes);
// Says whether all of these lanes that still live are here. If not, stalls.
bool sim_converge(Warp *w, uint32_t lanes);
// The same for an instruction that all 32 lanes must execute together.
bool sim_whole_warp(Warp *w);
// Notes that the warp is waiting for a change, so that it yields at its next loop.
void sim_poll(Warp *w);

// fault.c
_Noreturn void sim_fault(Warp *w, SimFaultKind kind, const char *format, ...) PRINTF_LIKE(3, 4);
// A fault that involves an earlier instruction, which `format` should name by `sim_where`.
_Noreturn void sim_fault_with(Warp *w, const Instruction *other, SimFaultKind kind,
                              const char *format, ...) PRINTF_LIKE(4, 5);
_Noreturn void sim_abandon(Worker *worker, SimFaultKind kind, const char *message);
_Noreturn void sim_report_deadlock(Cluster *cluster);
typedef struct {
  char text[600];
} Where;
Where sim_where(const Instruction *in);

// barrier.c
// Lets go the barriers that were waiting only for this warp, which has just ended.
void sim_leave_barriers(Warp *w);

static inline Narrow *narrow_row(const Warp *w, Operand o) { return w->rows[o.row].lane; }
static inline Wide *wide_row(const Warp *w, Operand o) { return (Wide *)(w->rows + o.row); }
static inline const Operand *sources_of(const Instruction *in) {
  return in->operands + in->result_count;
}
static inline int first_lane(const Warp *w) { return __builtin_ctz(w->lanes); }

static inline uint32_t read_predicate(const Warp *w, Operand o) {
  return *narrow_row(w, o) ^ -(uint32_t)o.negated;
}

static inline void write_predicate(Warp *w, Operand o, uint32_t mask) {
  *narrow_row(w, o) = (*narrow_row(w, o) & ~w->lanes) | (mask & w->lanes);
}

static inline uint64_t lane_of(const Row *file, Operand o, unsigned lane) {
  if (o.bits == 64) return ((const Wide *)(file + o.row))[lane];
  return o.bits == 1 ? file[o.row].lane[0] >> lane & 1 : file[o.row].lane[lane];
}

static inline void set_lane_of(Row *file, Operand o, unsigned lane, uint64_t value) {
  Narrow *row = file[o.row].lane;
  if (o.bits == 64) ((Wide *)(file + o.row))[lane] = value;
  else if (o.bits == 1) *row = (*row & ~(1u << lane)) | (uint32_t)(value & 1) << lane;
  else row[lane] = (uint32_t)(value & low_bits(o.bits));
}

static inline uint64_t read_lane(const Warp *w, Operand o, unsigned lane) {
  return lane_of(w->rows, o, lane) ^ o.negated;
}

static inline void write_lane(Warp *w, Operand o, unsigned lane, uint64_t value) {
  set_lane_of(w->rows, o, lane, value);
}

// An operand that every executing lane must agree on.
uint64_t sim_uniform(Warp *w, Operand o);

SPECIALIZED void write_narrow(Warp *w, Operand o, const uint32_t values[LANES]) {
  Narrow *row = narrow_row(w, o);
  uint32_t lanes = w->lanes;
  if (lanes == ALL_LANES) memcpy(row, values, sizeof(Row));
  else
    EACH_LANE (lane, lanes) row[lane] = values[lane];
}

SPECIALIZED void write_wide(Warp *w, Operand o, const uint64_t values[LANES]) {
  Wide *row = wide_row(w, o);
  uint32_t lanes = w->lanes;
  if (lanes == ALL_LANES) memcpy(row, values, 2 * sizeof(Row));
  else
    EACH_LANE (lane, lanes) row[lane] = values[lane];
}

// For handlers that are compiled for one width: `bits` is a constant, and not 1.
SPECIALIZED uint64_t read_as(const Row *row, int bits, int lane) {
  return bits == 64 ? ((const Wide *)row)[lane] : row->lane[lane];
}

#define WRITE_EACH_LANE(w, operand, bits, lane, value)                                             \
  do {                                                                                             \
    if ((bits) == 64) {                                                                            \
      uint64_t wide_values[LANES];                                                                 \
      for (int lane = 0; lane < LANES; lane++) wide_values[lane] = (value);                        \
      write_wide(w, operand, wide_values);                                                         \
    } else {                                                                                       \
      uint32_t narrow_values[LANES];                                                               \
      for (int lane = 0; lane < LANES; lane++)                                                     \
        narrow_values[lane] = (uint32_t)(value) & (uint32_t)low_bits(bits);                        \
      write_narrow(w, operand, narrow_values);                                                     \
    }                                                                                              \
  } while (0)

// The row of a source, or of the last one if there are fewer.
static inline const Row *source_row(const Warp *w, const Instruction *in, int index) {
  return w->rows + in->operands[min_int(in->result_count + index, in->count - 1)].row;
}

#endif
