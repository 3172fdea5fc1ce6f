// debug.c: device_print and device_assert, as calls to the driver's vprintf and __assertfail.
#include <string.h>

#include "target/nvidia/nvidia.h"

typedef LIST(Term *) Arguments;

// The generic address of a string in global memory.
static Term *string_address(Lowering *l, const char *string) {
  PtxModule *module = ptx_module(l);
  size_t size = strlen(string) + 1;
  void **name = map_slot(l->ctx, &module->strings, string, size);
  if (!*name) {
    *name = (void *)format_string(l->ctx, "kiln_string_%d", (int)module->strings.count);
    text_printf(&module->declarations, ".global .align 1 .b8 %s[%zu] = {", (const char *)*name,
                size);
    for (size_t i = 0; i < size; i++)
      text_printf(&module->declarations, "%d%s", (unsigned char)string[i],
                  i + 1 < size ? ", " : "};\n");
  }
  Term *address = term_vendor(
      l->thread, format_string(l->ctx, "mov.u64 $0, %s", (const char *)*name), 64, 0, NULL);
  return term_vendor(l->thread, "cvta.global.u64 $0, $1", 64, TERMS(address));
}

static void call(Lowering *l, const char *function, bool returns, int count,
                 Term *const *arguments) {
  Text text = {.ctx = l->ctx};
  text_put(&text, "{\n");
  for (int i = 0; i < count; i++)
    text_printf(&text, "\t.param .b%d param%d;\n\tst.param.b%d [param%d], $%d;\n",
                arguments[i]->bits, i, arguments[i]->bits, i, i);
  if (returns) text_put(&text, "\t.param .b32 retval0;\n");
  text_printf(&text, "\tcall %s%s, (", returns ? "(retval0), " : "", function);
  for (int i = 0; i < count; i++)
    text_printf(&text, "param%d%s", i, i + 1 < count ? ", " : ");\n\t}\n");
  ptx_effect(l, NULL, text_string(&text), count, arguments);
}

// The arguments lie in local memory, each aligned to its size.
static void call_printf(Lowering *l, const char *format, const Arguments *arguments) {
  Thread *t = l->thread;
  PtxModule *module = ptx_module(l);
  if (!module->local_bytes)
    text_put(
        &module->declarations,
        ".extern .func (.param .b32 count) vprintf(.param .b64 format, .param .b64 arguments);\n");
  Term *local = term_vendor(t, "mov.u64 $0, kiln_local", 64, 0, NULL);
  int offset = 0;
  for (int i = 0; i < arguments->count; i++) {
    Term *x = arguments->items[i];
    offset = round_up(offset, x->bits / 8);
    ptx_effect(l, NULL, x->bits == 64 ? "st.local.b64 $[0], $1" : "st.local.b32 $[0], $1",
               TERMS(term_with(t, T_ADD, local, offset), x));
    offset += x->bits / 8;
  }
  module->local_bytes = max_int(module->local_bytes, offset);
  call(l, "vprintf", true,
       TERMS(string_address(l, format), term_vendor(t, "cvta.local.u64 $0, $1", 64, TERMS(local))));
}

static void put_literal(Text *format, const char *text) {
  for (; *text; text++) {
    text_append(format, text, 1);
    if (*text == '%') text_put(format, "%");
  }
}

static const char *conversion_for(Context *ctx, const Type *type, bool hex) {
  int bits = element_bits(type);
  if (type->pointer_depth) return "%p";
  if (hex) return format_string(ctx, "0x%%0%d%sx", bits / 4, bits == 64 ? "ll" : "");
  if (is_float(type)) return "%f";
  return format_string(ctx, "%%%s%c", bits == 64 ? "ll" : "",
                       scalar_is_signed(type->element) ? 'i' : 'u');
}

// As C promotes the arguments of printf.
static Term *promoted(Lowering *l, Term *x, const Type *type, bool hex) {
  if (is_float(type) && !hex) return cast_term(l, x, type->element, SCALAR_F64, ROUND_DEFAULT);
  return term_resize(l->thread, x, max_int(x->bits, 32), !hex && scalar_is_signed(type->element));
}

static Arguments program_arguments(Lowering *l) {
  Arguments arguments = {0};
  for (int axis = 0; axis < 3; axis++)
    PUSH(l->ctx, arguments, l->target->special(l, SPECIAL_PROGRAM, axis));
  return arguments;
}

static const char *element_format(Lowering *l, const Node *node, int which) {
  const Type *type = operand(node, which)->type;
  Text format = {.ctx = l->ctx};
  text_put(&format, "pid (%u, %u, %u) idx (");
  for (int dim = 0; dim < type->shape.rank; dim++) {
    int digits = (int)strlen(format_string(l->ctx, "%d", type->shape.extent[dim] - 1));
    text_printf(&format, "%s%%%du", dim ? ", " : "", digits);
  }
  text_put(&format, ")");
  put_literal(&format, node->attributes.text);
  if (node->operands.count > 1) text_printf(&format, "(operand %d) ", which);
  text_printf(&format, "%s\n", conversion_for(l->ctx, type, node->attributes.flags & FLAG_HEX));
  return text_string(&format);
}

// A line for each element of a tile. As in Triton, every thread prints a scalar or a bare message.
void ptx_lower_print(Lowering *l, const Node *node) {
  if (!node->operands.count) {
    Text format = {.ctx = l->ctx};
    text_put(&format, "pid (%u, %u, %u)");
    put_literal(&format, node->attributes.text);
    text_put(&format, "\n");
    Arguments arguments = program_arguments(l);
    call_printf(l, text_string(&format), &arguments);
  }
  for (int i = 0; i < node->operands.count; i++) {
    const Type *type = operand(node, i)->type;
    const char *format = element_format(l, node, i);
    Term *owner = type->layout ? owner_predicate(l, type->layout) : NULL;
    EACH_REGISTER (reg, l, type) {
      Instr *branch =
          begin_if(l->thread, term_and(l->thread, owner, inside_predicate(l, type, reg)));
      Arguments arguments = program_arguments(l);
      for (int dim = 0; dim < type->shape.rank; dim++)
        PUSH(l->ctx, arguments, coordinate_term(l, type->layout, reg, dim));
      PUSH(
          l->ctx, arguments,
          promoted(l, terms_of(l, operand(node, i))[reg], type, node->attributes.flags & FLAG_HEX));
      call_printf(l, format, &arguments);
      end_if(l->thread, branch, NULL);
    }
  }
}

void ptx_lower_assert(Lowering *l, const Node *node) {
  Thread *t = l->thread;
  Term *fails = assertion_fails(l, operand(node, 0));
  if (term_equals(fails, 0)) return;
  if (node->attributes.flags & FLAG_PLANNED) { // any call makes ptxas serialise every wgmma
    ptx_effect(l, fails, "trap", 0, NULL);
    return;
  }
  PtxModule *module = ptx_module(l);
  if (!module->declares_assert)
    text_put(&module->declarations,
             ".extern .func __assertfail(.param .b64 message, .param .b64 file, .param .b32 line, "
             ".param .b64 function, .param .b64 char_size) .noreturn;\n");
  module->declares_assert = true;
  Span at = node->at;
  Instr *branch = begin_if(t, fails);
  Term *message = string_address(l, node->attributes.text);
  Term *file = string_address(l, at ? at->source->path : "unknown");
  Term *function = string_address(l, at && at->function ? at->function : "unknown");
  call(l, "__assertfail", false,
       TERMS(message, file, term_i32(t, at ? at->line : 0), function, term_constant(t, 64, 1)));
  end_if(t, branch, NULL);
}
