// driver.h: a vendor's driver, which is opened at run time and then stays in the process.
#ifndef KILN_RUNTIME_DRIVER_H
#define KILN_RUNTIME_DRIVER_H

#include "kiln.h"

typedef struct {
  const char *name;
  size_t offset; // of its field in a table of functions
} DriverSymbol;

typedef struct {
  const char *title;        // "the CUDA driver"
  const char *oldest;       // "CUDA 12.0"
  const char *variable;     // that gives the library's path
  const char *const *paths; // to try otherwise; ends in NULL
  const DriverSymbol *symbols;
  int symbol_count;
} Driver;

KilnError *bind_driver(const Driver *driver, void *table);

#endif
