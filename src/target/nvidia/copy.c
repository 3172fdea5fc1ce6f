// copy.c: copies from global to shared memory that threads start and do not wait for (cp.async).
#include "target/nvidia/async.h"

enum { MIN_COPY_BYTES = 4, MAX_COPY_BYTES = 16 };

// The layout with each basis turned from an index into an offset in the buffer.
static Layout offsets_layout(const Layout *layout, const SharedLayout *shared) {
  Layout offsets = *layout;
  for (Level level = 0; level < LEVEL_COUNT; level++)
    for (int i = 0; i < layout->level[level].count; i++)
      offsets.level[level].basis[i] = apply_bases(&shared->offsets, layout->level[level].basis[i]);
  return offsets;
}

// Does each aligned run of `width` registers lie side by side in the buffer?
static bool is_contiguous(const Layout *offsets, const SharedLayout *shared, int width) {
  uint32_t others = shared->origin;
  for (Level level = 0; level < LEVEL_COUNT; level++)
    for (int i = 0; i < offsets->level[level].count; i++) {
      uint32_t basis = offsets->level[level].basis[i];
      if (level != LEVEL_REGISTER || 1 << i >= width) others |= basis;
      else if (basis != UINT32_C(1) << i) return false;
    }
  for (int i = 0; i < shared->padding_count; i++)
    others |= (uint32_t)(shared->padding[i].interval | shared->padding[i].elements);
  return others % (uint32_t)width == 0;
}

static Term *element_address(Lowering *l, const Value *buffer, Term *offset) {
  Thread *t = l->thread;
  const SharedLayout *shared = buffer->type->shared;
  Term *padded = offset;
  for (int i = 0; i < shared->padding_count; i++) {
    Term *gaps = term_with(t, T_DIV, offset, shared->padding[i].interval);
    padded = term_add(t, padded, term_with(t, T_MUL, gaps, shared->padding[i].elements));
  }
  return term_add(t, term_of(l, buffer), term_with(t, T_MUL, padded, element_bytes(buffer->type)));
}

static void start_copy(Lowering *l, const Node *node, Term *when, Term *to, Term *from, Term *mask,
                       int bytes) {
  Thread *t = l->thread;
  bool skips_l1 = bytes == MAX_COPY_BYTES && node->attributes.access.cache != CACHE_CA;
  bool is_masked = mask && !term_equals(mask, 1);
  const char *text = format_string(l->ctx, "cp.async.%s.shared.global $[0], $[1], %d%s",
                                   skips_l1 ? "cg" : "ca", bytes, is_masked ? ", $2" : "");
  Term *size = is_masked ? term_select(t, mask, term_i32(t, bytes), term_i32(t, 0)) : NULL;
  ptx_effect(l, when, text, is_masked ? 3 : 2, (Term *[]){to, from, size});
}

// Less than a word cannot be copied in the background. Landing early is always right.
static void copy_now(Lowering *l, const Node *node, Term *when, Term *to, Term *from, Term *mask,
                     int bytes) {
  Term *part = term_constant(l->thread, 8 * bytes, 0);
  Transfer load = {.address = from,
                   .when = term_and(l->thread, when, mask),
                   .count = 1,
                   .parts = &part,
                   .access = node->attributes.access};
  l->target->load(l, &load);
  store_shared(l, to, when, 1, load.parts);
}

void ptx_lower_copy_async(Lowering *l, const Node *node) {
  Thread *t = l->thread;
  const Value *pointers = operand(node, 0), *mask = operand(node, 1), *buffer = operand(node, 2);
  const Type *type = pointers->type;
  const SharedLayout *shared = buffer->type->shared;
  Layout offsets = offsets_layout(type->layout, shared);
  int size = element_bytes(buffer->type);
  int width = max_int(min_int(node->attributes.access.vector, MAX_COPY_BYTES / size), 1);
  while (width > 1 && !is_contiguous(&offsets, shared, width)) width /= 2;
  Term *own = thread_part(l, &offsets), *is_owner = owner_predicate(l, type->layout);
  EACH_REGISTER (reg, l, type) {
    if (reg % width) continue;
    uint32_t offset = shared->origin ^ apply_bases(&offsets.level[LEVEL_REGISTER], (uint32_t)reg);
    (width * size < MIN_COPY_BYTES ? copy_now : start_copy)(
        l, node, term_and(t, is_owner, inside_predicate(l, type, reg)),
        element_address(l, buffer, term_with(t, T_XOR, own, offset)), terms_of(l, pointers)[reg],
        mask ? terms_of(l, mask)[reg] : NULL, width * size);
  }
}

void ptx_lower_copy_commit(Lowering *l, const Node *node) {
  (void)node;
  ptx_effect(l, NULL, "cp.async.commit_group", 0, NULL);
}

void ptx_lower_copy_wait(Lowering *l, const Node *node) {
  ptx_effect(l, NULL, format_string(l->ctx, "cp.async.wait_group %d", (int)node->attributes.number),
             0, NULL);
}

void ptx_lower_copy_arrive(Lowering *l, const Node *node) {
  const char *text = node->attributes.flags & FLAG_COUNTED
                         ? "cp.async.mbarrier.arrive.noinc.shared.b64 $[0]"
                         : "cp.async.mbarrier.arrive.shared.b64 $[0]";
  ptx_effect(l, NULL, text, TERMS(term_of(l, operand(node, 0))));
}
