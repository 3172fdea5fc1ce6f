#include "fuzz.h"
#include "sim/sim.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  SimFault fault;
  SimModule *module = sim_load((const char *)bytes, size, &fault);
  if (module) sim_unload(module);
  return 0;
}
