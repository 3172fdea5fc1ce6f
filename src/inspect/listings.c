// listings.c: source, tile IR and assembly side by side, each line tied to its source lines.
#include <stdlib.h>
#include <string.h>

#include "inspect/report.h"

typedef LIST(const Source *) Sources;

static size_t line_length(const char *line) { return strcspn(line, "\r\n"); }

static const char *next_line(const char *line) {
  line += line_length(line);
  line += *line == '\r';
  return line + (*line == '\n');
}

// Ends the opening tag that the caller began.
static void put_line(Report *report, const char *line) {
  text_put(report->out, ">");
  put_escaped(report->out, line, line_length(line));
  text_put(report->out, "</div>");
}

// Callers come before what they call.
static void gather_sources(Context *ctx, Span at, Sources *sources) {
  if (!at) return;
  gather_sources(ctx, at->caller, sources);
  for (int i = 0; i < sources->count; i++)
    if (sources->items[i] == at->source) return;
  PUSH(ctx, *sources, at->source);
}

// From a line's key to a place on it, which knows the line's callers. Where the line is reached in
// several ways, the chain stops at the line itself.
static Map read_chains(Report *report) {
  Map chains = {0};
  EACH_NESTED(node, report->kernel->body) {
    for (Span at = node->at; at; at = at->caller) {
      const char *key = line_key(report, at->source->path, at->line);
      void **slot = map_slot(report->ctx, &chains, key, strlen(key));
      Location *known = *slot;
      if (!known) *slot = duplicate(report->ctx, at, sizeof *at);
      else if (known->caller != at->caller) known->caller = NULL;
    }
  }
  return chains;
}

// The kernel's own file is open, and the others folded away. Lines that gave no code are dim.
static void write_sources(Report *report, const Map *chains) {
  Sources sources = {0};
  gather_sources(report->ctx, report->kernel->at, &sources);
  EACH_NESTED(node, report->kernel->body) gather_sources(report->ctx, node->at, &sources);
  for (int i = 0; i < sources.count; i++) {
    const Source *source = sources.items[i];
    bool is_own = strcmp(source->path, sources.items[0]->path) == 0;
    text_printf(report->out, "<details%s><summary>", is_own ? " open" : "");
    put_plain(report->out, source->path);
    text_put(report->out, "</summary>");
    int number = source->first_line;
    for (const char *line = source->text; *line; line = next_line(line), number++) {
      const char *key = line_key(report, source->path, number);
      text_printf(report->out, "<div data-line='%d' data-at='%s'%s", number, key,
                  map_get(chains, key, strlen(key)) ? "" : " class='idle'");
      put_line(report, line);
    }
    text_put(report->out, "</details>");
  }
}

// The printer gives each node one line, at an even indentation; no other line has that.
static void write_ir(Report *report) {
  const Node *node = report->kernel->body->first;
  for (const char *line = report->ir; *line; line = next_line(line)) {
    size_t indentation = strspn(line, " ");
    text_put(report->out, "<div");
    if (line == report->ir) put_places(report, report->kernel->at);
    if (node && indentation && indentation % 2 == 0) {
      put_places(report, node->at);
      node = next_nested(node, report->kernel->body);
    }
    put_line(report, line);
  }
}

// The directive's first number and what follows it, or NULL if the line is something else.
static char *after_directive(const char *line, const char *directive, long *number) {
  line += strspn(line, " \t");
  size_t length = strlen(directive);
  if (strncmp(line, directive, length) != 0 || !strchr(" \t", line[length])) return NULL;
  char *rest;
  *number = strtol(line + length, &rest, 10);
  return rest;
}

// The paths that `.file` directives give, by their numbers.
static Map read_files(Context *ctx, const char *code) {
  Map paths = {0};
  for (const char *line = code; *line; line = next_line(line)) {
    long number;
    const char *rest = after_directive(line, ".file", &number);
    const char *quote = rest ? memchr(rest, '"', line_length(rest)) : NULL;
    if (quote)
      *map_slot(ctx, &paths, &number, sizeof number) =
          (void *)copy_string(ctx, quote + 1, strcspn(quote + 1, "\"\n"));
  }
  return paths;
}

static void write_code(Report *report, const char *code, const Map *chains) {
  Map paths = read_files(report->ctx, code);
  Span at = NULL;
  for (const char *line = code; *line; line = next_line(line)) {
    long file;
    const char *rest = after_directive(line, ".loc", &file);
    if (rest) {
      const char *path = map_get(&paths, &file, sizeof file);
      const char *key = line_key(report, path ? path : "", (int)strtol(rest, NULL, 10));
      at = map_get(chains, key, strlen(key));
      continue;
    }
    if (*line == '}') at = NULL;
    text_put(report->out, "<div");
    put_places(report, at);
    put_line(report, line);
  }
}

void write_listings(Report *report, const char *code) {
  Text *out = report->out;
  Map chains = read_chains(report);
  text_put(out, "<div class='listings'>\n<section><h3>Source <span class='dim'>(click a line)"
                "</span></h3><div class='pane' id='source'>");
  write_sources(report, &chains);
  text_put(out, "</div></section>\n<section><h3>Tile IR</h3><div class='pane' id='ir'>");
  write_ir(report);
  text_printf(out, "</div></section>\n<section><h3>%s</h3><div class='pane' id='code'>",
              report->kernel->chip->vendor == VENDOR_NVIDIA ? "PTX" : "LLVM IR");
  write_code(report, code, &chains);
  text_put(out, "</div></section>\n</div>\n");
}
