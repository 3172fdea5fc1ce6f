// statements.c: regions become blocks and functions, and what they carry becomes assignments.
#include <string.h>

#include "eject/writer.h"

static void put_line(Writer *w, const char *line) {
  put_wrapped(&w->routine->text, w->routine->depth, line);
}

Phrase node_phrase(Writer *w, const Node *node) {
  Phrase phrase = arithmetic_phrase(w, node);
  if (!phrase.text) phrase = shape_phrase(w, node);
  if (!phrase.text) phrase = access_phrase(w, node);
  if (!phrase.text) cannot_eject(w, node, "it");
  return node->results.count == 1 && inferred_layout(w, node)
             ? converted(w, phrase, result(node, 0))
             : phrase;
}

static void put_result(Writer *w, const Node *node, const char *source) {
  Words names = {0};
  for (int i = 0; i < node->results.count; i++)
    PUSH(w->ctx, names, hold(w, result(node, i), w->nodes[node->id].end));
  put_line(w, names.count ? FORMAT(w, "%s = %s", words_source(w, names), source) : source);
}

static void write_plain(Writer *w, const Node *node) {
  Phrase phrase = node_phrase(w, node);
  int count = node->results.count;
  if (count == 1 && !note_of(w, result(node, 0))->uses) {
    put_line(w, phrase.text);
    return;
  }
  put_result(w, node, phrase.text);
  if (count == 1) note_of(w, result(node, 0))->phrase.layout = phrase.layout;
  for (int i = 0; count > 1 && inferred_layout(w, node) && i < count; i++) {
    Phrase own = read_variable(w, result(node, i));
    put_line(w, FORMAT(w, "%s = %s", own.text, converted(w, own, result(node, i)).text));
  }
}

// Assignments that happen at once.

static Words passed_sources(Writer *w, Value *const *values, int count) {
  Words sources = {0};
  for (int i = 0; i < count; i++) PUSH(w->ctx, sources, natural_source(w, values[i]));
  return sources;
}

static bool is_read_by_others(Words sources, int own, const char *name) {
  for (int i = 0; i < sources.count; i++)
    if (i != own && sources.items[i] && mentions(sources.items[i], name)) return true;
  return false;
}

// One by one, as far as some order allows that.
static void assign_together(Writer *w, Value *const *targets, Words sources) {
  for (int i = 0; i < sources.count; i++) {
    const char *name = note_of(w, targets[i])->carrier, *source = sources.items[i];
    if (!source) continue;
    bool is_there = strcmp(name, source) == 0;
    if (!is_there && is_read_by_others(sources, i, name)) continue;
    if (!is_there) put_line(w, FORMAT(w, "%s = %s", name, source));
    sources.items[i] = NULL;
    i = -1;
  }
  Words names = {0}, rest = {0};
  for (int i = 0; i < sources.count; i++) {
    if (!sources.items[i]) continue;
    PUSH(w->ctx, names, note_of(w, targets[i])->carrier);
    PUSH(w->ctx, rest, sources.items[i]);
  }
  if (names.count)
    put_line(w, FORMAT(w, "%s = (%s)", words_source(w, names), words_source(w, rest)));
}

// Control flow.

// What the region yields goes to the variables of `targets`.
static void write_block(Writer *w, const char *header, const Region *body, Value *const *targets) {
  Routine *routine = w->routine;
  size_t before = routine->text.length;
  put_line(w, header);
  size_t start = routine->text.length;
  routine->depth++;
  const Region *outer = w->region;
  w->region = body;
  write_statements(w, body);
  const Values *yielded = &body->last->operands;
  assign_together(w, targets, passed_sources(w, yielded->items, yielded->count));
  w->region = outer;
  if (routine->text.length == start && strcmp(header, "else:") == 0)
    routine->text.bytes[routine->text.length = before] = 0;
  else if (routine->text.length == start) put_line(w, "pass");
  routine->depth--;
}

static void write_if(Writer *w, const Node *node) {
  const char *test = phrase_of(w, operand(node, 0)).text;
  if (node->attributes.flags & FLAG_PLANNED) test = FORMAT(w, "gl.likely(%s)", test);
  for (int i = 0; i < node->results.count; i++) hold(w, result(node, i), w->nodes[node->id].end);
  write_block(w, FORMAT(w, "if %s:", test), region(node, 0), node->results.items);
  write_block(w, "else:", region(node, 1), node->results.items);
}

static void start_carrying(Writer *w, const Node *loop, Value *const *initial,
                           Value *const *carried) {
  Words sources = passed_sources(w, initial, loop->results.count);
  for (int i = 0; i < sources.count; i++) hold(w, carried[i], w->nodes[loop->id].start);
  assign_together(w, carried, sources);
}

static void pass_variables(Writer *w, Value *const *from, Value *const *to, int count,
                           const Region *scope) {
  for (int i = 0; i < count; i++) pass_variable(w, from[i], to[i], scope);
}

static const char *range_source(Writer *w, const Node *loop) {
  Words bounds = {0};
  for (int i = 0; i < 3; i++) PUSH(w->ctx, bounds, natural_source(w, operand(loop, i)));
  if (strcmp(bounds.items[2], "1") == 0) bounds.count--;
  if (!loop->attributes.mode) return FORMAT(w, "range(%s)", words_source(w, bounds));
  return FORMAT(w, "gl.range(%s, loop_unroll_factor=%d)", words_source(w, bounds),
                loop->attributes.mode);
}

static void write_for(Writer *w, const Node *loop) {
  const Region *body = region(loop, 0), *outer = w->region;
  Value *const *carried = body->arguments.items + 1;
  const char *range = range_source(w, loop);
  start_carrying(w, loop, loop->operands.items + 3, carried);
  pass_variables(w, carried, carried, loop->results.count, body);
  // Python's index outlives its loop, so its name is never used again.
  const Value *index = argument(body, 0);
  ValueNote *note = note_of(w, index);
  note->carrier = reserve_name(w, index->name ? index->name : note->role);
  note->phrase = (Phrase){note->carrier, BINDS_ALL, NULL};
  write_block(w, FORMAT(w, "for %s in %s:", note->carrier, range), body, carried);
  pass_variables(w, carried, loop->results.items, loop->results.count, outer);
}

// Functions.

typedef struct {
  const char *name;
  Words parameters, captures;
} Defined;

// Returns the first `result_count` of what the region yields. Equal functions are written once.
static Defined define_function(Writer *w, const char *wish, const Region *body, int result_count) {
  Routine routine = {.body = body, .text.ctx = w->ctx, .depth = 1, .outer = w->routine};
  const Region *outer = w->region;
  w->routine = &routine;
  w->region = body;
  Defined defined = {0};
  Words returned = {0}, all = {0};
  for (int i = 0; i < body->arguments.count; i++) {
    const Value *parameter = argument(body, i);
    if (!note_of(w, parameter)->carrier) hold(w, parameter, w->nodes[body->owner->id].start);
    PUSH(w->ctx, defined.parameters, note_of(w, parameter)->carrier);
    PUSH(w->ctx, all, note_of(w, parameter)->carrier);
  }
  write_statements(w, body);
  for (int i = 0; i < result_count; i++)
    PUSH(w->ctx, returned, phrase_of(w, operand(body->last, i)).text);
  if (result_count) put_line(w, FORMAT(w, "return %s", words_source(w, returned)));
  if (!routine.text.length) put_line(w, "pass");
  w->routine = routine.outer;
  w->region = outer;
  defined.captures = routine.captures;
  for (int i = 0; i < routine.captures.count; i++) PUSH(w->ctx, all, routine.captures.items[i]);
  const char *key = FORMAT(w, "%s\n%s", words_source(w, all), text_string(&routine.text));
  void **name = map_slot(w->ctx, &w->routine_names, key, strlen(key));
  if (!*name) {
    *name = (void *)reserve_name(w, wish);
    text_put(&w->routines, "\n\n@gluon.jit\n");
    put_wrapped(&w->routines, 0,
                FORMAT(w, "def %s(%s):", (const char *)*name, words_source(w, all)));
    text_put(&w->routines, text_string(&routine.text));
  }
  defined.name = *name;
  return defined;
}

static const char *call_source(Writer *w, Defined defined) {
  return FORMAT(w, "%s(%s%s%s)", defined.name, words_source(w, defined.parameters),
                defined.parameters.count && defined.captures.count ? ", " : "",
                words_source(w, defined.captures));
}

const char *function_source(Writer *w, const Region *body) {
  Defined defined = define_function(w, body->owner->op == OP_MAP ? "each" : "combine", body,
                                    body->last->operands.count);
  if (!defined.captures.count) return defined.name;
  return FORMAT(w, "(lambda %s: %s)", words_source(w, defined.parameters), call_source(w, defined));
}

static const char *test_source(Writer *w, const Region *test) {
  for (const Node *node = test->first; node != test->last; node = node->next)
    if (!w->nodes[node->id].is_inlined)
      return call_source(w, define_function(w, "goes_on", test, 1));
  return phrase_of(w, operand(test->last, 0)).text;
}

static void write_while(Writer *w, const Node *loop) {
  const Region *test = region(loop, 0), *body = region(loop, 1), *outer = w->region;
  Value *const *carried = test->arguments.items;
  int count = loop->results.count;
  for (int i = 0; i < count; i++)
    if (count != loop->operands.count || operand(test->last, i + 1) != carried[i])
      cannot_eject(w, loop, "a test that changes variables");
  for (int i = 0; i < count; i++) carried[i]->name = argument(body, i)->name;
  start_carrying(w, loop, loop->operands.items, carried);
  pass_variables(w, carried, carried, count, outer);
  const char *header = FORMAT(w, "while %s:", test_source(w, test));
  pass_variables(w, carried, body->arguments.items, count, body);
  write_block(w, header, body, carried);
  pass_variables(w, carried, loop->results.items, count, outer);
}

static bool has_op(const Region *body, Op op) {
  for (const Node *node = body->first; node; node = next_nested(node, body))
    if (node->op == op) return true;
  return false;
}

static void write_roles(Writer *w, const Node *node) {
  int count = node->regions.count;
  int *warps = NEW_ARRAY(w->ctx, int, count), *registers = NEW_ARRAY(w->ctx, int, count), asked = 0;
  Words partitions = {0};
  for (int i = 0; i < count; i++) {
    const Region *role = region(node, i);
    bool produces = i && (has_op(role, OP_TMA_LOAD) || has_op(role, OP_COPY_ASYNC));
    Defined defined =
        define_function(w, produces ? "produce" : "consume", role, role->last->operands.count);
    PUSH(w->ctx, partitions,
         FORMAT(w, "(%s, (%s%s))", defined.name, words_source(w, defined.captures),
                defined.captures.count == 1 ? "," : ""));
    warps[i] = role->warps;
    asked |= registers[i] = i ? role->registers : 0;
  }
  put_result(w, node,
             FORMAT(w, "gl.warp_specialize([%s], worker_num_warps=%s%s%s)",
                    words_source(w, partitions), list_source(w, count - 1, warps + 1),
                    asked ? ", worker_num_regs=" : "",
                    asked ? list_source(w, count - 1, registers + 1) : ""));
}

void write_statements(Writer *w, const Region *body) {
  const char *said = body->owner && body->owner->reason ? body->owner->reason : "";
  for (const Node *node = body->first; node != body->last; node = node->next) {
    if (w->nodes[node->id].is_inlined) continue;
    if (node->reason && strcmp(node->reason, said) != 0)
      put_line(w, FORMAT(w, "# %s", node->reason));
    if (node->reason) said = node->reason;
    switch (node->op) {
    case OP_FOR: write_for(w, node); break;
    case OP_WHILE: write_while(w, node); break;
    case OP_IF: write_if(w, node); break;
    case OP_ROLES: write_roles(w, node); break;
    default: write_plain(w, node);
    }
  }
}
