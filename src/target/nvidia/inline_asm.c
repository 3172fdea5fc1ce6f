// inline_asm.c: an author's own PTX, applied to groups of elements.
//
// As in Triton, each result and then each operand supplies `pack` elements, narrow ones sharing a
// register of up to 32 bits, and the constraints name those registers in that order.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "target/nvidia/nvidia.h"

// The text may use any instruction that the chip had when this version came out.
enum { AUTHOR_VERSION = 83 };

typedef struct {
  bool is_output, is_immediate;
  int bits;
  int matches; // the output whose register an input starts in, or -1
} Constraint;

typedef struct {
  const Node *node;
  int pack, outputs;
  LIST(Constraint) constraints;
  int *output_bits;
} Assembly;

static int elements_per_register(const Assembly *a, const Value *value) {
  int bits = term_bits(value->type);
  return bits == 1 ? 1 : min_int(max_int(32 / bits, 1), a->pack);
}

static int registers_of(const Assembly *a, const Values *values) {
  int count = 0;
  for (int i = 0; i < values->count; i++)
    count += a->pack / elements_per_register(a, values->items[i]);
  return count;
}

static Constraint parse_constraint(Lowering *l, const Assembly *a, const char *text,
                                   size_t length) {
  Constraint c = {.is_output = *text == '=', .matches = -1};
  const char *letter = text + strspn(text, "=&");
  if (isdigit((unsigned char)*letter)) {
    long matched = strtol(letter, NULL, 10);
    if (matched < a->outputs)
      return (Constraint){.bits = a->constraints.items[matched].bits, .matches = (int)matched};
  }
  c.is_immediate = !c.is_output && (*letter == 'n' || *letter == 'i');
  if (*letter == 'b') c.bits = 1;
  if (*letter == 'h' || *letter == 'c') c.bits = 16;
  if (*letter == 'r' || *letter == 'f') c.bits = 32;
  if (*letter == 'l' || *letter == 'd' || c.is_immediate) c.bits = 64;
  if (!c.bits || (c.is_output && a->outputs < a->constraints.count))
    fail(l->ctx, a->node->at,
         "inline assembly has the constraint '%.*s'\nhint: outputs such as =r come first; the "
         "letters are b, c, h, r, f, l, d and n",
         (int)length, text);
  return c;
}

static Assembly parse_assembly(Lowering *l, const Node *node) {
  Assembly a = {.node = node, .pack = max_int((int)node->attributes.number, 1)};
  if (!is_power_of_two((uint64_t)a.pack))
    fail(l->ctx, node->at, "inline assembly's pack must be a power of 2, got %d", a.pack);
  for (const char *text = node->attributes.detail; *(text += strspn(text, ", \t\n"));) {
    size_t length = strcspn(text, ",");
    if (*text != '~') {
      PUSH(l->ctx, a.constraints, parse_constraint(l, &a, text, length));
      a.outputs += *text == '=';
    }
    text += length;
  }
  int outputs = registers_of(&a, &node->results), inputs = registers_of(&a, &node->operands);
  if (a.outputs != outputs || a.constraints.count != outputs + inputs)
    fail(l->ctx, node->at,
         "inline assembly has constraints for %d outputs and %d inputs, but its values take %d and "
         "%d registers",
         a.outputs, a.constraints.count - a.outputs, outputs, inputs);
  a.output_bits = NEW_ARRAY(l->ctx, int, outputs);
  for (int i = 0; i < outputs; i++) a.output_bits[i] = a.constraints.items[i].bits;
  return a;
}

// Reads the $N, ${N} or ${N:modifier} that starts at `*cursor`.
static int parse_reference(Lowering *l, const Assembly *a, const char **cursor) {
  const char *digits = *cursor + 1 + ((*cursor)[1] == '{');
  char *end;
  long number = strtol(digits, &end, 10);
  const char *brace = (*cursor)[1] == '{' ? strchr(end, '}') : end - 1;
  if (!isdigit((unsigned char)*digits) || !brace || number >= a->constraints.count)
    fail(l->ctx, a->node->at, "inline assembly has %d operands, and no '%.*s'",
         a->constraints.count, (int)strcspn(*cursor, " ,;\n"), *cursor);
  *cursor = brace + 1;
  return (int)number;
}

static const char *template_for(Lowering *l, const Assembly *a, Term *const *inputs) {
  Text text = {.ctx = l->ctx};
  for (int i = a->outputs; i < a->constraints.count; i++) {
    Constraint c = a->constraints.items[i];
    if (c.matches >= 0 && c.bits == 1) text_printf(&text, "mov.pred $%d, $%d;\n", c.matches, i);
    else if (c.matches >= 0) text_printf(&text, "mov.b%d $%d, $%d;\n", c.bits, c.matches, i);
  }
  for (const char *cursor = a->node->attributes.text; *cursor;) {
    size_t plain = strncmp(cursor, "$$", 2) == 0 ? 2 : strcspn(cursor, "$");
    text_append(&text, cursor, plain);
    cursor += plain;
    if (plain) continue;
    int i = parse_reference(l, a, &cursor);
    if (!a->constraints.items[i].is_immediate) text_printf(&text, "$%d", i);
    else if (is_constant(inputs[i - a->outputs]))
      text_printf(&text, "%lld", (long long)inputs[i - a->outputs]->possible);
    else fail(l->ctx, a->node->at, "operand $%d of inline assembly must be a constant", i);
  }
  text_put(&text, "\n");
  return text_string(&text);
}

static void gather_inputs(Lowering *l, const Assembly *a, const Pack *pack, Term **inputs) {
  Thread *t = l->thread;
  const Constraint *c = a->constraints.items + a->outputs;
  for (int i = 0; i < a->node->operands.count; i++) {
    const Value *x = operand(a->node, i);
    int group = elements_per_register(a, x);
    for (int first = 0; first < a->pack; first += group, c++) {
      Term *parts[4];
      for (int j = 0; j < group; j++) parts[j] = pack_element(l, pack, x, first + j);
      *inputs++ = term_resize(t, term_pack(t, group, parts), c->bits,
                              c->is_immediate && scalar_is_signed(x->type->element));
    }
  }
}

static void scatter_outputs(Lowering *l, const Assembly *a, int first, Term *const *outputs) {
  for (int i = 0; i < a->node->results.count; i++) {
    const Value *x = result(a->node, i);
    int group = elements_per_register(a, x), bits = term_bits(x->type);
    for (int reg = first; reg < first + a->pack; reg += group) {
      Term *whole = term_resize(l->thread, *outputs++, group * bits, false);
      for (int j = 0; j < group && reg + j < term_count(x->type); j++)
        terms_of(l, x)[reg + j] =
            group == 1 ? whole : term_extract(l->thread, whole, j * bits, bits);
    }
  }
}

void ptx_lower_asm(Lowering *l, const Node *node) {
  Assembly a = parse_assembly(l, node);
  int input_count = a.constraints.count - a.outputs;
  Term **inputs = NEW_ARRAY(l->ctx, Term *, input_count);
  int *registers = NEW_ARRAY(l->ctx, int, a.pack);
  for (int i = 0; i < node->results.count; i++) define_terms(l, result(node, i));
  const Type *type = node->results.count    ? result(node, 0)->type
                     : node->operands.count ? operand(node, 0)->type
                                            : scalar_type(l->kernel, SCALAR_I32);
  for (int first = 0; first < term_count(type); first += a.pack) {
    bool exists = false;
    for (int i = 0; i < a.pack; i++) { // a pack that is not full repeats an element
      registers[i] = min_int(first + i, term_count(type) - 1);
      exists = exists || register_exists(l, type, registers[i]);
    }
    if (!exists) continue;
    Pack pack = begin_pack(l, node, type, a.pack, registers);
    gather_inputs(l, &a, &pack, inputs);
    VendorInstr instr = {.text = template_for(l, &a, inputs),
                         .effect =
                             node->attributes.flags & FLAG_IMPURE ? EFFECT_WRITES : EFFECT_READS,
                         .operand_count = input_count,
                         .operands = inputs,
                         .result_count = a.outputs,
                         .result_list = a.output_bits,
                         .version = AUTHOR_VERSION};
    scatter_outputs(l, &a, first, end_pack(l, &pack, a.outputs, add_vendor(l->thread, &instr)));
  }
}
