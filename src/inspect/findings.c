// findings.c: what the compiler decided, as tables and pictures.
#include <string.h>

#include "analysis/access.h"
#include "inspect/report.h"
#include "layout/transfer.h"
#include "memory/lifetime.h"

enum { MAX_PICTURES = 48, MAP_WIDTH = 1000, MAP_HEIGHT = 240, MAP_MARGIN = 60 };

typedef struct {
  Report *report;
  const char *title, *head;
  int rows;
} Table;

static const char *base_name(const char *path) {
  return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

// The innermost line of the kernel's own file that led to `at`.
static const char *place_text(Context *ctx, Span at) {
  if (!at) return "";
  Span outermost = at;
  while (outermost->caller) outermost = outermost->caller;
  while (strcmp(at->source->path, outermost->source->path) != 0) at = at->caller;
  return format_string(ctx, "%s:%d", base_name(at->source->path), at->line);
}

// `cells` ends in NULL. A table without rows is never opened.
static void add_row(Table *table, Span at, const char *const *cells) {
  Text *out = table->report->out;
  if (table->rows++ == 0)
    text_printf(out, "<h2>%s</h2>\n<table><tr><th>Line%s\n", table->title, table->head);
  text_put(out, "<tr");
  put_places(table->report, at);
  text_put(out, "><td>");
  put_plain(out, place_text(table->report->ctx, at));
  for (; *cells; cells++) {
    text_put(out, "<td>");
    put_plain(out, *cells);
  }
  text_put(out, "\n");
}

#define ADD_ROW(table, at, ...) add_row(table, at, (const char *[]){__VA_ARGS__, NULL})

static void end_table(const Table *table) {
  if (table->rows) text_put(table->report->out, "</table>\n");
}

static void write_remarks(Report *report) {
  Table table = {report, "Decisions", .head = "<th>Remark"};
  for (int i = 0; i < report->kernel->remarks.count; i++)
    ADD_ROW(&table, report->kernel->remarks.items[i].at, report->kernel->remarks.items[i].text);
  end_table(&table);
}

static bool is_overhead(const Node *node) {
  if (node->op == OP_CONVERT)
    return is_tile(operand(node, 0)) && is_tile(result(node, 0)) &&
           conversion_level(operand(node, 0)->type->layout, result(node, 0)->type->layout) !=
               LEVEL_REGISTER;
  return node->op == OP_BARRIER || node->op == OP_PROXY_FENCE ||
         (node->reason && node->op == OP_BUFFER_STORE);
}

static void write_insertions(Report *report) {
  Table table = {report, "Barriers, fences and conversions", .head = "<th>Op<th>Why"};
  EACH_NESTED(node, report->kernel->body)
  if (is_overhead(node))
    ADD_ROW(&table, node->at, op_info[node->op].name,
            node->reason ? node->reason : "asked for by the source");
  end_table(&table);
}

static void add_buffer_access(Table *table, const Node *node) {
  Context *ctx = table->report->ctx;
  bool loads = node->op == OP_BUFFER_LOAD;
  const Type *tile = (loads ? result(node, 0) : operand(node, 1))->type;
  const SharedLayout *shared = operand(node, 0)->type->shared;
  if (!tile->layout) return;
  bool matrices =
      chip_has(table->report->kernel->chip, loads ? FEATURE_LOAD_MATRIX : FEATURE_STORE_MATRIX) &&
      !reaches_other_blocks(tile->layout, shared);
  TransferPlan plan = plan_transfer(tile->layout, shared, element_bytes(tile), matrices);
  int ways = bank_conflict_ways(&plan, element_bytes(tile));
  const char *conflicts = ways == 1 ? "none" : format_string(ctx, "%d-way", ways);
  ADD_ROW(table, node->at, op_info[node->op].name, type_text(ctx, tile),
          format_string(ctx, "%d%s", element_bytes(tile) << plan.packed.count,
                        plan.form == TRANSFER_VECTOR ? "" : ", as matrices"),
          ways > 1 && shared->padding_count ? format_string(ctx, "%s before padding", conflicts)
                                            : conflicts);
}

static void write_accesses(Report *report) {
  Table table = {report, "Memory accesses",
                 .head = "<th>Op<th>Tile<th>Bytes a thread moves at once<th>Bank conflicts"};
  EACH_NESTED(node, report->kernel->body) {
    if (node->op == OP_BUFFER_LOAD || node->op == OP_BUFFER_STORE) add_buffer_access(&table, node);
    else if (is_tile_access(node))
      ADD_ROW(&table, node->at, op_info[node->op].name,
              type_text(report->ctx, operand(node, 0)->type),
              format_string(report->ctx, "%d",
                            node->attributes.access.whole_vector * accessed_bytes(node)),
              "");
  }
  end_table(&table);
}

// Time runs across and addresses down.
static void draw_memory_map(Report *report, const Lifetimes *lifetimes) {
  static const char *const colours[] = {"#8ab8f0", "#f5b270", "#8fd694", "#c3a6ee", "#7fd8d4"};
  Text *out = report->out;
  int total = report->kernel->record.shared_bytes, end = 1;
  for (int i = 0; i < lifetimes->count; i++)
    if (lifetimes->items[i].last >= end) end = lifetimes->items[i].last + 1;
  text_printf(out,
              "<p class='dim'>Addresses run down, and the kernel's text runs across.</p>\n"
              "<svg width='%d' height='%d' viewBox='%d 0 %d %d' font-size='11' fill='#888'>"
              "<text x='-6' y='10' text-anchor='end'>0</text>"
              "<text x='-6' y='%d' text-anchor='end'>%d</text>"
              "<rect width='%d' height='%d' fill='#8882'/>\n",
              MAP_WIDTH + MAP_MARGIN, MAP_HEIGHT, -MAP_MARGIN, MAP_WIDTH + MAP_MARGIN, MAP_HEIGHT,
              MAP_HEIGHT - 2, total, MAP_WIDTH, MAP_HEIGHT);
  for (int i = 0; i < lifetimes->count; i++) {
    const Lifetime *life = &lifetimes->items[i];
    const Type *type = result(life->allocation, 0)->type;
    if (in_tensor_memory(type)) continue;
    text_printf(out, "<rect x='%d' width='%d' y='%d' height='%d' fill='%s'",
                (int)((int64_t)life->first * MAP_WIDTH / end),
                (int)((int64_t)(life->last - life->first) * MAP_WIDTH / end) + 2,
                (int)(life->allocation->attributes.number * (MAP_HEIGHT - 2) / total),
                (int)((int64_t)buffer_bytes(type) * (MAP_HEIGHT - 2) / total) + 2,
                colours[i % COUNT_OF(colours)]);
    put_places(report, life->allocation->at);
    text_put(out, "><title>");
    put_plain(out, type_text(report->ctx, type));
    text_put(out, "</title></rect>\n");
  }
  text_put(out, "</svg>\n");
}

static void write_shared_memory(Report *report) {
  Context *ctx = report->ctx;
  Lifetimes lifetimes = find_lifetimes(report->kernel);
  Table table = {report, "Shared memory", .head = "<th>Buffer<th>Offset<th>Bytes<th>For"};
  for (int i = 0; i < lifetimes.count; i++) {
    const Node *node = lifetimes.items[i].allocation;
    const Value *buffer = result(node, 0);
    ADD_ROW(&table, node->at, type_text(ctx, buffer->type),
            format_string(ctx, "%d", (int)node->attributes.number),
            format_string(ctx, "%d", buffer_bytes(buffer->type)),
            node->reason   ? node->reason
            : buffer->name ? buffer->name
                           : "");
  }
  end_table(&table);
  if (table.rows && report->kernel->record.shared_bytes) draw_memory_map(report, &lifetimes);
}

// The IR's last lines give each layout a name, as in "#3 = ...".
static void put_layout_name(Report *report, const char *text) {
  const char *end = strstr(report->ir, format_string(report->ctx, " = %s\n", text)), *start = end;
  while (start && start > report->ir && start[-1] != '\n') start--;
  if (start) put_escaped(report->out, start, (size_t)(end - start));
}

static void write_layout(Report *report, const Value *value, bool open) {
  Text *out = report->out;
  const Type *type = value->type;
  const char *text = type->layout ? layout_text(report->ctx, type->layout)
                                  : shared_layout_text(report->ctx, type->shared);
  text_printf(out, "<details%s><summary>", open ? " open" : "");
  put_layout_name(report, text);
  put_plain(out, format_string(report->ctx, " %s, first at %s", type_text(report->ctx, type),
                               place_text(report->ctx, value->node->at)));
  text_put(out, "</summary><code>");
  put_plain(out, text);
  text_put(out, "</code>\n");
  draw_as_svg(out,
              &(Subject){type->layout, type->layout ? NULL : type->shared, element_bytes(type)});
  text_put(out, "</details>\n");
}

static void write_layouts(Report *report) {
  Map seen = {0};
  EACH_NESTED(node, report->kernel->body) {
    for (int i = 0; i < node->results.count; i++) {
      const Value *value = result(node, i);
      const Type *type = value->type;
      const void *layout = type->layout ? (const void *)type->layout : (const void *)type->shared;
      if (!layout || map_get(&seen, &layout, sizeof layout)) continue;
      *map_slot(report->ctx, &seen, &layout, sizeof layout) = (void *)value;
      if (seen.count == 1) text_put(report->out, "<h2>Layouts</h2>\n");
      if (seen.count <= MAX_PICTURES) write_layout(report, value, seen.count == 1);
    }
  }
  if (seen.count > MAX_PICTURES)
    text_printf(report->out, "<p>%zu more are listed at the end of the tile IR.</p>\n",
                seen.count - MAX_PICTURES);
}

void write_findings(Report *report) {
  write_remarks(report);
  write_insertions(report);
  write_accesses(report);
  write_shared_memory(report);
  write_layouts(report);
}
