// targets.h: from the names that users give to the chips' records.
#ifndef KILN_API_TARGETS_H
#define KILN_API_TARGETS_H

#include "chip/chip.h"
#include "kiln.h"

// `name` as for kiln_target.
KilnError *choose_chip(const char *name, const Chip **chip);

#endif
