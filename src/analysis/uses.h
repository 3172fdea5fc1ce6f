// uses.h: which parameters a kernel reads and writes through.
#ifndef KILN_ANALYSIS_USES_H
#define KILN_ANALYSIS_USES_H

#include "ir/ir.h"

// Sets `is_read` and `is_written` in the record. An access counts for every parameter that its
// address may be computed from; one through an address that was loaded from memory counts for none.
void find_parameter_uses(Kernel *kernel);

#endif
