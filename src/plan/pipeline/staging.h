// staging.h: sends descriptor accesses, and loads worth reading ahead, through buffers.
#ifndef KILN_PLAN_PIPELINE_STAGING_H
#define KILN_PLAN_PIPELINE_STAGING_H

#include "analysis/alias.h"
#include "analysis/facts.h"
#include "ir/build.h"

enum { NARROWEST_COPY_BYTES = 4 };

bool is_too_narrow_to_copy(Kernel *kernel, const Node *load, const Facts *facts);
// For a load that stands directly in a loop with this footprint. NULL if it can be read ahead.
const char *why_not_ahead(Kernel *kernel, const Node *load, const Footprint *footprint);
// Replaces the load by a read of the buffer that a copy has filled. Rows along `axis` lie late by
// their `shifts`, if there are any.
void load_through(Builder *b, Node *load, Value *buffer, Value *shifts, int axis);

#endif
