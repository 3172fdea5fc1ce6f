// skew.h: lets the last product of each trip run beside the next trip's work.
#ifndef KILN_PLAN_PIPELINE_SKEW_H
#define KILN_PLAN_PIPELINE_SKEW_H

#include "plan/pipeline/occupancy.h"

void skew_products(Kernel *kernel, Region *consumer, const Occupancy *occupancy);

#endif
