// copy.c: copies from global to shared memory that threads start and do not wait for (cp.async).
#include "lower/buffer.h"
#include "target/nvidia/async.h"

enum { MIN_COPY_BYTES = 4, MAX_COPY_BYTES = 16 };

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
  const Value *pointers = operand(node, 0), *mask = operand(node, 1), *buffer = operand(node, 2);
  const Type *type = pointers->type;
  if (reaches_other_blocks(type->layout, buffer->type->shared))
    fail(l->ctx, node->at, "an asynchronous copy cannot write another CTA's shared memory");
  int width = max_int(
      min_int(node->attributes.access.vector, buffer_vector(buffer->type, type->layout)), 1);
  int bytes = width * element_bytes(buffer->type);
  Term *is_owner = block_owner_predicate(l, type->layout);
  EACH_REGISTER (reg, l, type) {
    if (reg % width) continue;
    (bytes < MIN_COPY_BYTES ? copy_now : start_copy)(
        l, node, term_and(l->thread, is_owner, inside_predicate(l, type, reg)),
        buffer_address(l, buffer, type->layout, reg), terms_of(l, pointers)[reg],
        mask ? terms_of(l, mask)[reg] : NULL, bytes);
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
