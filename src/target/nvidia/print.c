// print.c: a thread as a PTX module: registers, copies, control flow and source positions.
#include <stdlib.h>
#include <string.h>

#include "target/nvidia/printer.h"
#include "thread/passes.h"

static const struct {
  const char *type, *prefix;
} banks[BANK_COUNT] = {{".pred", "%p"}, {".b16", "%rs"}, {".b32", "%r"}, {".b64", "%rd"}};

static void put(PtxPrinter *p, const char *text) { text_put(&p->text, text); }

// Operands.

void put_decimal(PtxPrinter *p, int64_t number) {
  char digits[24], *start = digits + sizeof digits;
  uint64_t size = number < 0 ? -(uint64_t)number : (uint64_t)number;
  do *--start = (char)('0' + size % 10);
  while (size /= 10);
  if (number < 0) *--start = '-';
  text_append(&p->text, start, (size_t)(digits + sizeof digits - start));
}

Register ptx_temporary(PtxPrinter *p, Bank bank) { return (Register){bank, ++p->used[bank]}; }

Register ptx_register(PtxPrinter *p, const Term *x) {
  Bank bank = x->bits == 1    ? BANK_PREDICATE
              : x->bits == 16 ? BANK_16
              : x->bits == 64 ? BANK_64
                              : BANK_32;
  int *number = &p->numbers[p->shares[x->id]];
  if (!*number) *number = ptx_temporary(p, bank).number;
  return (Register){bank, *number};
}

void put_register(PtxPrinter *p, Register reg) {
  put(p, banks[reg.bank].prefix);
  put_decimal(p, reg.number);
}

void put_term(PtxPrinter *p, const Term *x) {
  if (x->instr) put_register(p, ptx_register(p, x));
  else if (is_undefined(x)) put(p, "0");
  else put_decimal(p, x->bits < 32 ? (int64_t)x->possible : sign_extend(x->possible, x->bits));
}

// Copies.

static bool holds_sums(const PtxPrinter *p, const Term *x) {
  return p->holds_sums[p->shares[x->id]];
}

static void begin_move(PtxPrinter *p, Register to, bool as_float) {
  put(p, "\tmov");
  put(p, as_float ? ".f32" : banks[to.bank].type);
  put(p, " ");
  put_register(p, to);
  put(p, ", ");
}

static Register saved_copy(PtxPrinter *p, const Term *x) {
  Register saved = ptx_temporary(p, ptx_register(p, x).bank);
  begin_move(p, saved, false);
  put_term(p, x);
  put(p, ";\n");
  return saved;
}

static bool needs_move(const PtxPrinter *p, const Term *to, const Term *from) {
  return is_constant(from) || (from->instr && p->shares[to->id] != p->shares[from->id]);
}

// Moves all at once: a source that another move overwrites is saved first. So is `condition`,
// which is read afterwards; returns where it is then.
static Register move_together(PtxPrinter *p, int count, Term *const *to, Term *const *from,
                              const Term *condition) {
  int round = ++p->move_count;
  for (int i = 0; i < count; i++)
    if (needs_move(p, to[i], from[i])) p->overwritten_in[p->shares[to[i]->id]] = round;
  Register *saved = NEW_ARRAY(p->ctx, Register, count + 1);
  for (int i = 0; i <= count; i++) {
    const Term *x = i < count ? from[i] : condition;
    if (!x || !x->instr) continue;
    saved[i] = p->overwritten_in[p->shares[x->id]] == round ? saved_copy(p, x) : ptx_register(p, x);
  }
  for (int i = 0; i < count; i++) {
    if (!needs_move(p, to[i], from[i])) continue;
    begin_move(p, ptx_register(p, to[i]), holds_sums(p, to[i]));
    if (saved[i].number) put_register(p, saved[i]);
    else if (holds_sums(p, to[i])) text_printf(&p->text, "0f%08X", (unsigned)from[i]->possible);
    else put_term(p, from[i]);
    put(p, ";\n");
  }
  return saved[count];
}

// ptxas 12 believes that the bits it knows of an integer survive a wgmma that adds to it as fp32.
// It forgets them at a move of that type, which costs nothing.
static void retype_sums(PtxPrinter *p, const Instr *instr) {
  bool is_float = instr->op >= T_FADD && instr->op <= T_TANH && !instr->mode.paired;
  if (is_float || instr->blocks[0] ||
      (instr->op == T_VENDOR && !strncmp(instr->vendor.text, "wgmma.", strlen("wgmma."))))
    return;
  for (int i = 0; i < instr->result_count; i++) {
    if (!holds_sums(p, instr->results[i])) continue;
    begin_move(p, ptx_register(p, instr->results[i]), true);
    put_term(p, instr->results[i]);
    put(p, ";\n");
  }
}

// Vendor instructions.

static const Term *numbered_term(PtxPrinter *p, const Instr *instr, long number) {
  REQUIRE(p->ctx, instr->at, number >= 0 && number < instr->result_count + instr->operand_count);
  if (number < instr->result_count) return instr->results[number];
  number -= instr->result_count;
  return number < instr->vendor.tied ? instr->results[number] : instr->operands[number];
}

// Prints the reference after a dollar sign, and returns the text that follows it.
static const char *put_reference(PtxPrinter *p, const Instr *instr, const char *text) {
  char kind = *text, *end;
  if (kind == '$' || kind == '=') {
    if (kind == '$') put(p, "$");
    else put_decimal(p, instr->position);
    return text + 1;
  }
  bool is_enclosed = kind == '[' || kind == '{';
  long first = strtol(text + is_enclosed, &end, 10), last = first;
  if (kind == '{' && *end == '-') last = strtol(end + 1, &end, 10);
  text_append(&p->text, text, is_enclosed);
  for (long i = first; i <= last; i++) {
    if (i > first) put(p, ", ");
    put_term(p, numbered_term(p, instr, i));
  }
  if (kind == '[' && instr->vendor.offsets && instr->vendor.offsets[first - instr->result_count]) {
    put(p, "+");
    put_decimal(p, instr->vendor.offsets[first - instr->result_count]);
  }
  text_append(&p->text, end, is_enclosed);
  return end + is_enclosed;
}

// What ends a text that lacks it: nothing after a newline, and no semicolon after a block.
static const char *ending_of(const char *text) {
  char last = text[strlen(text) - 1];
  if (last == '\n') return "";
  return last == ';' || last == ':' || (last == '}' && *text == '{') ? "\n" : ";\n";
}

static void print_vendor(PtxPrinter *p, const Instr *instr) {
  const char *text = instr->vendor.text;
  if (instr->vendor.tied)
    move_together(p, instr->vendor.tied, instr->results, instr->operands, NULL);
  p->version = max_int(p->version, instr->vendor.version);
  if (!*text) return;
  put(p, "\t");
  if (instr->vendor.guarded) {
    put(p, "@");
    put_term(p, instr->operands[instr->operand_count - 1]);
    put(p, " ");
  }
  while (*text) {
    size_t plain = strcspn(text, "$");
    text_append(&p->text, text, plain);
    text = text[plain] ? put_reference(p, instr, text + plain + 1) : text + plain;
  }
  put(p, ending_of(instr->vendor.text));
}

// Control flow.

static void print_block(PtxPrinter *p, const Block *block);

static void print_label(PtxPrinter *p, int label) { text_printf(&p->text, "$L%d:\n", label); }

// Jumps if the condition, which is in `reg` unless it is constant, has this truth.
static void print_jump(PtxPrinter *p, const Instr *owner, const Term *condition, Register reg,
                       bool truth, int label) {
  if (condition && !condition->instr && term_equals(condition, 1) != truth) return;
  put(p, "\t");
  if (condition && condition->instr) {
    put(p, truth ? "@" : "@!");
    put_register(p, reg);
    put(p, " ");
  }
  text_printf(&p->text, "bra%s $L%d;\n", owner->uniform ? ".uni" : "", label);
}

static void print_loop(PtxPrinter *p, const Instr *loop) {
  const Instr *yield = loop->blocks[0]->last;
  const Term *enter = loop->operands[0], *again = yield->operands[0];
  int top = ++p->label_count, end = ++p->label_count;
  print_jump(p, loop, enter,
             move_together(p, loop->result_count, loop->results, loop->operands + 1, enter), false,
             end);
  print_label(p, top);
  print_block(p, loop->blocks[0]);
  print_jump(p, loop, again,
             move_together(p, loop->result_count, loop->results, yield->operands + 1, again), true,
             top);
  if (!term_equals(enter, 1)) print_label(p, end);
}

static bool is_empty_arm(const PtxPrinter *p, const Block *arm) {
  for (int i = 0; i < arm->owner->result_count; i++)
    if (needs_move(p, arm->owner->results[i], arm->last->operands[i])) return false;
  return arm->first == arm->last;
}

static void print_arm(PtxPrinter *p, const Block *arm) {
  print_block(p, arm);
  move_together(p, arm->owner->result_count, arm->owner->results, arm->last->operands, NULL);
}

static void print_branch(PtxPrinter *p, const Instr *branch) {
  const Term *condition = branch->operands[0];
  Register reg = condition->instr ? ptx_register(p, condition) : (Register){0};
  int first = is_empty_arm(p, branch->blocks[0]), next = ++p->label_count;
  print_jump(p, branch, condition, reg, first, next);
  print_arm(p, branch->blocks[first]);
  if (!first && !is_empty_arm(p, branch->blocks[1])) {
    int otherwise = next;
    next = ++p->label_count;
    print_jump(p, branch, NULL, reg, true, next);
    print_label(p, otherwise);
    print_arm(p, branch->blocks[1]);
  }
  print_label(p, next);
}

static int file_number(PtxPrinter *p, const char *path) {
  for (int i = 0; i < p->files.count; i++)
    if (strcmp(p->files.items[i], path) == 0) return i + 1;
  PUSH(p->ctx, p->files, path);
  return p->files.count;
}

static void print_position(PtxPrinter *p, Span at) {
  if (!at || !at->source || !p->kernel->options.line_info) return;
  if (p->at && p->at->source == at->source && p->at->line == at->line) return;
  p->at = at;
  put(p, "\t.loc ");
  put_decimal(p, file_number(p, at->source->path));
  put(p, " ");
  put_decimal(p, at->line);
  put(p, " ");
  put_decimal(p, at->column);
  put(p, "\n");
}

static const Term *guard_of_store(const Instr *instr) {
  bool is_store = instr->op == T_VENDOR && !strncmp(instr->vendor.text, "st.", strlen("st."));
  return is_store && instr->vendor.guarded ? instr->operands[instr->operand_count - 1] : NULL;
}

// ptxas turns the guard of a kernel's last store into an exit, and moves that guard's other stores
// far ahead, so the halves of a sector are written apart. An exit before them all keeps the order.
static void exit_before_last_stores(PtxPrinter *p, const Instr *previous) {
  const Instr *first = previous->next;
  const Term *earlier = guard_of_store(previous), *guard = first ? guard_of_store(first) : NULL;
  if (!earlier || !guard || guard == earlier || !first->next) return;
  for (const Instr *it = first; it; it = it->next)
    if (guard_of_store(it) != guard) return;
  put(p, "\t@!");
  put_term(p, guard);
  put(p, " ret;\n");
}

static void print_block(PtxPrinter *p, const Block *block) {
  for (const Instr *instr = block->first; instr; instr = instr->next) {
    print_position(p, instr->at);
    if (instr->op == T_VENDOR) print_vendor(p, instr);
    else if (instr->op == T_LOOP) print_loop(p, instr);
    else if (instr->op == T_IF) print_branch(p, instr);
    else if (p->pairs_fp32 && begins_fp32_pair(instr)) {
      print_fp32_pair(p, instr);
      instr = instr->next;
    } else if (instr->op != T_YIELD) print_ptx_arithmetic(p, instr);
    retype_sums(p, instr);
    if (!block->owner) exit_before_last_stores(p, instr);
  }
}

// The module.

enum { MOST_REGISTERS = 255 }; // of one thread

// The first version that knows the chip; older drivers take older versions.
static int first_version(const Chip *chip) {
  static const struct {
    int chip, version;
  } firsts[] = {{120, 87}, {100, 86}, {90, 80}, {89, 78}, {86, 71}};
  for (int i = 0; i < COUNT_OF(firsts); i++)
    if (chip->version >= firsts[i].chip) return firsts[i].version;
  return 70;
}

static void print_signature(Text *out, const Kernel *kernel, const PtxModule *module) {
  const KernelRecord *record = &kernel->record;
  text_printf(out, ".visible .entry %s(", record->name);
  for (int i = 0; i < record->parameters.count; i++) {
    text_put(out, i ? ",\n\t.param " : "\n\t.param ");
    if (record->parameters.items[i].kind == PARAMETER_TENSOR_MAP)
      text_printf(out, ".align 64 .b8 %s_param_%d[%d]", record->name, i, TENSOR_MAP_BYTES);
    else
      text_printf(out, ".u%d %s_param_%d", max_int(term_bits(argument(kernel->body, i)->type), 8),
                  record->name, i);
  }
  text_printf(out, "\n)\n.reqntid %d\n", record->threads);
  if (module->max_registers) text_printf(out, ".maxnreg %d\n", module->max_registers);
  if (record->cluster_blocks > 1)
    text_printf(out, ".explicitcluster\n.reqnctapercluster %d, 1, 1\n", record->cluster_blocks);
}

// Left to itself, ptxas may answer a kernel that must spill anyway by giving it 32 registers. For
// the others the runtime looks at what it took, and at the budgets: see runtime/assembler.c.
static void advise_on_registers(Text *out, const Kernel *kernel, int peak_words) {
  enum { MOST_BLOCKS = 4, RESERVED_BYTES = 1024, RESIDENT_THREADS = 1536, REGISTER_UNIT = 8 };
  const Chip *chip = kernel->chip;
  int threads = kernel->record.threads, room = min_int(MOST_REGISTERS, chip->registers / threads);
  if (peak_words > 2 * room - room / 4) { // ptxas holds far fewer at once than this order does
    text_put(out, ".minnctapersm 1\n");
    return;
  }
  int fitting =
      (chip->shared_bytes + RESERVED_BYTES) / (kernel->record.shared_bytes + RESERVED_BYTES);
  fitting = min_int(fitting, min_int(MOST_BLOCKS, RESIDENT_THREADS / threads));
  for (int blocks = 2; blocks <= fitting; blocks++)
    text_printf(out, "%s %d%s", blocks == 2 ? "// Budgets:" : "",
                chip->registers / (blocks * round_up(threads, chip->warp_size)) / REGISTER_UNIT *
                    REGISTER_UNIT,
                blocks == fitting ? "\n" : "");
}

// PTX strings are ASCII and have no escapes.
static void print_file(Text *out, int number, const char *path) {
  text_printf(out, ".file %d \"", number);
  for (const unsigned char *c = (const unsigned char *)path; *c; c++) {
    if (*c < ' ' || *c > '~' || *c == '"' || *c == '\\') text_printf(out, "%%%02X", *c);
    else text_append(out, (const char *)c, 1);
  }
  text_put(out, "\"\n");
}

void print_ptx(Text *out, const Kernel *kernel, const PtxModule *module, Thread *thread) {
  Context *ctx = kernel->ctx;
  int peak_words;
  PtxPrinter p = {.ctx = ctx,
                  .kernel = kernel,
                  .text = {.ctx = ctx},
                  .shares = share_registers(thread, &peak_words),
                  .numbers = NEW_ARRAY(ctx, int, thread->term_count),
                  .holds_sums = NEW_ARRAY(ctx, bool, thread->term_count),
                  .overwritten_in = NEW_ARRAY(ctx, int, thread->term_count),
                  // Pairs cost aligned registers, and pay where arithmetic paces the tensor cores.
                  .pairs_fp32 = module->uses_tensor_memory,
                  .version = first_version(kernel->chip)};
  for (int i = 0; i < module->sums.count; i++)
    p.holds_sums[p.shares[module->sums.items[i]->id]] = true;
  print_block(&p, thread->body);

  text_printf(out, "// Generated by Kiln\n.version %d.%d\n.target %s\n.address_size 64\n\n",
              p.version / 10, p.version % 10, kernel->chip->architecture);
  if (module->uses_shared) text_put(out, ".extern .shared .align 1024 .b8 kiln_shared[];\n");
  text_put(out, text_string(&module->declarations));
  print_signature(out, kernel, module);
  if (!module->max_registers) advise_on_registers(out, kernel, peak_words);
  text_put(out, "{\n");
  for (Bank bank = 0; bank < BANK_COUNT; bank++)
    if (p.used[bank])
      text_printf(out, "\t.reg %s %s<%d>;\n", banks[bank].type, banks[bank].prefix,
                  p.used[bank] + 1);
  if (module->local_bytes)
    text_printf(out, "\t.local .align 8 .b8 kiln_local[%d];\n", module->local_bytes);
  text_put(out, text_string(&p.text));
  text_put(out, "\tret;\n}\n");
  for (int i = 0; i < p.files.count; i++) print_file(out, i + 1, p.files.items[i]);
}
