// copy.c: copies from global to shared memory that threads start and do not wait for (cp.async).
#include "lower/buffer.h"
#include "target/nvidia/async.h"

enum { MIN_COPY_BYTES = 4, MAX_COPY_BYTES = 16 };

// Reads `size` of the bytes, and fills the rest with zeros.
static void start_sized_copy(Lowering *l, const Node *node, Term *when, Term *to, Term *from,
                             Term *size, int bytes) {
  bool skips_l1 = bytes == MAX_COPY_BYTES && node->attributes.access.cache != CACHE_CA;
  bool is_cut = !term_equals(size, (uint64_t)bytes);
  const char *text = format_string(l->ctx, "cp.async.%s.shared.global $[0], $[1], %d%s",
                                   skips_l1 ? "cg" : "ca", bytes, is_cut ? ", $2" : "");
  ptx_effect(l, when, text, is_cut ? 3 : 2, (Term *[]){to, from, size});
}

static Term *masked_size(Thread *t, Term *mask, Term *size) {
  return mask ? term_select(t, mask, size, term_i32(t, 0)) : size;
}

static void start_copy(Lowering *l, const Node *node, Term *when, Term *to, Term *from, Term *mask,
                       int bytes) {
  Term *size = masked_size(l->thread, mask, term_i32(l->thread, bytes));
  start_sized_copy(l, node, when, to, from, size, bytes);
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

static int row_bytes(const Node *copy) {
  const Type *buffer = operand(copy, 2)->type;
  return buffer->shape.extent[copy->attributes.axis] * element_bytes(buffer);
}

// What to read of the piece `at` bytes into a row's first. `bytes` is the row's length if that may
// be cut. Either way, a piece that holds nothing of the row is not touched.
static Term *piece_size(Thread *t, Term *bytes, Term *shift, Term *at, bool is_extra) {
  Term *whole = term_i32(t, MAX_COPY_BYTES);
  if (!bytes) return masked_size(t, is_extra ? term_with(t, T_NE, shift, 0) : NULL, whole);
  Term *end = masked_size(t, term_with(t, T_NE, bytes, 0), term_add(t, bytes, shift));
  Term *left = term_signed(t, T_MAX, term_signed(t, T_SUB, end, at), term_i32(t, 0));
  return term_signed(t, T_MIN, left, whole);
}

// The thread with a row's last piece also copies an extra one, into which the row has been shifted.
static void copy_odd_rows(Lowering *l, const Node *node, Term *bytes) {
  Thread *t = l->thread;
  const Value *pointers = operand(node, 0), *mask = operand(node, 1), *buffer = operand(node, 2);
  const Value *shifts = operand(node, 4);
  const Layout *layout = pointers->type->layout;
  Term *is_owner = block_owner_predicate(l, layout);
  for (int reg = 0; reg < term_count(pointers->type); reg += node->attributes.access.vector) {
    Term *at = term_with(t, T_MUL, coordinate_term(l, layout, reg, node->attributes.axis),
                         element_bytes(buffer->type));
    Term *is_last = term_with(t, T_EQ, at, row_bytes(node) - MAX_COPY_BYTES);
    Term *shift = shifts ? terms_of(l, shifts)[reg] : term_i32(t, 0);
    for (int ahead = 0; ahead <= (shifts ? MAX_COPY_BYTES : 0); ahead += MAX_COPY_BYTES) {
      Term *size = piece_size(t, bytes, shift, term_with(t, T_ADD, at, ahead), ahead);
      start_sized_copy(l, node, term_and(t, is_owner, ahead ? is_last : NULL),
                       term_with(t, T_ADD, buffer_address(l, buffer, layout, reg), ahead),
                       term_with(t, T_ADD, terms_of(l, pointers)[reg], ahead),
                       masked_size(t, mask ? terms_of(l, mask)[reg] : NULL, size), MAX_COPY_BYTES);
    }
  }
}

// A size that varies takes six more instructions, so only boxes at the rows' end have one.
static void copy_straddling(Lowering *l, const Node *node) {
  Thread *t = l->thread;
  Term *left = term_of(l, operand(node, 3));
  int reach = row_bytes(node) + (operand(node, 4) ? MAX_COPY_BYTES : 0);
  Instr *branch = begin_if(t, term_with(t, T_LT, left, reach));
  branch->uniform = true;
  copy_odd_rows(l, node, term_with(t, T_MIN, left, row_bytes(node)));
  begin_else(t, branch, 0, NULL);
  copy_odd_rows(l, node, NULL);
  end_if(t, branch, NULL);
}

void ptx_lower_copy_async(Lowering *l, const Node *node) {
  if (node->attributes.flags & FLAG_STRADDLES) {
    copy_straddling(l, node);
    return;
  }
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
