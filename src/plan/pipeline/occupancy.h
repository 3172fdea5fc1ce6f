// occupancy.h: how many blocks with a producer are to share a multiprocessor.
//
// A second block hides the first one's start, end and softmax, so it is worth more than deep rings
// or spare registers. The producer's warps must not cost a block: they hand theirs to the others.
#ifndef KILN_PLAN_PIPELINE_OCCUPANCY_H
#define KILN_PLAN_PIPELINE_OCCUPANCY_H

#include "ir/ir.h"

enum { GROUP_WARPS = 4 }; // also the number of register files in a multiprocessor

typedef struct {
  int blocks;
  int shared_bytes;       // that one of them may use
  int launch_registers;   // for each thread at the start; 0 leaves it to the assembler
  int producer_registers; // after the trade; 0 if there is none
  int spare_registers;    // that a consumer has beyond its estimated demand
} Occupancy;

typedef struct {
  int wanted_bytes, least_bytes; // of shared memory
  int thread_registers;          // for what the producer's threads copy; 0 if they do not
  int warps;                     // of the producer
  Values relayed;                // tiles that only the producer will hold
} Needs;

// If so many blocks share a multiprocessor.
int shared_bytes_of_each(const Chip *chip, int blocks);
// Could a producer whose threads copy pay for its registers?
bool may_copy_in_producer(const Kernel *kernel);
// Could the warp that drives the copy engine make small copies too?
bool may_copy_little_in_producer(const Kernel *kernel);
// Gives no blocks if the producer would cost more than it gains.
Occupancy choose_occupancy(Kernel *kernel, const Needs *needs);

#endif
