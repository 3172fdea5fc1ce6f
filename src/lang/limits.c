// limits.c: starts an evaluator, and stops one that a program would keep busy without end.
#include "lang/evaluator.h"

Evaluator *new_evaluator(Kernel *kernel, const Program *program) {
  Context *ctx = kernel->ctx;
  Evaluator *ev = NEW(ctx, Evaluator);
  *ev = (Evaluator){ctx, kernel, NEW(ctx, Builder), NEW(ctx, Session)};
  *ev->b = (Builder){.kernel = kernel, .region = kernel->body};
  Session *session = ev->session;
  session->program = program;
  session->none = new_object(ev, OBJECT_NONE);
  for (int truth = 0; truth < 2; truth++) {
    session->truth[truth] = new_object(ev, OBJECT_BOOL);
    session->truth[truth]->integer = truth;
  }
  return ev;
}

void reject_limit(Evaluator *ev, const char *what, int limit) {
  REJECT(ev, "%s is over the limit of %d", what, limit);
}

void spend_steps(Evaluator *ev, int steps) {
  if (steps > LIMIT_STEPS - ev->session->steps)
    reject_limit(ev, "the number of steps evaluated at compile time", LIMIT_STEPS);
  ev->session->steps += steps;
  if (ev->kernel->node_count > LIMIT_NODES)
    reject_limit(ev, "the number of operations in the unrolled kernel", LIMIT_NODES);
  if (ev->ctx->arena.total_bytes >> 20 > LIMIT_MEMORY_MIB)
    reject_limit(ev, "the memory of compile-time values, in MiB,", LIMIT_MEMORY_MIB);
}

void enter_nesting(Evaluator *ev) {
  spend_steps(ev, 1);
  if (++ev->session->nesting > LIMIT_NESTING)
    reject_limit(ev, "the nesting of expressions, statements and calls", LIMIT_NESTING);
}
