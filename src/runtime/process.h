// process.h: runs another program, with no shell between and with a limit on its time.
#ifndef KILN_RUNTIME_PROCESS_H
#define KILN_RUNTIME_PROCESS_H

#include "kiln.h"
#include "runtime/bytes.h"

// `command` is a path, arguments and NULL. What the program prints goes to `output`, whose bytes
// the caller frees in any case. Any end but the status 0 is a KILN_ERROR_ASSEMBLER that quotes it.
KilnError *run_program(const char *const *command, int seconds, ByteWriter *output);

#endif
