// eject.c: the module around the kernel. The kernel keeps its name and parameters, so that a launch
// of the original serves for it too.
#include "eject/eject.h"

#include <ctype.h>
#include <string.h>

#include "eject/writer.h"

#define NVIDIA "kiln.experimental.gluon.language.nvidia"

static const struct {
  const char *name, *statement;
} imports[IMPORT_COUNT] = {
    [IMPORT_TL] = {"tl", "from kiln import language as tl"},
    [IMPORT_AMPERE] = {"ampere", "from " NVIDIA " import ampere"},
    [IMPORT_BLACKWELL] = {"blackwell", "from " NVIDIA " import blackwell"},
    [IMPORT_HOPPER] = {"hopper", "from " NVIDIA " import hopper"},
    [IMPORT_COPY] = {"async_copy", "from " NVIDIA ".ampere import async_copy"},
    [IMPORT_MBARRIER] = {"mbarrier", "from " NVIDIA ".hopper import mbarrier"},
    [IMPORT_TMA] = {"tma", "from " NVIDIA ".hopper import tma"},
};

const char *imported(Writer *w, Import module) {
  w->imports[module] = true;
  return imports[module].name;
}

void cannot_eject(Writer *w, const Node *node, const char *what) {
  fail(w->ctx, node->at, "this %s cannot be written in Gluon, which has no way to say %s",
       op_info[node->op].name, what);
}

// A leaf of a tuple is named "sizes.0" or "sizes.rows".
static const char *leaf_source(Writer *w, const char *root, const char *leaf) {
  for (const char *dot = strchr(leaf, '.'); dot; dot = strchr(dot + 1, '.')) {
    int length = (int)strcspn(dot + 1, ".");
    root =
        FORMAT(w, isdigit((unsigned char)dot[1]) ? "%s[%.*s]" : "%s.%.*s", root, length, dot + 1);
  }
  return root;
}

static const char *part_source(Writer *w, const Parameter *parameter, const char *leaf) {
  const KernelRecord *record = &w->kernel->record;
  bool is_base = parameter + 1 < record->parameters.items + record->parameters.count &&
                 parameter[1].kind == PARAMETER_PADS_NAN;
  switch (parameter->kind) {
  case PARAMETER_EXTENT: return FORMAT(w, "%s.shape[%d]", leaf, parameter->dim);
  case PARAMETER_STRIDE: return FORMAT(w, "%s.strides[%d]", leaf, parameter->dim);
  case PARAMETER_PADS_NAN: return FORMAT(w, "%s.pads_nan", leaf);
  default: return is_base ? FORMAT(w, "%s.base", leaf) : leaf;
  }
}

// Gives the parameter's leaves their phrases, and returns their types.
static Words bind_parameter(Writer *w, const char *declared, const char *name) {
  const KernelRecord *record = &w->kernel->record;
  Words types = {0};
  for (int i = 0, argument_index = -1; i < record->parameters.count; i++) {
    const Parameter *p = &record->parameters.items[i];
    if (p->window.is_present || p->argument < 0 || p->kind == PARAMETER_PROGRAMS ||
        strcspn(p->name, ".") != strlen(declared) ||
        strncmp(p->name, declared, strlen(declared)) != 0)
      continue;
    const Value *value = argument(w->kernel->body, i);
    note_of(w, value)->carrier = name;
    note_of(w, value)->phrase =
        (Phrase){part_source(w, p, leaf_source(w, name, p->name)), BINDS_ALL, NULL};
    if (p->argument != argument_index) PUSH(w->ctx, types, type_text(w->ctx, value->type));
    argument_index = p->argument;
  }
  return types;
}

// The constants are built into the body, so a launch with others must fail.
static void write_header(Writer *w, Text *out, const char *function) {
  const Kernel *kernel = w->kernel;
  int first_default = kernel->declared.count;
  while (first_default && kernel->declared.items[first_default - 1].literal) first_default--;
  Words names = {0}, values = {0};
  text_printf(out, "\n\n@gluon.jit\ndef %s(\n", function);
  for (int i = 0; i < kernel->declared.count; i++) {
    const Declared *declared = &kernel->declared.items[i];
    const char *name = reserve_name(w, declared->name);
    Words types = bind_parameter(w, declared->name, name);
    if (types.count)
      text_printf(out, "    %s,  # %s%s\n", name, words_source(w, types),
                  declared->divisor ? FORMAT(w, ":%d", declared->divisor) : "");
    else
      text_printf(out, "    %s: gl.constexpr%s,\n", name,
                  i >= first_default ? FORMAT(w, " = %s", declared->literal) : "");
    if (!declared->literal) continue;
    PUSH(w->ctx, names, name);
    PUSH(w->ctx, values, declared->literal);
  }
  text_printf(out, "):\n    gl.set_options(num_warps=%d", kernel->options.warps);
  if (kernel->options.max_registers)
    text_printf(out, ", maxnreg=%d", kernel->options.max_registers);
  if (kernel->shared_budget < kernel->chip->shared_bytes)
    text_printf(out, ", shared_budget=%d", kernel->shared_budget);
  if (kernel->record.resident_blocks)
    text_printf(out, ", resident_blocks=%d", kernel->record.resident_blocks);
  text_put(out, ")\n");
  if (names.count)
    put_wrapped(out, 1,
                FORMAT(w, "gl.static_assert([%s] == [%s], \"ejected for other constants\")",
                       words_source(w, names), words_source(w, values)));
}

static void write_preamble(Writer *w, Text *out, const char *function) {
  const Options *options = &w->kernel->options;
  text_printf(out, "\"\"\"`%s` in Gluon, as Kiln planned it for %s.\n\n", function,
              w->kernel->chip->name);
  text_put(out, "Launch it like the original, on arguments with the types and divisors beside the "
                "parameters.\n");
  if (options->cluster_blocks > 1)
    text_put(out, "Leave out num_ctas: each program is one block.\n");
  if (options->debug)
    text_put(out, "Its checks for overflow are written out: use sanitize_overflow=False.\n");
  const KernelRecord *record = &w->kernel->record;
  if (record->premises.count)
    text_put(out, "It takes for granted what the original checks at each launch: that no index is "
                  "negative or\n"
                  "overflows, and that no output overlaps an input.\n");
  for (int i = 0; record->premises.count && i < record->parameters.count; i++)
    if (record->parameters.items[i].kind == PARAMETER_PADS_NAN)
      text_printf(out, "`%s` must pad with zero, and have rows of whole 16-byte units.\n",
                  record->parameters.items[i].name);
  EACH_ITEM (parameter, record->parameters)
    if (w->kernel->has_guessed && parameter->likely_divisor > 1)
      text_printf(out, "`%s` must be a multiple of %d.\n", parameter->name,
                  parameter->likely_divisor);
  text_put(out, "\"\"\"\n\nfrom kiln.experimental import gluon\nfrom kiln.experimental.gluon "
                "import language as gl\n");
  for (int i = 0; i < IMPORT_COUNT; i++)
    if (w->imports[i]) text_printf(out, "%s\n", imports[i].statement);
}

void eject_kernel(Text *out, const Kernel *planned) {
  static const char *const taken[] = {"gl", "gluon", "range", "float"};
  Context *ctx = planned->ctx;
  if (planned->is_gluon) fail(ctx, planned->at, "%s is in Gluon already", planned->at->function);
  Kernel *kernel = clone_kernel(planned);
  prepare_for_gluon(kernel);
  Routine routine = {.body = kernel->body, .text.ctx = ctx, .depth = 1};
  Writer w = {.ctx = ctx,
              .kernel = kernel,
              .values = NEW_ARRAY(ctx, ValueNote, kernel->value_count),
              .nodes = NEW_ARRAY(ctx, NodeNote, kernel->node_count),
              .routine = &routine,
              .region = kernel->body,
              .constants.ctx = ctx,
              .routines.ctx = ctx};
  for (int i = 0; i < COUNT_OF(taken); i++) reserve_name(&w, taken[i]);
  for (int i = 0; i < IMPORT_COUNT; i++) reserve_name(&w, imports[i].name);
  place_nodes(&w);
  plan_layout_names(&w);
  suggest_roles(&w);

  const char *function = kernel->at->function;
  write_header(&w, &routine.text, function);
  reserve_name(&w, function);
  write_statements(&w, kernel->body);

  write_preamble(&w, out, function);
  text_printf(out, "%s%s%s%s", w.constants.length ? "\n" : "", text_string(&w.constants),
              text_string(&w.routines), text_string(&routine.text));
}
