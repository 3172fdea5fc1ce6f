// printer.h: what the two halves of the LLVM printer share.
#ifndef KILN_TARGET_AMD_PRINTER_H
#define KILN_TARGET_AMD_PRINTER_H

#include "target/amd/amd.h"

typedef struct {
  Context *ctx;
  const Kernel *kernel;
  Text body, line; // the instructions so far, and the one being put together
  Text declarations, metadata;
  Map declared, scopes, locations;
  int metadata_count, serial;
  int location; // the metadata of the instruction being printed, or 0
} LlvmPrinter;

// Adds text to the line; each newline in it ends an instruction.
void llvm_write(LlvmPrinter *p, const char *text, size_t length);
void llvm_printf(LlvmPrinter *p, const char *format, ...) PRINTF_LIKE(2, 3);
// A name or a constant, without its type.
void llvm_write_term(LlvmPrinter *p, const Term *x);

// Any instruction before T_VENDOR.
void print_llvm_arithmetic(LlvmPrinter *p, const Instr *instr);

#endif
