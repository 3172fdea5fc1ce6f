// relays.h: operands that pass through registers between their copy and the matrix units, to be
// transposed or converted. A producer's threads can do that, so that the consumers never meet.
#ifndef KILN_PLAN_PIPELINE_RELAYS_H
#define KILN_PLAN_PIPELINE_RELAYS_H

#include "plan/pipeline/streams.h"

// Replaces each stream that only serves to fill an operand's buffer by a stream for that buffer,
// whose `copy` is the BUFFER_STORE, and whose `source` is the copy that it replaces. Lists the
// tiles between the two.
void add_relays(Kernel *kernel, Streams *streams, Values *tiles);

#endif
