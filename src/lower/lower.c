// lower.c: walks the tile IR and hands each node to its lowering.
#include "lower/ops.h"
#include "thread/passes.h"

int term_bits(const Type *type) {
  if (type->kind == TYPE_TILE) return element_bits(type);
  return type->kind == TYPE_BUFFER ? 32 : 64;
}

Term **define_terms(Lowering *l, const Value *value) {
  const Type *type = value->type;
  REQUIRE(l->ctx, l->thread->at, !is_tile(value) || type->layout);
  int count = term_count(type);
  Term **terms = l->terms[value->id] = NEW_ARRAY(l->ctx, Term *, count);
  Term *undefined = term_undefined(l->thread, term_bits(type));
  for (int i = 0; i < count; i++) terms[i] = undefined;
  return terms;
}

void define_term(Lowering *l, const Value *value, Term *term) { define_terms(l, value)[0] = term; }

void lower_node(Lowering *l, const Node *node) {
  LowerOp *lowering = l->target->ops[node->op];
  if (!lowering) lowering = common_lowerings[node->op];
  if (!lowering && node->op >= OP_ADD && node->op <= OP_LE) lowering = lower_arithmetic;
  if (!lowering)
    fail(l->ctx, node->at, "%s is not available on %s", op_info[node->op].name, l->chip->name);
  Span outer = l->thread->at;
  if (node->at) l->thread->at = node->at;
  lowering(l, node);
  for (int i = 0; i < node->results.count; i++)
    REQUIRE(l->ctx, node->at, terms_of(l, result(node, i)) != NULL);
  l->thread->at = outer;
}

const Node *lower_region(Lowering *l, const Region *body) {
  const Node *node = body->first;
  for (; node && node->op != OP_YIELD; node = node->next) lower_node(l, node);
  return node;
}

void apply_region(Lowering *l, const Region *body, Term *const *arguments, Term **results) {
  for (int i = 0; i < body->arguments.count; i++) define_term(l, argument(body, i), arguments[i]);
  const Node *yield = lower_region(l, body);
  for (int i = 0; i < yield->operands.count; i++) results[i] = term_of(l, operand(yield, i));
}

// Asked for where all lanes are still together.
static Term *warp_in_block(Lowering *l) {
  Term *thread = l->target->special(l, SPECIAL_THREAD, 0);
  Term *warp = term_with(l->thread, T_SHR, thread, log2_floor((uint64_t)l->chip->warp_size));
  Term *uniform = l->target->uniform(l, warp);
  narrow_bounds(uniform, (Bounds){warp->possible, warp->limit});
  return uniform;
}

Thread *lower_kernel(Kernel *kernel, const Target *target, void *target_state) {
  Lowering l = {.ctx = kernel->ctx,
                .kernel = kernel,
                .chip = kernel->chip,
                .target = target,
                .target_state = target_state,
                .thread = new_thread(kernel->ctx),
                .role = {.warps = kernel->options.warps},
                .terms = NEW_ARRAY(kernel->ctx, Term **, kernel->value_count),
                .uses = count_uses(kernel)};
  l.thread->at = kernel->at;
  if (target->prepare) target->prepare(&l);
  REQUIRE(l.ctx, kernel->at, kernel->body->arguments.count == kernel->record.parameters.count);
  for (int i = 0; i < kernel->body->arguments.count; i++)
    define_term(&l, argument(kernel->body, i), target->parameter(&l, i));
  l.block_warp = warp_in_block(&l);
  target->body(&l);
  prune_thread(l.thread);
  merge_products(l.thread);
  order_long_runs(l.thread);
  return l.thread;
}
