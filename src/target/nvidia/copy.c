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

// The operands of a copy that straddles, after the buffer.
enum { ODD_ROWS = 3, ODD_BYTES, ODD_SHIFTS };

static int row_bytes(const Node *copy) {
  const Type *buffer = operand(copy, 2)->type;
  return buffer->shape.extent[copy->attributes.axis] * element_bytes(buffer);
}

// How much of a register's row lies in the piece that is `at` bytes from its first.
static Term *cut_size(Lowering *l, const Node *node, int reg, Term *shift, Term *at) {
  Thread *t = l->thread;
  Term *row = coordinate_term(l, operand(node, 0)->type->layout, reg, !node->attributes.axis);
  Term *bytes = term_of(l, operand(node, ODD_BYTES));
  Term *end = masked_size(t, term_with(t, T_NE, bytes, 0), term_add(t, bytes, shift));
  Term *left = term_signed(t, T_MAX, term_signed(t, T_SUB, end, at), term_i32(t, 0));
  return masked_size(t, term_signed(t, T_LT, row, term_of(l, operand(node, ODD_ROWS))),
                     term_with(t, T_MIN, left, MAX_COPY_BYTES));
}

// The thread with a row's last piece also copies an extra one, into which the row has been shifted.
static void copy_odd_rows(Lowering *l, const Node *node, bool is_cut) {
  Thread *t = l->thread;
  const Value *pointers = operand(node, 0), *buffer = operand(node, 2);
  const Value *shifts = operand(node, ODD_SHIFTS);
  const Layout *layout = pointers->type->layout;
  Term *is_owner = block_owner_predicate(l, layout);
  for (int reg = 0; reg < term_count(pointers->type); reg += node->attributes.access.vector) {
    Term *at = term_with(t, T_MUL, coordinate_term(l, layout, reg, node->attributes.axis),
                         element_bytes(buffer->type));
    Term *is_last = term_with(t, T_EQ, at, row_bytes(node) - MAX_COPY_BYTES);
    Term *shift = shifts ? terms_of(l, shifts)[reg] : term_i32(t, 0);
    for (int ahead = 0; ahead <= (shifts ? MAX_COPY_BYTES : 0); ahead += MAX_COPY_BYTES) {
      Term *size = ahead ? shift : term_i32(t, MAX_COPY_BYTES);
      if (is_cut) size = cut_size(l, node, reg, shift, term_with(t, T_ADD, at, ahead));
      start_sized_copy(l, node, term_and(t, is_owner, ahead ? is_last : NULL),
                       term_with(t, T_ADD, buffer_address(l, buffer, layout, reg), ahead),
                       term_with(t, T_ADD, terms_of(l, pointers)[reg], ahead), size,
                       MAX_COPY_BYTES);
    }
  }
}

// A size of its own takes each piece six more instructions, so only boxes at an edge have those.
static void copy_straddling(Lowering *l, const Node *node) {
  Thread *t = l->thread;
  int rows = operand(node, 0)->type->shape.extent[!node->attributes.axis];
  Term *is_whole =
      term_and(t, term_with(t, T_EQ, term_of(l, operand(node, ODD_ROWS)), rows),
               term_with(t, T_EQ, term_of(l, operand(node, ODD_BYTES)), row_bytes(node)));
  Instr *branch = term_equals(is_whole, 1) ? NULL : begin_if(t, term_not(t, is_whole));
  if (branch) {
    branch->uniform = true;
    copy_odd_rows(l, node, true);
    begin_else(t, branch, 0, NULL);
  }
  copy_odd_rows(l, node, false);
  if (branch) end_if(t, branch, NULL);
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
