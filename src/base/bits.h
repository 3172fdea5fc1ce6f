// bits.h: small integer helpers.
#ifndef KILN_BASE_BITS_H
#define KILN_BASE_BITS_H

#include <stdbool.h>
#include <stdint.h>

static inline int min_int(int a, int b) { return a < b ? a : b; }
static inline int max_int(int a, int b) { return a > b ? a : b; }
static inline bool is_power_of_two(uint64_t x) { return x && !(x & (x - 1)); }
static inline int log2_floor(uint64_t x) { return x ? 63 - __builtin_clzll(x) : 0; }
static inline int log2_ceil(uint64_t x) { return x > 1 ? log2_floor(x - 1) + 1 : 0; }
static inline int trailing_zeros(uint64_t x) { return x ? __builtin_ctzll(x) : 64; }
static inline int divide_up(int x, int unit) { return (x + unit - 1) / unit; }
static inline int round_up(int x, int unit) { return divide_up(x, unit) * unit; }

static inline uint64_t low_bits(int count) {
  return count >= 64 ? UINT64_MAX : (UINT64_C(1) << count) - 1;
}

static inline int64_t sign_extend(uint64_t x, int bits) {
  uint64_t sign = UINT64_C(1) << (bits - 1);
  return (int64_t)(((x & low_bits(bits)) ^ sign) - sign);
}

#endif
