// printer.h: what the two halves of the PTX printer share.
#ifndef KILN_TARGET_NVIDIA_PRINTER_H
#define KILN_TARGET_NVIDIA_PRINTER_H

#include "target/nvidia/nvidia.h"

typedef enum { BANK_PREDICATE, BANK_16, BANK_32, BANK_64, BANK_COUNT } Bank;

typedef struct {
  Bank bank;
  int number; // from 1
} Register;

typedef struct {
  Context *ctx;
  const Kernel *kernel;
  Text text;         // the kernel's instructions
  const int *shares; // see `share_registers`
  int *numbers;      // of each shared register in its bank, once it has been printed
  int used[BANK_COUNT];
  bool *holds_sums;    // by shared register: see `retype_sums`
  int *overwritten_in; // for each shared register, the last parallel move that wrote it
  int version, label_count, move_count;
  LIST(const char *) files;
  Span at; // of the last .loc
  bool pairs_fp32;
} PtxPrinter;

Register ptx_register(PtxPrinter *p, const Term *x);
Register ptx_temporary(PtxPrinter *p, Bank bank);
void put_register(PtxPrinter *p, Register reg);
// A register, or the bits of a constant.
void put_term(PtxPrinter *p, const Term *x);
void put_decimal(PtxPrinter *p, int64_t number);

// Any instruction before T_VENDOR.
void print_ptx_arithmetic(PtxPrinter *p, const Instr *instr);
// Whether Blackwell can do this and the next instruction in one, which the second function prints.
bool begins_fp32_pair(const Instr *instr);
void print_fp32_pair(PtxPrinter *p, const Instr *instr);

#endif
