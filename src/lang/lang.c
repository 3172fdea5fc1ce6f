// lang.c: turns a program into a kernel's parameters and body.
#include <ctype.h>
#include <math.h>
#include <string.h>

#include "lang/evaluator.h"

static bool is_gluon(Evaluator *ev, Object *function) {
  if (!function->function->host) return function->function->is_gluon;
  Object *answer = host_find(ev, KILN_FIND_ATTRIBUTE, function, "_is_gluon");
  return answer && truth_of(ev, answer);
}

// Assemblers take only ASCII names, so any other byte is spelled out.
static const char *entry_name(Evaluator *ev, const char *name) {
  Text text = {.ctx = ev->ctx};
  if (!*name || isdigit((unsigned char)*name) || !strcmp(name, "_")) text_put(&text, "kernel_");
  for (const unsigned char *c = (const unsigned char *)name; *c; c++) {
    if (*c == '_' || (*c < 0x80 && isalnum(*c))) text_append(&text, (const char *)c, 1);
    else text_printf(&text, "_%02x", *c);
  }
  return text_string(&text);
}

static void declare(Evaluator *ev, const char *name, Object *argument) {
  bool has_literal = is_none(argument) || (is_number(argument) && isfinite(real_of(argument)));
  bool is_hinted = is_tensor(argument) && made_by(argument->value, OP_HINT);
  PUSH(ev->ctx, ev->kernel->declared,
       (Declared){name, has_literal ? object_repr(ev, argument) : NULL,
                  is_hinted ? argument->value->node->attributes.list[0] : 0});
}

void build_kernel(Kernel *kernel, const Program *program) {
  Evaluator *ev = new_evaluator(kernel, program);
  const Object *start = program->host ? host_start(ev) : source_start(ev);
  REQUIRE(ev->ctx, NULL, start->count > 0 && start->items[0]->kind == OBJECT_FUNCTION);
  Function *function = start->items[0]->function;
  const Ast *ast = function_ast(ev, function);
  Asts parameters = ast->function.parameters;
  ev->session->frame = new_frame(ev, function);
  ev->b->at = kernel->at = place_of(ev, ast);
  if (start->count - 1 != parameters.count)
    fail_as(ev->ctx, FAILURE_USAGE, kernel->at, "%s takes %d arguments but %d were given",
            ast->function.name, parameters.count, start->count - 1);
  kernel->is_gluon = is_gluon(ev, start->items[0]);
  if (kernel->is_gluon) kernel->record.cluster_blocks = kernel->options.cluster_blocks;
  kernel->record.name =
      entry_name(ev, program->entry_name ? program->entry_name : ast->function.name);

  Object **arguments = NEW_ARRAY(ev->ctx, Object *, parameters.count);
  int bound_count = 0;
  for (int i = 0; i < parameters.count; i++)
    arguments[i] =
        bind_described(ev, start->items[i + 1], parameters.items[i]->parameter.name, &bound_count);
  for (int i = 0; i < parameters.count; i++) {
    declare(ev, parameters.items[i]->parameter.name, arguments[i]);
    bind_name(ev, parameters.items[i]->parameter.name, arguments[i]);
  }
  run_block(ev, block_of(ast->function.body, FLOW_RETURN));
  build_node(ev->b, OP_YIELD, 0, NULL);
}
