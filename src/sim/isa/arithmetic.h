// arithmetic.h: the operations that integers and floats share a spelling for, and the rest of each.
#ifndef KILN_SIM_ISA_ARITHMETIC_H
#define KILN_SIM_ISA_ARITHMETIC_H

#include "sim/load/decode.h"

// id, opcode, sources
#define PTX_ARITHMETIC(X)                                                                          \
  X(ADD, "add", 2)                                                                                 \
  X(SUB, "sub", 2)                                                                                 \
  X(MUL, "mul", 2)                                                                                 \
  X(MAD, "mad", 3)                                                                                 \
  X(DIV, "div", 2)                                                                                 \
  X(ABS, "abs", 1)                                                                                 \
  X(NEG, "neg", 1)                                                                                 \
  X(MIN, "min", 2)                                                                                 \
  X(MAX, "max", 2)                                                                                 \
  X(FMA, "fma", 3)                                                                                 \
  X(COPYSIGN, "copysign", 2)                                                                       \
  X(RCP, "rcp", 1)                                                                                 \
  X(SQRT, "sqrt", 1)                                                                               \
  X(RSQRT, "rsqrt", 1)                                                                             \
  X(SIN, "sin", 1)                                                                                 \
  X(COS, "cos", 1)                                                                                 \
  X(LG2, "lg2", 1)                                                                                 \
  X(EX2, "ex2", 1)                                                                                 \
  X(TANH, "tanh", 1)                                                                               \
  X(REM, "rem", 2)                                                                                 \
  X(ADDC, "addc", 2)                                                                               \
  X(SUBC, "subc", 2)                                                                               \
  X(MADC, "madc", 3)                                                                               \
  X(MUL24, "mul24", 2)                                                                             \
  X(MAD24, "mad24", 3)                                                                             \
  X(SAD, "sad", 3)                                                                                 \
  X(DP4A, "dp4a", 3)                                                                               \
  X(DP2A, "dp2a", 3)                                                                               \
  X(AND, "and", 2)                                                                                 \
  X(OR, "or", 2)                                                                                   \
  X(XOR, "xor", 2)                                                                                 \
  X(NOT, "not", 1)                                                                                 \
  X(CNOT, "cnot", 1)                                                                               \
  X(LOP3, "lop3", 4)                                                                               \
  X(SHL, "shl", 2)                                                                                 \
  X(SHR, "shr", 2)                                                                                 \
  X(SHF, "shf", 3)                                                                                 \
  X(POPC, "popc", 1)                                                                               \
  X(CLZ, "clz", 1)                                                                                 \
  X(BFIND, "bfind", 1)                                                                             \
  X(BREV, "brev", 1)                                                                               \
  X(BFE, "bfe", 3)                                                                                 \
  X(BFI, "bfi", 4)                                                                                 \
  X(SZEXT, "szext", 2)                                                                             \
  X(BMSK, "bmsk", 2)                                                                               \
  X(PRMT, "prmt", 3)

// Integers have those before FMA and from REM on; floats those before REM.
#define AS_ARITHMETIC(id, ...) DO_##id,
typedef enum { PTX_ARITHMETIC(AS_ARITHMETIC) } Arithmetic;

void sim_decode_float(Decoder *d, int source_count);

#endif
