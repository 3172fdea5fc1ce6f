// stores.h: descriptor stores, which leave through a buffer while the kernel goes on.
//
// Each becomes one or more sends: a BUFFER_STORE and a TMA_WAIT for the send before, in either
// order, and then a TMA_STORE. The first send into a fresh buffer has no wait.
#ifndef KILN_PLAN_PIPELINE_STORES_H
#define KILN_PLAN_PIPELINE_STORES_H

#include "ir/build.h"

void stage_descriptor_stores(Kernel *kernel);
// For a loop that has been put round staged stores: lets each run on into the next trip.
void keep_store_buffers(Kernel *kernel, Node *loop);
// Makes the sends that follow a loop of products wait in registers, and leave during its next run.
void defer_sends(Kernel *kernel, Region *within, int spare_registers);

#endif
