#include "runtime/hip.h"

#include "runtime/driver.h"
#include "runtime/error.h"

#define AS_HIP_SYMBOL(Result, field, symbol, parameters) {#symbol, offsetof(Hip, field)},

KilnError *open_hip(Hip *hip) {
  static const char *const paths[] = {"libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6",
                                      "/opt/rocm/lib/libamdhip64.so", NULL};
  static const DriverSymbol symbols[] = {HIP_FUNCTIONS(AS_HIP_SYMBOL)};
  static const Driver driver = {"the HIP runtime", "ROCm 6.0",       "KILN_LIBHIP", paths,
                                symbols,           COUNT_OF(symbols)};
  return bind_driver(&driver, hip);
}

KilnError *hip_error(const Hip *hip, HipStatus status, const char *action) {
  if (!status) return NULL;
  hip->take_last_error(); // or a framework in the process would report it as its own
  return new_error(KILN_ERROR_SYSTEM, "cannot %s: %s (HIP error %d)", action,
                   hip->error_string(status), status);
}
