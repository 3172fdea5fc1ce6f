// reduce.c: reductions, scans and histograms.
#include "lang/tl/tables.h"
#include "lang/tl/tensor.h"

// The first argument, a tensor or a tuple of them, in one layout.
static Objects input_tensors(Evaluator *ev, const Call *call) {
  const Object *given = sequence_argument(ev, call, 0);
  Objects inputs = {0};
  if (!given->count) reject_argument(ev, call, 0, "a tensor or a tuple of tensors");
  for (int i = 0; i < given->count; i++) {
    PUSH(ev->ctx, inputs, to_tensor(ev, given->items[i]));
    if (!shape_equal(shape_of(inputs.items[i]), shape_of(inputs.items[0])))
      REJECT(ev, "all inputs of %s must have the same shape, not %s and %s", call->name,
             shape_text(ev->ctx, shape_of(inputs.items[0])),
             shape_text(ev->ctx, shape_of(inputs.items[i])));
  }
  broadcast_together(ev, inputs.count, inputs.items);
  return inputs;
}

static Object *like_first_argument(Evaluator *ev, const Call *call, Objects results) {
  if (!is_sequence(call->args[0])) return results.items[0];
  return tuple_object(ev, results.count, results.items);
}

// Integers may come back with the other signedness.
static void check_combined(Evaluator *ev, Node *node, const Object *combined, Objects inputs) {
  if (combined->count != inputs.count)
    REJECT(ev, "the combining function returns %d values for %d inputs", combined->count,
           inputs.count);
  Node *yield = region(node, 0)->last;
  Builder before_yield = builder_before(ev->kernel, yield);
  for (int i = 0; i < inputs.count; i++) {
    const Object *given = combined->items[i];
    const Type *wanted = element_type(ev->kernel, inputs.items[i]->type);
    if (given->type == wanted) continue;
    if (rank_of(given) || !is_integer(given) || !is_integer(inputs.items[i]) ||
        element_bits(given->type) != element_bits(wanted))
      REJECT(ev, "the combining function returns %s for an input of %s",
             type_text(ev->ctx, given->type), type_text(ev->ctx, wanted));
    yield->operands.items[i] = build_unary(&before_yield, OP_BITCAST, wanted, operand(yield, i));
  }
}

// Replaces the tensors by the results.
static void combine(Evaluator *ev, Op op, Attributes attributes, Objects tensors,
                    Object *function) {
  Values values = {0};
  Objects parameters = {0};
  for (int i = 0; i < tensors.count; i++) PUSH(ev->ctx, values, tensors.items[i]->value);
  for (int i = 0; i < 2 * tensors.count; i++)
    PUSH(ev->ctx, parameters, element_type_object(ev, tensors.items[i % tensors.count]));
  Node *node = build_node(ev->b, op, values.count, values.items);
  node->attributes = attributes;
  Object *combined = build_function_region(ev, node, function, parameters.count, parameters.items);
  check_combined(ev, node, combined, tensors);
  Object *name = op == OP_REDUCE ? sliced_layout_name(ev, tensors.items[0], attributes.axis) : NULL;
  for (int i = 0; i < tensors.count; i++) {
    const Object *x = tensors.items[i];
    const Type *type = op == OP_REDUCE ? type_without(ev, x->type, attributes.axis) : x->type;
    Object *out = tensor_object(ev, add_result(ev->kernel, node, type), x);
    tensors.items[i] = named_if_it_fits(ev, out, name);
  }
}

// One long axis takes a single exchange between warps; padding allows only one axis at a time.
static void reduce_all(Evaluator *ev, Objects tensors, Object *function) {
  const Shape *shape = shape_of(tensors.items[0]);
  Shape line = {.rank = 1, .extent = {(int)shape_elements(shape)}};
  for (int i = 0; shape->rank > 1 && !shape_is_padded(shape) && i < tensors.count; i++)
    tensors.items[i] = reshape_tensor(ev, tensors.items[i], &line);
  while (rank_of(tensors.items[0]))
    combine(ev, OP_REDUCE, (Attributes){.axis = rank_of(tensors.items[0]) - 1}, tensors, function);
}

static void reduce_tensors(Evaluator *ev, const Call *call, Objects tensors) {
  int rank = rank_of(tensors.items[0]), axis = 0;
  if (is_none(call->args[1])) {
    reduce_all(ev, tensors, call->args[2]);
  } else {
    axis = wrap_axis(ev, int_argument(ev, call, 1), rank);
    combine(ev, OP_REDUCE, (Attributes){.axis = axis}, tensors, call->args[2]);
  }
  for (int i = 0; bool_argument(ev, call, 3) && i < tensors.count; i++)
    while (rank_of(tensors.items[i]) < rank)
      tensors.items[i] = insert_axis(ev, tensors.items[i], axis);
}

static Object *reduce(Evaluator *ev, const Call *call) {
  Objects tensors = input_tensors(ev, call);
  reduce_tensors(ev, call, tensors);
  return like_first_argument(ev, call, tensors);
}

static Object *reduce_with_indices(Evaluator *ev, const Call *call) {
  Object *pair[] = {tensor_argument(ev, call, 0), NULL};
  if (is_none(call->args[1])) pair[1] = flat_positions(ev, pair[0], shape_of(pair[0]));
  else
    pair[1] =
        coordinate_tensor(ev, pair[0], wrap_axis(ev, int_argument(ev, call, 1), rank_of(pair[0])));
  reduce_tensors(ev, call, (Objects){pair, 2, 2});
  return tuple_object(ev, 2, pair);
}

static Object *scan(Evaluator *ev, const Call *call) {
  Objects tensors = input_tensors(ev, call);
  Attributes attributes = {.axis =
                               wrap_axis(ev, int_argument(ev, call, 1), rank_of(tensors.items[0])),
                           .flags = bool_argument(ev, call, 3) ? FLAG_REVERSE : 0};
  combine(ev, OP_SCAN, attributes, tensors, call->args[2]);
  return like_first_argument(ev, call, tensors);
}

// Values outside the bins are not counted, so wide ones must not wrap into them.
static Object *bin_numbers(Evaluator *ev, Object *x, int bins) {
  if (element_bits(x->type) < 64) return cast_to(ev, x, SCALAR_I32);
  Object *limit = integer_tensor(ev, bins, SCALAR_U64);
  x = cast_to(ev, x, SCALAR_U64);
  x = select_tensor(ev, tensor_binary(ev, OPERATOR_LT, x, limit), x, limit);
  return cast_to(ev, x, SCALAR_I32);
}

static Object *histogram(Evaluator *ev, const Call *call) {
  Object *x = tensor_argument(ev, call, 0), *name = is_none(call->args[3]) ? NULL : call->args[3];
  Shape bins = {.rank = 1, .extent = {int_argument(ev, call, 1)}};
  check_shape(ev, &bins);
  if (rank_of(x) != 1 || !is_integer(x)) reject_argument(ev, call, 0, "a 1-D tensor of integers");
  Object *mask = optional_tensor(ev, call, 2);
  if (mask && !has_element(mask, SCALAR_I1)) reject_argument(ev, call, 2, "a tensor of booleans");
  if (mask) mask = broadcast_to_shape(ev, mask, shape_of(x));
  Object *pair[] = {bin_numbers(ev, x, bins.extent[0]), mask};
  broadcast_together(ev, 2, pair);
  const Type *type =
      with_shape(ev->kernel, pair[0]->type, &bins, name ? resolve_layout(ev, name, &bins) : NULL);
  Value *counts = build_value(ev->b, OP_HISTOGRAM, type, NULL,
                              OPERANDS(pair[0]->value, value_or_null(pair[1])));
  return named_if_it_fits(ev, tensor_object(ev, counts, NULL), name);
}

static const Builtin builtins[] = {
    {"reduce(input, axis, combine_fn, keep_dims=False)", reduce, 0},
    {"_reduce_with_indices(input, axis, combine_fn, keep_dims=False)", reduce_with_indices, 0},
    {"associative_scan(input, axis, combine_fn, reverse=False)", scan, 0},
    {"histogram(input, num_bins, mask=None, layout=None)", histogram, 0},
};

const BuiltinTable reduce_table = {"language.tensors", BUILTINS(builtins), NULL};
