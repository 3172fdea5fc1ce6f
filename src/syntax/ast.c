#include "syntax/ast.h"

#define AS_KIND_INFO(id, name, description) {name, description},
const AstKindInfo ast_kind_info[AST_KIND_COUNT] = {KILN_AST_KINDS(AS_KIND_INFO)};

#define AS_OPERATOR_INFO(id, spelling, method) {spelling, method},
const OperatorInfo operator_info[OPERATOR_COUNT] = {KILN_OPERATORS(AS_OPERATOR_INFO)};

typedef struct {
  void (*visit)(const Ast *child, void *state);
  void *state;
} Visitor;

static void one(const Visitor *v, const Ast *child) {
  if (child) v->visit(child, v->state);
}

static void all(const Visitor *v, Asts children) {
  for (int i = 0; i < children.count; i++) one(v, children.items[i]);
}

void visit_children(const Ast *ast, void (*visit)(const Ast *child, void *state), void *state) {
  const Visitor *v = &(Visitor){visit, state};
  switch (ast->kind) {
  case AST_FSTRING:
  case AST_AND:
  case AST_OR:
  case AST_TUPLE:
  case AST_LIST:
  case AST_SET:
  case AST_MODULE:
  case AST_DELETE:
  case AST_GLOBAL:
  case AST_NONLOCAL: all(v, ast->items); break;
  case AST_STARRED:
  case AST_AWAIT:
  case AST_YIELD:
  case AST_YIELD_FROM:
  case AST_EXPRESSION:
  case AST_RETURN: one(v, ast->value); break;
  case AST_FORMATTED: one(v, ast->formatted.value), one(v, ast->formatted.format); break;
  case AST_ATTRIBUTE: one(v, ast->attribute.value); break;
  case AST_SUBSCRIPT: one(v, ast->subscript.value), one(v, ast->subscript.index); break;
  case AST_SLICE:
    one(v, ast->slice.lower), one(v, ast->slice.upper), one(v, ast->slice.step);
    break;
  case AST_CALL:
    one(v, ast->call.callee), all(v, ast->call.arguments), all(v, ast->call.keywords);
    break;
  case AST_KEYWORD: one(v, ast->keyword.value); break;
  case AST_UNARY: one(v, ast->unary.value); break;
  case AST_BINARY: one(v, ast->binary.left), one(v, ast->binary.right); break;
  case AST_COMPARE: all(v, ast->compare.operands); break;
  case AST_CONDITIONAL:
    one(v, ast->conditional.test), one(v, ast->conditional.then);
    one(v, ast->conditional.otherwise);
    break;
  case AST_DICT: all(v, ast->dict.keys), all(v, ast->dict.values); break;
  case AST_LIST_COMPREHENSION:
  case AST_SET_COMPREHENSION:
  case AST_DICT_COMPREHENSION:
  case AST_GENERATOR:
    one(v, ast->comprehension.key), one(v, ast->comprehension.element);
    all(v, ast->comprehension.clauses);
    break;
  case AST_CLAUSE:
    one(v, ast->clause.target), one(v, ast->clause.iterable), all(v, ast->clause.conditions);
    break;
  case AST_NAMED:
  case AST_ASSIGN:
  case AST_AUGMENTED:
  case AST_ANNOTATED:
  case AST_TYPE_ALIAS:
    all(v, ast->assign.targets), one(v, ast->assign.target);
    one(v, ast->assign.annotation), one(v, ast->assign.value);
    break;
  case AST_WITH_ITEM: one(v, ast->assign.value), one(v, ast->assign.target); break;
  case AST_IF:
  case AST_WHILE:
  case AST_CASE:
    one(v, ast->branch.test), all(v, ast->branch.body), all(v, ast->branch.otherwise);
    break;
  case AST_FOR:
    one(v, ast->loop.target), one(v, ast->loop.iterable);
    all(v, ast->loop.body), all(v, ast->loop.otherwise);
    break;
  case AST_WITH: all(v, ast->with.items), all(v, ast->with.body); break;
  case AST_ASSERT: one(v, ast->assertion.test), one(v, ast->assertion.message); break;
  case AST_RAISE: one(v, ast->raise.exception), one(v, ast->raise.cause); break;
  case AST_IMPORT:
  case AST_IMPORT_FROM: all(v, ast->import.names); break;
  case AST_LAMBDA:
  case AST_FUNCTION:
    all(v, ast->function.parameters), all(v, ast->function.body);
    all(v, ast->function.decorators), one(v, ast->function.returns);
    break;
  case AST_PARAMETER: one(v, ast->parameter.annotation), one(v, ast->parameter.fallback); break;
  case AST_CLASS:
    all(v, ast->class_definition.bases), all(v, ast->class_definition.keywords);
    all(v, ast->class_definition.body), all(v, ast->class_definition.decorators);
    break;
  case AST_TRY:
    all(v, ast->attempt.body), all(v, ast->attempt.handlers);
    all(v, ast->attempt.otherwise), all(v, ast->attempt.finally);
    break;
  case AST_HANDLER: one(v, ast->handler.type), all(v, ast->handler.body); break;
  case AST_MATCH: one(v, ast->match.subject), all(v, ast->match.cases); break;
  default: break;
  }
}
