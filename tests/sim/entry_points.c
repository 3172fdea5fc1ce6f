// Gives the Python tests the simulator's own interface, which libkiln does not export.
#include "sim/sim.h"

typedef void (*EntryPoint)(void);

const EntryPoint entry_points[] = {(EntryPoint)sim_load,       (EntryPoint)sim_unload,
                                   (EntryPoint)sim_entry,      (EntryPoint)sim_launch,
                                   (EntryPoint)sim_fault_name, (EntryPoint)sim_encode_tensor_map};
