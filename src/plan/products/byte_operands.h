// byte_operands.h: what 8-bit operands need on their way to the matrix units, which read them only
// along K, four to a word.
#ifndef KILN_PLAN_PRODUCTS_BYTE_OPERANDS_H
#define KILN_PLAN_PRODUCTS_BYTE_OPERANDS_H

#include "ir/build.h"

enum { BYTE_BLOCK = 16 }; // both functions work within squares of this side

// A product leaves a thread the columns 2t, 2t + 1, 2t + 8 and 2t + 9, and the next one wants 4t to
// 4t + 3. This renumbers K to match. Done to both operands it changes no sum, and moves no data.
Value *in_chain_order(Builder *b, Value *matrix, int depth_dim);

// For a [K, N] tile that comes from a buffer with N fastest, and goes to one with K fastest: the
// layout in which both moves are matrix instructions.
Layout transposing_layout(const Builder *b, const Type *tile);

#endif
