// module.c: the kernels of a module of LLVM IR: parameters, blocks, phis and source positions.
//
// Blocks are written so that each follows those that lead to it, and a loop's blocks come before
// its exits. So values are met before their uses, and lanes that run lowest address first come
// together where a wave's would.
#include <stdlib.h>

#include "sim/llvm/llvm.h"
#include "sim/llvm/reader.h"

typedef struct BasicBlock BasicBlock;
typedef LIST(BasicBlock *) Blocks;

typedef struct {
  int line;
  LlvmValue value;
  const char *choices;
} Phi;

struct BasicBlock {
  const char *name;
  int first, end; // its lines, after the phis
  LIST(Phi) phis;
  Blocks successors, predecessors;
  int loop_depth, position;
  bool is_seen;
  const BasicBlock *loop; // the last that it was found to be in
};

typedef struct {
  LlvmReader *r;
  LIST(char *) lines;
  Map metadata, files;
  Text head, tail;
  Map blocks; // of the current kernel, by name
} Translation;

static void start_line(Translation *t, int index) {
  t->r->next = t->lines.items[index];
  t->r->line = index + 1;
}

// Positions.

static const char *metadata_at(const Translation *t, const char *line, const char *field) {
  uint64_t number = llvm_field(line, field, UINT64_MAX);
  const char *found = map_get(&t->metadata, &number, sizeof number);
  return found ? found : "";
}

static void put_quoted_field(Text *out, const char *line, const char *field) {
  const char *at = strstr(line, field);
  for (at = at ? at + strlen(field) : ""; *at && *at != '"'; at++) {
    char c = *at;
    if (c == '\\' && at[1] && at[2]) c = (char)strtol((char[]){at[1], at[2], 0}, NULL, 16), at += 2;
    if (c == '"' || c == '\\') text_put(out, "\\");
    text_append(out, &c, 1);
  }
}

static int file_number(Translation *t, const char *file) {
  void **known = map_slot(t->r->ctx, &t->files, &file, sizeof file);
  if (*known) return (int)(intptr_t)*known;
  *known = (void *)t->files.count;
  text_printf(&t->tail, ".file %zu \"", t->files.count);
  if (!strstr(file, "directory: \"\"") && !strstr(file, "filename: \"/")) {
    put_quoted_field(&t->tail, file, "directory: \"");
    text_put(&t->tail, "/");
  }
  put_quoted_field(&t->tail, file, "filename: \"");
  text_put(&t->tail, "\"\n");
  return (int)t->files.count;
}

static void write_origin(Translation *t, const char *opcode) {
  LlvmReader *r = t->r;
  const char *callee = strstr(r->next, "@llvm."), *location = metadata_at(t, r->next, "!dbg !");
  const char *name = callee ? callee + 1 : opcode;
  text_printf(&r->code, ".origin %d %.*s\n", r->line,
              (int)strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789._"), name);
  int line = (int)llvm_field(location, "line: ", 0);
  if (line <= 0) return;
  const char *file = metadata_at(t, metadata_at(t, location, "scope: !"), "file: !");
  text_printf(&r->code, ".loc %d %d %d\n", file_number(t, file), line,
              (uint16_t)llvm_field(location, "column: ", 0));
}

// Blocks.

static BasicBlock *block_named(Translation *t, const char *name) {
  void **slot = map_slot(t->r->ctx, &t->blocks, name, strlen(name));
  if (!*slot) *slot = duplicate(t->r->ctx, &(BasicBlock){.name = name}, sizeof(BasicBlock));
  return *slot;
}

static BasicBlock *read_label(Translation *t) {
  llvm_expect(t->r, "label");
  return block_named(t, llvm_word(t->r) + 1);
}

static void define(LlvmReader *r, const char *name, LlvmValue value) {
  *map_slot(r->ctx, &r->values, name, strlen(name)) = duplicate(r->ctx, &value, sizeof value);
}

static void add_phi(LlvmReader *r, BasicBlock *block, const char *name) {
  LlvmValue value = llvm_new_value(r, llvm_type(r));
  if (!value.type.bits) fail(r->ctx, NULL, "the phi on line %d of the LLVM IR", r->line);
  for (int i = 0; i < value.type.count; i++) {
    value.slots[i] = llvm_register(r, value.type.bits);
    value.slots[i].is_phi = true;
  }
  define(r, name, value);
  PUSH(r->ctx, block->phis, (Phi){r->line - 1, value, r->next});
}

// Reads the lines up to the kernel's closing brace, and returns the one after it.
static int find_blocks(Translation *t, BasicBlock *block, int line) {
  LlvmReader *r = t->r;
  for (block->first = line; line < t->lines.count; line++) {
    start_line(t, line);
    if (llvm_at(r, "}")) return line + 1;
    if (!*r->next || *r->next == ';') continue;
    const char *word = llvm_at(r, "]") ? "" : llvm_word(r);
    if (llvm_accept(r, ":")) {
      if (block->end) block = block_named(t, word);
      else *map_slot(r->ctx, &t->blocks, word, strlen(word)) = block, block->name = word;
      block->first = line + 1;
    } else if (llvm_accept(r, "=") && llvm_accept(r, "phi")) {
      add_phi(r, block, word);
      block->first = line + 1;
    }
    block->end = line + 1;
    for (const char *label; (label = strstr(r->next, " label %")) || llvm_at(r, "label");) {
      if (!llvm_at(r, "label")) r->next = label;
      BasicBlock *successor = read_label(t);
      PUSH(r->ctx, block->successors, successor);
      PUSH(r->ctx, successor->predecessors, block);
    }
  }
  llvm_expected(r, "the end of the kernel");
}

static void deepen_loop(Context *ctx, BasicBlock *header, BasicBlock *latch) {
  Blocks stack = {0};
  if (header->loop != header) header->loop = header, header->loop_depth++;
  PUSH(ctx, stack, latch);
  while (stack.count) {
    BasicBlock *block = stack.items[--stack.count];
    if (block->loop == header) continue;
    block->loop = header;
    block->loop_depth++;
    for (int i = 0; i < block->predecessors.count; i++)
      PUSH(ctx, stack, block->predecessors.items[i]);
  }
}

// The successor to go into next: the one that leaves most loops, which thus comes last.
static BasicBlock *shallowest_unseen(const BasicBlock *block) {
  BasicBlock *best = NULL;
  for (int i = 0; i < block->successors.count; i++) {
    BasicBlock *next = block->successors.items[i];
    if (!next->is_seen && (!best || next->loop_depth <= best->loop_depth)) best = next;
  }
  return best;
}

static Blocks post_order(Context *ctx, BasicBlock *entry) {
  Blocks stack = {0}, order = {0};
  PUSH(ctx, stack, entry);
  while (stack.count) {
    BasicBlock *block = stack.items[stack.count - 1];
    block->is_seen = true;
    BasicBlock *next = shallowest_unseen(block);
    if (next) {
      PUSH(ctx, stack, next);
      continue;
    }
    stack.count--;
    block->position = order.count + 1;
    PUSH(ctx, order, block);
  }
  for (int i = 0; i < order.count; i++) order.items[i]->is_seen = false;
  return order;
}

// Last block first. A first walk finds the loops, by the edges that lead back.
static Blocks order_blocks(Context *ctx, BasicBlock *entry) {
  Blocks order = post_order(ctx, entry);
  for (int i = 0; i < order.count; i++) {
    BasicBlock *header = order.items[i];
    for (int j = 0; j < header->predecessors.count; j++) {
      BasicBlock *from = header->predecessors.items[j];
      if (from->position && from->position <= header->position) deepen_loop(ctx, header, from);
    }
  }
  return post_order(ctx, entry);
}

// Edges.

static LlvmValue incoming(Translation *t, const Phi *phi, const BasicBlock *from) {
  LlvmReader *r = t->r;
  start_line(t, phi->line);
  for (r->next = phi->choices;; llvm_expect(r, ",")) {
    llvm_expect(r, "[");
    const char *start = r->next, *end = strchr(start, ']');
    if (!end) llvm_expected(r, "a value and its block");
    for (r->next = end; r->next > start && *r->next != '%';) r->next--;
    if (same_text(llvm_word(r) + 1, from->name)) {
      r->next = start;
      return llvm_operand(r, phi->value.type);
    }
    r->next = end + 1;
  }
}

static Slot copied(LlvmReader *r, Slot x) {
  return x.is_phi ? llvm_compute(r, x.bits, "mov.%s $, %s", llvm_bits_name(x.bits), x.text) : x;
}

// The phis take their values all at once. `guard` is as it is written.
static void take_edge(Translation *t, const char *guard, const BasicBlock *from,
                      const BasicBlock *to) {
  LlvmReader *r = t->r, place = *r;
  if (!to->end) llvm_expected(r, "a block that is defined");
  LIST(Slot) sources = {0};
  for (int i = 0; i < to->phis.count; i++) {
    LlvmValue value = incoming(t, &to->phis.items[i], from);
    for (int j = 0; j < value.type.count; j++) PUSH(r->ctx, sources, copied(r, value.slots[j]));
  }
  for (int i = 0, done = 0; i < to->phis.count; i++) {
    LlvmValue phi = to->phis.items[i].value;
    for (int j = 0; j < phi.type.count; j++)
      llvm_emit(r, "%smov.%s %s, %s", guard, llvm_bits_name(phi.type.bits), phi.slots[j].text,
                sources.items[done++].text);
  }
  if (*guard || to->position != from->position - 1)
    llvm_emit(r, "%sbra block%d", guard, to->position);
  r->next = place.next;
  r->line = place.line;
}

// Lanes that take a later edge wait behind it, so an edge that leads back must be taken first.
static void read_branch(Translation *t, const BasicBlock *block) {
  LlvmReader *r = t->r;
  if (llvm_at(r, "label")) {
    take_edge(t, "", block, read_label(t));
    return;
  }
  Slot condition = copied(r, llvm_typed_operand(r).slots[0]);
  BasicBlock *targets[2];
  for (int i = 0; i < 2; i++) llvm_expect(r, ","), targets[i] = read_label(t);
  int first =
      targets[1]->position >= block->position || (targets[0]->position == block->position - 1);
  take_edge(t, format_string(r->ctx, "@%s%s ", first ? "!" : "", condition.text), block,
            targets[first]);
  take_edge(t, "", block, targets[!first]);
}

static void read_switch(Translation *t, const BasicBlock *block, int line) {
  LlvmReader *r = t->r;
  Slot value = copied(r, llvm_typed_operand(r).slots[0]);
  llvm_expect(r, ",");
  BasicBlock *otherwise = read_label(t);
  while (++line < block->end && (start_line(t, line), !llvm_at(r, "]"))) {
    Slot key = llvm_typed_operand(r).slots[0];
    Slot matches = llvm_compute(r, 1, "setp.eq.%s $, %s, %s", llvm_bits_name(value.bits),
                                value.text, key.text);
    llvm_expect(r, ",");
    take_edge(t, format_string(r->ctx, "@%s ", matches.text), block, read_label(t));
  }
  take_edge(t, "", block, otherwise);
}

static void read_block(Translation *t, const BasicBlock *block) {
  LlvmReader *r = t->r;
  text_printf(&r->code, "block%d:\n", block->position);
  for (int line = block->first; line < block->end; line++) {
    start_line(t, line);
    const char *name = llvm_at(r, "%") ? llvm_word(r) : NULL;
    if (name) llvm_expect(r, "=");
    else if (!*r->next || *r->next == ';') continue;
    llvm_accept(r, "tail");
    const char *opcode = llvm_word(r);
    write_origin(t, opcode);
    if (same_text(opcode, "br")) read_branch(t, block);
    else if (same_text(opcode, "switch")) read_switch(t, block, line), line = block->end;
    else if (same_text(opcode, "ret")) llvm_emit(r, "ret");
    else if (same_text(opcode, "unreachable")) llvm_emit(r, "trap");
    else define(r, name ? name : "", llvm_read_instruction(r, opcode));
  }
}

// Kernels.

// Returns how many have numbers for names, since the first block takes the next.
static int read_parameters(Translation *t) {
  LlvmReader *r = t->r;
  int numbered = 0;
  llvm_expect(r, "(");
  for (int i = 0; !llvm_accept(r, ")"); i++, llvm_accept(r, ",")) {
    LlvmType type = llvm_type(r);
    if (type.count != 1) fail(r->ctx, NULL, "a parameter on line %d of the LLVM IR", r->line);
    int bits = max_int(8, type.bits);
    llvm_skip_attributes(r);
    const char *name = llvm_word(r);
    numbered += name[1] >= '0' && name[1] <= '9';
    text_printf(&t->head, "%s.param .b%d parameter%d", i ? ", " : "", bits, i);
    Slot slot = llvm_compute(r, bits, "ld.param.b%d $, [parameter%d]", bits, i);
    define(r, name, llvm_scalar(r, type, llvm_resize(r, slot, type.bits, false)));
  }
  return numbered;
}

static const char prologue[] =
    ".reg .pred yes, no, clamps; .reg .b32 lane; .local .align 8 .b8 dispatch[24], implicit[24];\n"
    "mov.pred yes, 1; mov.pred no, 0; mov.pred clamps, 0;\n"
    "mad.lo.u32 lane, %warpid, 32, %laneid; and.b32 lane, lane, 63;\n";

static int read_kernel(Translation *t, int line) {
  LlvmReader *r = t->r;
  *r = (LlvmReader){r->ctx, strchr(r->next, '@'), line + 1, .code = {.ctx = r->ctx},
                    .variables = r->variables};
  t->blocks = (Map){0};
  text_printf(&t->head, ".entry %s(", llvm_word(r) + 1);
  write_origin(t, "define");
  BasicBlock *entry = block_named(t, format_string(r->ctx, "%d", read_parameters(t)));
  line = find_blocks(t, entry, line + 1);
  Blocks order = order_blocks(r->ctx, entry);
  while (order.count) read_block(t, order.items[--order.count]);
  const int *counts = r->register_counts;
  text_printf(&t->head,
              ") {\n.reg .pred p<%d>; .reg .b16 h<%d>; .reg .b32 r<%d>; .reg .b64 d<%d>;\n%s",
              counts[0] + 1, counts[1] + 1, counts[2] + 1, counts[3] + 1, prologue);
  text_put(&t->head, text_string(&r->code));
  text_put(&t->head, "}\n");
  return line;
}

// Shared memory that the launch sizes, or global zeros. Using any other variable is unsupported.
static void read_variable(Translation *t) {
  LlvmReader *r = t->r;
  const char *name = llvm_word(r), *bytes = strstr(r->next, " x i8] zeroinitializer"), *own = NULL;
  if (strstr(r->next, " external ") && strstr(r->next, " addrspace(3) ")) own = "shared";
  if (bytes && strstr(r->next, " addrspace(1) ")) {
    own = format_string(r->ctx, "variable%d", r->line);
    text_printf(&t->head, ".global .align %d .b8 %s[%d];\n", (int)llvm_field(bytes, "align ", 1),
                own, (int)llvm_field(r->next, "[", 0));
  }
  *map_slot(r->ctx, &r->variables, name, strlen(name)) = (void *)own;
}

static void split_lines(Translation *t, const char *text, size_t length) {
  Context *ctx = t->r->ctx;
  for (char *line = (char *)copy_string(ctx, text, length), *end; line; line = end) {
    if ((end = strchr(line, '\n'))) *end++ = 0;
    PUSH(ctx, t->lines, line);
    uint64_t number = *line == '!' ? llvm_field(line, "!", 0) : 0;
    if (*line == '!' && line[1] <= '9') *map_slot(ctx, &t->metadata, &number, sizeof number) = line;
  }
}

bool sim_is_llvm(const char *text, size_t length) {
  return length && (*text == ';' || (length > 7 && !memcmp(text, "target ", 7)));
}

Text sim_translate_llvm(Context *ctx, const char *text, size_t length) {
  LlvmReader reader = {.ctx = ctx};
  Translation t = {&reader, .head = {.ctx = ctx}, .tail = {.ctx = ctx}};
  split_lines(&t, text, length);
  text_put(&t.head, ".target gfx942\n.extern .shared .align 1024 .b8 shared[];\n");
  for (int line = 0; line < t.lines.count;) {
    start_line(&t, line);
    if (llvm_at(&reader, "@")) read_variable(&t);
    bool is_kernel = llvm_at(&reader, "define") && strstr(reader.next, "amdgpu_kernel void @");
    line = is_kernel ? read_kernel(&t, line) : line + 1;
  }
  text_put(&t.head, text_string(&t.tail));
  return t.head;
}
