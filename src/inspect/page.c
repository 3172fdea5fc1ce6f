// page.c: the frame of the page, with its style and its script.
#include <string.h>

#include "inspect/report.h"

static const char style[] =
    ":root { color-scheme: light dark; --rule: #8884; --lit: #fc05; --dim: #888 }\n"
    "body { font: 14px/1.45 system-ui, sans-serif; margin: 20px 24px }\n"
    "h1 { font-size: 22px; margin: 0 } h2 { font-size: 16px; margin: 28px 0 8px }\n"
    "h3, summary { font: 600 12px/2 system-ui, sans-serif; margin: 0 }\n"
    "dl { display: flex; flex-wrap: wrap; gap: 8px 32px } dd { margin: 0; font-weight: 600 }\n"
    "dt, .dim { color: var(--dim) }\n"
    ".listings { display: grid; grid-template-columns: repeat(3, minmax(0, 1fr)); gap: 12px }\n"
    ".pane { height: 62vh; overflow: auto; position: relative; border: 1px solid var(--rule);\n"
    "  font: 12px/1.5 monospace; white-space: pre; tab-size: 4; padding: 4px 8px }\n"
    ".pane div { min-height: 1.5em; width: max-content; min-width: 100% }\n"
    ".pane .idle { color: var(--dim) }\n"
    ".pane [data-line]::before { content: attr(data-line); display: inline-block; width: 5ch;\n"
    "  color: var(--dim) }\n"
    "[data-at], summary { cursor: pointer } .lit { background: var(--lit) }\n"
    "rect.lit { stroke: #e80; stroke-width: 3 }\n"
    "table { border-collapse: collapse }\n"
    "td, th { text-align: left; padding: 3px 20px 3px 4px; border-bottom: 1px solid var(--rule) }\n"
    "svg { max-width: 100%; height: auto; display: block } code { font-size: 12px }\n"
    "@media (max-width: 900px) { .listings { grid-template-columns: minmax(0, 1fr) } }\n";

static const char script[] =
    "function choose(chosen) {\n"
    "  for (const old of document.querySelectorAll('.lit')) old.classList.remove('lit');\n"
    "  for (const key of (chosen.dataset.at || '').split(' ')) {\n"
    "    const found = [...document.querySelectorAll(`[data-at~=\"${key}\"]`)];\n"
    "    const line = found.find(element => element.dataset.line);\n"
    "    if (line && !line.closest('details').open) continue;\n"
    "    for (const element of found) element.classList.add('lit');\n"
    "    break;\n"
    "  }\n"
    "  for (const pane of document.querySelectorAll('.pane')) {\n"
    "    const first = pane.querySelector('.lit');\n"
    "    if (first && !pane.contains(chosen)) pane.scrollTop = first.offsetTop - 80;\n"
    "  }\n"
    "}\n"
    "document.addEventListener('click', event => {\n"
    "  const chosen = event.target.closest('[data-at]');\n"
    "  if (chosen) choose(chosen);\n"
    "});\n"
    "choose(document.querySelector('#ir div'));\n";

void put_escaped(Text *out, const char *bytes, size_t length) {
  size_t done = 0;
  for (size_t i = 0; i < length; i++) {
    if (!strchr("<>&\"'", bytes[i])) continue;
    text_append(out, bytes + done, i - done);
    text_printf(out, "&#%d;", bytes[i]);
    done = i + 1;
  }
  text_append(out, bytes + done, length - done);
}

void put_plain(Text *out, const char *string) { put_escaped(out, string, strlen(string)); }

const char *line_key(Report *report, const char *path, int line) {
  void **number = map_slot(report->ctx, &report->path_numbers, path, strlen(path));
  if (!*number) *number = (void *)report->path_numbers.count;
  return format_string(report->ctx, "%zu:%d", (size_t)*number, line);
}

void put_places(Report *report, Span at) {
  if (!at) return;
  text_put(report->out, " data-at='");
  for (; at; at = at->caller)
    text_printf(report->out, "%s%s", line_key(report, at->source->path, at->line),
                at->caller ? " " : "'");
}

void write_report(Text *out, Kernel *kernel, const char *code) {
  Text ir = {.ctx = kernel->ctx};
  print_kernel(&ir, kernel);
  Report report = {.out = out, .ctx = kernel->ctx, .kernel = kernel, .ir = text_string(&ir)};
  write_listings(&report, code);
  write_findings(&report);
}

void write_page(Text *out, const char *title, const Figure *figures, int figure_count,
                const char *report) {
  text_put(out, "<!doctype html>\n<html lang='en'>\n<meta charset='utf-8'>\n"
                "<meta name='viewport' content='width=device-width'>\n<title>");
  put_plain(out, title);
  text_printf(out, "</title>\n<style>\n%s</style>\n<h1>", style);
  put_plain(out, title);
  text_put(out, "</h1>\n<dl>");
  for (int i = 0; i < figure_count; i++) {
    text_printf(out, "<div><dt>%s</dt><dd>", figures[i].label);
    put_plain(out, figures[i].value);
    text_put(out, "</dd></div>\n");
  }
  text_printf(out, "</dl>\n%s<script>\n%s</script>\n</html>\n", report, script);
}
