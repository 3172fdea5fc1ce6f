// steps.h: the steps of `plan`, by folder. plan.c has their order.
#ifndef KILN_PLAN_STEPS_H
#define KILN_PLAN_STEPS_H

#include "ir/build.h"

// addresses/

// Makes it a premise that descriptors without tensor maps allow wide accesses.
void assume_plain_descriptors(Kernel *kernel);
// Makes address arithmetic 64-bit where it might wrap, if the options ask for that.
void widen_addresses(Kernel *kernel);
// Turns descriptors that the kernel makes from its arguments alone into derived tensor maps.
void leave_maps_to_launcher(Kernel *kernel);
// A tile that a loop only advances by a scalar becomes its first value plus a carried scalar.
void carry_offsets(Kernel *kernel);
// Makes it a premise that parameters have their likely divisors, where that widens an access.
void assume_likely_divisors(Kernel *kernel);
// Makes a dot's operands, and then its results, move through derived tensor maps.
void derive_windows(Kernel *kernel);
// Makes it a premise that dividends are not negative, where that widens an access.
void assume_signs(Kernel *kernel);
// Sends a loop's loads of boxes whose rows are not aligned through buffers, in wide pieces.
void stage_odd_boxes(Kernel *kernel);
// Makes it a premise that accesses stay near their scalar pointers, on chips that gain by it.
void assume_near_bases(Kernel *kernel);
// Loads each element once where neighbours share an address.
void thin_loads(Kernel *kernel);
// Makes it a premise that offsets do not wrap within a row, where that saves addresses.
void share_row_addresses(Kernel *kernel);
// Stores tiles of long rows that are not aligned in wide pieces, by way of a buffer.
void shift_odd_stores(Kernel *kernel);
// Marks the loads of one such row that should get the layout of aligned ones.
void favour_straddling_loads(Kernel *kernel);
// Loads such a row in wide pieces, where the layout gives a thread long runs of it.
void straddle_odd_loads(Kernel *kernel);
// Adds a barrier between conflicting accesses that different warps make to one array.
void order_global_accesses(Kernel *kernel);

// products/

// Fails if a Gluon kernel uses a warpgroup product's result before it has waited for it.
void check_flights(Kernel *kernel);
// `acc + dot(a, b, 0)` becomes `dot(a, b, acc)`.
void fuse_accumulators(Kernel *kernel);
// Converts quantised weights and their zero points to halves, and only then subtracts.
void subtract_zero_points_late(Kernel *kernel);
// Lets the lanes that share a row of a product add up their sums after the loop.
void defer_row_sums(Kernel *kernel);
// Gives each dot a matrix instruction, with its layouts and operand buffers.
void select_dots(Kernel *kernel);
// On chips with tensor memory, moves the products there: see tensor_cores.h.
void use_tensor_memory(Kernel *kernel);

// layouts/

// Gives every open tile a layout, and converts where two choices meet.
void assign_layouts(Kernel *kernel);
// Moves a Gluon kernel's large tiles of index arithmetic past the loads that do not need them.
void sink_indices(Kernel *kernel);
// Reads a buffer again where the tile that came from it would change its layout.
void reload_conversions(Kernel *kernel);

// pipeline/

// Tells the blocks of a Gluon kernel that keeps them resident which programs are theirs.
void settle_shares(Kernel *kernel);
// Changes the default number of warps where another is plainly better.
void choose_warps(Kernel *kernel);
// Gives loops that only read and multiply a second stage, if the author asked for one.
void choose_stages(Kernel *kernel);
// Runs the programs backwards along each axis on which their loops grow longer.
void start_longest_programs_first(Kernel *kernel);
// Makes one load of the blocks of a descriptor that the kernel concatenates.
void stack_loads(Kernel *kernel);
// Sends descriptor accesses, and loads worth reading ahead, through buffers: see streams.h.
void stage_accesses(Kernel *kernel);
// Sends a large store in strips, so that it takes little room from the rings.
void cut_stores_into_strips(Kernel *kernel);
// Lets several warps issue the boxes of a Gluon kernel's stores.
void spread_stores(Kernel *kernel);
// Makes the loads that remain beside a product fetch the next trip's tile.
void load_a_trip_early(Kernel *kernel);
// Waits for each warpgroup product as late as possible.
void delay_waits(Kernel *kernel);
// Moves the loads that fill rings to warps of their own.
void split_producer(Kernel *kernel);
// Issues the remaining copies in loops some trips ahead.
void prefetch_copies(Kernel *kernel);
// Completes each remaining staged copy where it stands.
void finish_streams(Kernel *kernel);
// Lets the first product of a loop overwrite sums that start at zero.
void skip_zeroing(Kernel *kernel);

#endif
