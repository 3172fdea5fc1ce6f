// passes.h: what happens to a finished thread before it is printed.
#ifndef KILN_THREAD_PASSES_H
#define KILN_THREAD_PASSES_H

#include "thread/thread.h"

// Drops what no effect needs, terms carried round loops and out of branches included.
void prune_thread(Thread *t);

// Gives the low and the high half of a product one multiplication.
void merge_products(Thread *t);

// Computes a long stretch of arithmetic result by result, so that few terms live at once.
void order_long_runs(Thread *t);

// For a target without phis. Gives each computed term, by id, the id of the term that names its
// register. Terms that flow into each other share one wherever their lives allow, so that the
// copies at a tie, a loop's entry or a block's end are mostly of a register to itself. Those that
// remain at one place must be made in parallel.
// `peak_words` is about how many 32-bit registers the terms need at once, in their present order.
int *share_registers(Thread *t, int *peak_words);

#endif
