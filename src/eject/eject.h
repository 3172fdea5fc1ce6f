// eject.h: writes a planned kernel as Gluon source, which compiles to the same kernel again.
#ifndef KILN_EJECT_EJECT_H
#define KILN_EJECT_EJECT_H

#include "ir/ir.h"

// The kernel has been through `plan` and no later pass. It stays as it is.
void eject_kernel(Text *out, const Kernel *planned);

#endif
