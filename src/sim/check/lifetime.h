// lifetime.h: a block's shared memory exists only from its start to its end.
#ifndef KILN_SIM_CHECK_LIFETIME_H
#define KILN_SIM_CHECK_LIFETIME_H

#include "sim/check/order.h"

// Call for an access by another block, or by a copy that signals an mbarrier.
void sim_note_guest(const Access *access, Block *block);
// Call when the block's last warp ends.
void sim_check_block_end(Warp *w);

#endif
