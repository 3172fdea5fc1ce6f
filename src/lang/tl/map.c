// map.c: elementwise operations that the author supplies, as assembly or as a scalar function.
#include "lang/tl/tables.h"
#include "lang/tl/tensor.h"

static Objects broadcast_sequence(Evaluator *ev, const Object *sequence) {
  Objects tensors = {0};
  for (int i = 0; i < sequence->count; i++)
    PUSH(ev->ctx, tensors, to_tensor(ev, sequence->items[i]));
  broadcast_together(ev, tensors.count, tensors.items);
  return tensors;
}

static Node *build_packed(Evaluator *ev, Op op, Objects inputs, const Call *call, int pack_index) {
  int pack = int_argument(ev, call, pack_index);
  if (pack < 1 || pack > 1024) reject_argument(ev, call, pack_index, "between 1 and 1024");
  Values values = {0};
  for (int i = 0; i < inputs.count; i++) PUSH(ev->ctx, values, inputs.items[i]->value);
  Node *node = build_node(ev->b, op, values.count, values.items);
  node->attributes.number = pack;
  return node;
}

// A result with the elements of `element`, in the shape and layout of the inputs.
static Object *add_output(Evaluator *ev, Node *node, const Object *element, Objects inputs) {
  const Object *like = inputs.count ? inputs.items[0] : NULL;
  const Type *type = like
                         ? with_shape(ev->kernel, element->type, shape_of(like), like->type->layout)
                         : element_type(ev->kernel, element->type);
  return with_const(ev, tensor_object(ev, add_result(ev->kernel, node, type), like), false);
}

static Object *inline_assembly(Evaluator *ev, const Call *call) {
  Objects inputs = broadcast_sequence(ev, sequence_argument(ev, call, 2)), outputs = {0};
  const Object *types = sequence_argument(ev, call, 3);
  Node *node = build_packed(ev, OP_ASM, inputs, call, 5);
  node->attributes.text = string_argument(ev, call, 0);
  node->attributes.detail = string_argument(ev, call, 1);
  node->attributes.flags = bool_argument(ev, call, 4) ? 0 : FLAG_IMPURE;
  for (int i = 0; i < types->count; i++) {
    if (types->items[i]->kind != OBJECT_TYPE || !types->items[i]->type)
      reject_argument(ev, call, 3, "a dtype or a tuple of dtypes");
    PUSH(ev->ctx, outputs, add_output(ev, node, types->items[i], inputs));
  }
  return is_sequence(call->args[3]) ? tuple_object(ev, outputs.count, outputs.items)
                                    : outputs.items[0];
}

static Object *map_elementwise(Evaluator *ev, const Call *call) {
  Objects inputs = broadcast_sequence(ev, call->args[1]), parameters = {0}, outputs = {0};
  if (!inputs.count) REJECT(ev, "map_elementwise needs at least one tensor");
  Node *node = build_packed(ev, OP_MAP, inputs, call, 2);
  int pack = (int)node->attributes.number;
  for (int i = 0; i < inputs.count * pack; i++)
    PUSH(ev->ctx, parameters, element_type_object(ev, inputs.items[i / pack]));
  const Object *scalars =
      build_function_region(ev, node, call->args[0], parameters.count, parameters.items);
  if (!scalars->count || scalars->count % pack)
    REJECT(ev, "the mapped function must return %d values for each result", pack);
  for (int i = 0; i < scalars->count; i++) {
    const Object *scalar = scalars->items[i];
    if (rank_of(scalar) || scalar->type != scalars->items[i - i % pack]->type)
      REJECT(ev, "the mapped function must return scalars, of one type for each result");
    if (i % pack == 0) PUSH(ev->ctx, outputs, add_output(ev, node, scalar, inputs));
  }
  return scalars->count == 1 ? outputs.items[0] : tuple_object(ev, outputs.count, outputs.items);
}

static const Builtin builtins[] = {
    {"inline_asm_elementwise(asm, constraints, args, dtype, is_pure, pack)", inline_assembly, 0},
    {"map_elementwise(scalar_fn, *args, pack=1)", map_elementwise, 0},
};

const BuiltinTable map_table = {"language.tensors", BUILTINS(builtins), NULL};
