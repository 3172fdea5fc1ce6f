// columns.h: takes the columns out of a tile of 32-bit offsets, on the premise that they do not
// wrap.
#ifndef KILN_PLAN_ADDRESSES_COLUMNS_H
#define KILN_PLAN_ADDRESSES_COLUMNS_H

#include "analysis/facts.h"
#include "plan/premises.h"

// Returns whether it has. The pointers keep their value, but have no facts about their operands.
bool split_off_columns(Premises *premises, const Value *pointers, const Facts *facts, int dim);

#endif
