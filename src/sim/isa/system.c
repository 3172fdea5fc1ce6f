// system.c: vprintf and __assertfail.
#include "sim/isa/system.h"

#include <stdio.h>

#include "sim/isa/number.h"

enum { LINE_BYTES = 4096, STRING_BYTES = 1024, MAX_WIDTH_DIGITS = 3 };

// One lane's call to vprintf.
typedef struct {
  Warp *warp;
  unsigned lane;
  uint64_t values; // the address of the next argument
  int value_count;
  char line[LINE_BYTES];
  size_t length;
} Printing;

static uint8_t *slot(const Warp *w, unsigned lane, uint64_t offset) {
  return w->local + lane * w->cluster->launch->module->local_bytes + offset;
}

static uint64_t argument(const Warp *w, unsigned lane, int index) {
  const SlotCopy *copy = &((const Call *)w->at->detail)->arguments[index];
  return load_bytes(slot(w, lane, copy->from), copy->size >= 8 ? 8 : copy->size >= 4 ? 4 : 1);
}

static uint64_t load_generic(Warp *w, unsigned lane, uint64_t address, uint32_t size) {
  Reach reach = {SPACE_GENERIC, size, size, false};
  return load_bytes(sim_locate_slowly(w, lane, address, reach).bytes, (int)size);
}

static void load_string(Warp *w, unsigned lane, uint64_t address, char *text, size_t capacity) {
  size_t length = 0;
  while (address && length + 1 < capacity &&
         (text[length] = (char)load_generic(w, lane, address + length, 1)))
    length++;
  text[length] = 0;
}

static uint64_t next_value(Printing *p, uint32_t size) {
  uint64_t address = (p->values + size - 1) & -(uint64_t)size;
  p->values = address + size;
  p->value_count++;
  return load_generic(p->warp, p->lane, address, size);
}

// `spec` is a conversion up to its precision, with room for the rest.
static int format_value(Printing *p, char *spec, char kind, int longs, int shorts) {
  char *out = p->line + p->length, *end = spec + strlen(spec), text[STRING_BYTES];
  size_t room = LINE_BYTES - p->length;
  bool is_integer = strchr("diuoxX", kind);
  if (is_integer) *end++ = 'l', *end++ = 'l';
  *end++ = kind;
  *end = 0;
  if (is_integer) {
    int bits = longs ? 64 : 32 >> min_int(shorts, 2);
    uint64_t value = next_value(p, longs ? 8 : 4) & low_bits(bits);
    return snprintf(out, room, spec,
                    kind == 'd' || kind == 'i' ? (long long)sign_extend(value, bits)
                                               : (long long)value);
  }
  if (strchr("fFeEgGaA", kind)) return snprintf(out, room, spec, as_double(next_value(p, 8)));
  if (kind == 'c') return snprintf(out, room, spec, (int)next_value(p, 4));
  if (kind == 'p') return snprintf(out, room, spec, (void *)(uintptr_t)next_value(p, 8));
  if (kind != 's') return snprintf(out, room, "%s", kind == '%' ? "%" : spec);
  load_string(p->warp, p->lane, next_value(p, 8), text, sizeof text);
  return snprintf(out, room, spec, text);
}

static const char *copy_span(char *spec, const char *format, const char *allowed, size_t limit) {
  size_t length = strspn(format, allowed);
  strncat(spec, format, length < limit ? length : limit);
  return format + length;
}

// Prints the conversion that follows a percent sign, and returns what follows it.
static const char *convert(Printing *p, const char *format) {
  char spec[24] = "%";
  format = copy_span(spec, format, "-+ #0", 5);
  format = copy_span(spec, format, "0123456789", MAX_WIDTH_DIGITS);
  format = copy_span(spec, format, ".", 1);
  format = copy_span(spec, format, "0123456789", MAX_WIDTH_DIGITS);
  int shorts = (int)strspn(format, "h"), longs = (int)strspn(format + shorts, "lz");
  format += shorts + longs;
  if (!*format) return format;
  p->length += max_int(0, format_value(p, spec, *format, longs, shorts));
  if (p->length >= LINE_BYTES) p->length = LINE_BYTES - 1;
  return format + 1;
}

static void run_vprintf(Warp *w, const Instruction *in) {
  const SimLaunch *request = w->cluster->launch->request;
  const Call *call = in->detail;
  EACH_LANE (lane, w->lanes) {
    char format[LINE_BYTES];
    load_string(w, lane, argument(w, lane, 0), format, sizeof format);
    Printing p = {.warp = w, .lane = lane, .values = argument(w, lane, 1)};
    for (const char *next = format; *next && p.length + 1 < LINE_BYTES;)
      if (*next == '%') next = convert(&p, next + 1);
      else p.line[p.length++] = *next++;
    if (request->print) request->print(request->user, p.line, p.length);
    else fwrite(p.line, 1, p.length, stdout);
    if (!call->result_count) continue;
    store_bytes(slot(w, lane, call->results->to), 4, p.value_count);
    store_bytes(slot(w, lane + LANES, call->results->to), 4, 0);
  }
  if (!request->print) fflush(stdout);
}

static void run_assertfail(Warp *w, const Instruction *in) {
  (void)in;
  char message[STRING_BYTES], path[STRING_BYTES];
  int lane = first_lane(w);
  load_string(w, lane, argument(w, lane, 0), message, sizeof message);
  load_string(w, lane, argument(w, lane, 1), path, sizeof path);
  sim_fault(w, SIM_ASSERT, "%s (in lane %d, asserted at %s:%u)", message, lane, path,
            (unsigned)argument(w, lane, 2));
}

void sim_decode_system_call(Decoder *d, Word name, const Call *call) {
  if (sim_word_is(name, "vprintf") && call->argument_count == 2) {
    sim_require(d, !call->result_count || call->results->size == 4);
    d->module->runs_in_order = true;
    d->in->run = run_vprintf;
  } else if (sim_word_is(name, "__assertfail") && call->argument_count >= 3) {
    d->in->run = run_assertfail;
  } else {
    fail(d->ctx, NULL, "call: the module does not define %.*s", name.length, name.bytes);
  }
}
