// arguments.c: the kernel's run-time arguments become parameters of its machine code.
#include "lang/tl/descriptor.h"

Object *add_kernel_parameter(Evaluator *ev, const KernelArgument *described, Parameter parameter,
                             const Type *type) {
  parameter.name = described->name;
  parameter.argument = described->index;
  parameter.element = type->element;
  PUSH(ev->ctx, ev->kernel->record.parameters, parameter);
  Value *value = add_argument(ev->kernel, ev->kernel->body, type);
  value->name = described->name;
  return tensor_object(ev, value, described->is_descriptor ? NULL : described->type);
}

Object *bind_kernel_argument(Evaluator *ev, const KernelArgument *described) {
  if (described->is_descriptor) return bind_descriptor(ev, described);
  const Object *type = described->type;
  if (!type->type || rank_of(type))
    REJECT(ev, "the argument `%s` must be a scalar, a pointer or a descriptor", described->name);
  Parameter parameter = {.kind = is_pointer(type) ? PARAMETER_POINTER : PARAMETER_SCALAR};
  if (described->divisor < -1 && !is_pointer(type) && scalar_is_signed(type->type->element) &&
      !is_float(type->type))
    parameter.likely_divisor = (int)(described->divisor & -(int64_t)described->divisor & INT32_MAX);
  Object *x = add_kernel_parameter(ev, described, parameter, type->type);
  if (described->divisor < 2 || is_float(x->type)) return x;
  return hint_tensor(ev, x, HINT_MULTIPLE_OF, &(int){described->divisor & -described->divisor});
}
