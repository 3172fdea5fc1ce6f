#include "runtime/driver.h"

#include <dlfcn.h>
#include <string.h>

#include "runtime/error.h"
#include "runtime/files.h"

// A framework may have brought a copy of its own, whose streams and memory no other copy knows.
static void *open_library(const Driver *driver) {
  const int mode = RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE;
  if (setting(driver->variable)) return dlopen(setting(driver->variable), mode);
  void *library = NULL;
  for (const char *const *path = driver->paths; !library && *path; path++)
    library = dlopen(*path, mode | RTLD_NOLOAD);
  for (const char *const *path = driver->paths; !library && *path; path++)
    library = dlopen(*path, mode);
  return library;
}

static KilnError *bind_symbols(const Driver *driver, void *library, char *table) {
  for (int i = 0; i < driver->symbol_count; i++) {
    void *function = dlsym(library, driver->symbols[i].name);
    if (!function)
      return new_error(KILN_ERROR_SYSTEM, "%s lacks %s: Kiln needs %s or later", driver->title,
                       driver->symbols[i].name, driver->oldest);
    memcpy(table + driver->symbols[i].offset, &function, sizeof function);
  }
  return NULL;
}

KilnError *bind_driver(const Driver *driver, void *table) {
  void *library = open_library(driver);
  if (!library)
    return new_error(KILN_ERROR_SYSTEM, "cannot open %s: %s\nhint: KILN_DEVICE=sim needs no GPU",
                     driver->title, dlerror());
  KilnError *error = bind_symbols(driver, library, table);
  dlclose(library);
  return error;
}
