// scalar.h: the element types, and exact conversion to and from every float format.
#ifndef KILN_BASE_SCALAR_H
#define KILN_BASE_SCALAR_H

#include <stdbool.h>
#include <stdint.h>

typedef enum { CLASS_BOOL, CLASS_SIGNED, CLASS_UNSIGNED, CLASS_FLOAT } ScalarClass;

// How a float format spends its extreme codes.
typedef enum {
  SPECIALS_IEEE,        // the top exponent holds infinities and NaNs
  SPECIALS_NAN_ON_TOP,  // no infinity; the largest magnitude is NaN
  SPECIALS_NAN_AT_ZERO, // no infinity; the code of -0 is NaN
  SPECIALS_NONE,
} FloatSpecials;

// id, name in a signature, name of the dtype, class, bits, fraction bits, bias, specials
#define KILN_SCALARS(X)                                                                            \
  X(I1, "i1", "int1", BOOL, 1, 0, 0, NONE)                                                         \
  X(I8, "i8", "int8", SIGNED, 8, 0, 0, NONE)                                                       \
  X(I16, "i16", "int16", SIGNED, 16, 0, 0, NONE)                                                   \
  X(I32, "i32", "int32", SIGNED, 32, 0, 0, NONE)                                                   \
  X(I64, "i64", "int64", SIGNED, 64, 0, 0, NONE)                                                   \
  X(U8, "u8", "uint8", UNSIGNED, 8, 0, 0, NONE)                                                    \
  X(U16, "u16", "uint16", UNSIGNED, 16, 0, 0, NONE)                                                \
  X(U32, "u32", "uint32", UNSIGNED, 32, 0, 0, NONE)                                                \
  X(U64, "u64", "uint64", UNSIGNED, 64, 0, 0, NONE)                                                \
  X(F8E4M3, "fp8e4nv", "fp8e4nv", FLOAT, 8, 3, 7, NAN_ON_TOP)                                      \
  X(F8E5M2, "fp8e5", "fp8e5", FLOAT, 8, 2, 15, IEEE)                                               \
  X(F8E4B15, "fp8e4b15", "fp8e4b15", FLOAT, 8, 3, 15, NONE)                                        \
  X(F8E4B8, "fp8e4b8", "fp8e4b8", FLOAT, 8, 3, 8, NAN_AT_ZERO)                                     \
  X(F8E5B16, "fp8e5b16", "fp8e5b16", FLOAT, 8, 2, 16, NAN_AT_ZERO)                                 \
  X(F16, "fp16", "fp16", FLOAT, 16, 10, 15, IEEE)                                                  \
  X(BF16, "bf16", "bf16", FLOAT, 16, 7, 127, IEEE)                                                 \
  X(F32, "fp32", "fp32", FLOAT, 32, 23, 127, IEEE)                                                 \
  X(F64, "fp64", "fp64", FLOAT, 64, 52, 1023, IEEE)

#define AS_SCALAR_ENUM(id, ...) SCALAR_##id,
typedef enum { KILN_SCALARS(AS_SCALAR_ENUM) SCALAR_COUNT } Scalar;

typedef struct {
  const char *signature_name, *dtype_name;
  ScalarClass class;
  int bits, fraction_bits, bias;
  FloatSpecials specials;
} ScalarInfo;

extern const ScalarInfo scalar_info[SCALAR_COUNT];

static inline int scalar_bits(Scalar s) { return scalar_info[s].bits; }
static inline int scalar_bytes(Scalar s) { return (scalar_info[s].bits + 7) / 8; }
static inline bool scalar_is_float(Scalar s) { return scalar_info[s].class == CLASS_FLOAT; }
static inline bool scalar_is_signed(Scalar s) { return scalar_info[s].class == CLASS_SIGNED; }

// `bits` is 1, 8, 16, 32 or 64.
Scalar integer_scalar(int bits, bool is_signed);

typedef enum {
  ROUND_DEFAULT, // nearest even for floats, toward zero for integers; free to fuse
  ROUND_NEAREST,
  ROUND_TO_ZERO,
  ROUND_DOWN,
  ROUND_UP,
} Rounding;

double decode_float(Scalar format, uint64_t code);
// Rounds once. With `saturate`, and in formats without infinity, overflow gives the largest value.
uint64_t encode_float(Scalar format, double value, Rounding rounding, bool saturate);

#endif
