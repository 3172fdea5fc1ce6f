// fault.c: words a fault and ends the worker that met it.
#include <stdarg.h>
#include <stdio.h>

#include "sim/run/machine.h"

const char *sim_fault_name(SimFaultKind kind) {
#define AS_NAME(id, name) name,
  static const char *const names[] = {SIM_FAULTS(AS_NAME)};
  return names[kind];
}

Where sim_where(const Instruction *in) {
  Where where;
  if (in->path) snprintf(where.text, sizeof where.text, "%s:%d", in->path, in->line);
  else snprintf(where.text, sizeof where.text, "line %d of the code", in->ptx_line);
  return where;
}

static void add_text_list(SimFault *fault, const char *format, va_list arguments) {
  size_t used = strlen(fault->message);
  vsnprintf(fault->message + used, sizeof fault->message - used, format, arguments);
}

PRINTF_LIKE(2, 3) static void add_text(SimFault *fault, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  add_text_list(fault, format, arguments);
  va_end(arguments);
}

static void add_place(SimFault *fault, const Instruction *in) {
  if (!in || fault->place_count == COUNT_OF(fault->places)) return;
  SimPlace *place = &fault->places[fault->place_count++];
  *place = (SimPlace){.line = in->line, .column = in->column, .ptx_line = in->ptx_line};
  snprintf(place->path, sizeof place->path, "%s", in->path ? in->path : "");
}

static SimFault *begin_report(Worker *worker, SimFaultKind kind, const Instruction *in) {
  SimFault *fault = &worker->fault;
  fault->kind = kind;
  fault->message[0] = 0;
  fault->place_count = 0;
  if (in) add_text(fault, "%s: %s: ", sim_where(in).text, sim_fault_name(kind));
  return fault;
}

static _Noreturn void end_report(Worker *worker) {
  worker->has_fault = true;
  worker->faulty_cluster = worker->current ? worker->current->index : 0;
  longjmp(worker->on_fault, 1);
}

static void word_fault(Warp *w, const Instruction *other, SimFaultKind kind, const char *format,
                       va_list arguments) {
  SimFault *fault = begin_report(w->cluster->worker, kind, w->at);
  w->cluster->worker->faulty_warp = w;
  add_place(fault, w->at);
  add_place(fault, other);
  add_text_list(fault, format, arguments);
  const unsigned *id = w->block->id;
  const Launch *launch = w->cluster->launch;
  add_text(fault, "\n  in %s, block (%u, %u, %u), warp %d", launch->kernel->entry.name, id[0],
           id[1], id[2], w->index);
  if (launch->module->has_waves)
    add_text(fault, " (the %s 32 lanes of wave %d)", w->index % 2 ? "upper" : "lower",
             w->index / 2);
  add_text(fault, ": %s on line %d of the %s", w->at->opcode, w->at->ptx_line,
           language_of(launch->module));
}

void sim_fault(Warp *w, SimFaultKind kind, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  word_fault(w, NULL, kind, format, arguments);
  va_end(arguments);
  end_report(w->cluster->worker);
}

void sim_fault_with(Warp *w, const Instruction *other, SimFaultKind kind, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  word_fault(w, other, kind, format, arguments);
  va_end(arguments);
  end_report(w->cluster->worker);
}

void sim_abandon(Worker *worker, SimFaultKind kind, const char *message) {
  add_text(begin_report(worker, kind, NULL), "%s", message);
  end_report(worker);
}

static const Instruction *waiting_at(const Warp *w) { return w->polled ? w->waiter : w->at; }

// A warp that polls is more likely the cause than those that wait for it at a barrier.
static const Instruction *likeliest_cause(const Cluster *cluster) {
  const Instruction *cause = NULL;
  for (int b = 0; b < cluster->launch->block_count; b++)
    for (int i = 0; i < cluster->launch->warp_count; i++) {
      const Warp *w = &cluster->blocks[b].warps[i];
      if (w->live && w->polled) return w->waiter;
      if (w->live && !cause) cause = w->at;
    }
  return cause;
}

static void list_waiting_warps(SimFault *fault, const Block *block, const Instruction *cause) {
  int count = block->cluster->launch->warp_count;
  for (int first = 0, last = 0; first < count; first = ++last) {
    if (!block->warps[first].live) continue;
    const Instruction *in = waiting_at(&block->warps[first]);
    while (last + 1 < count && block->warps[last + 1].live &&
           waiting_at(&block->warps[last + 1]) == in)
      last++;
    if (in != cause) add_place(fault, in);
    add_text(fault, "\n  block (%u, %u, %u), ", block->id[0], block->id[1], block->id[2]);
    if (first == last) add_text(fault, "warp %d waits", first);
    else add_text(fault, "warps %d to %d wait", first, last);
    add_text(fault, " at %s: %s on line %d of the %s", sim_where(in).text, in->opcode, in->ptx_line,
             language_of(block->cluster->launch->module));
  }
}

void sim_report_deadlock(Cluster *cluster) {
  const Instruction *cause = likeliest_cause(cluster);
  SimFault *fault = begin_report(cluster->worker, SIM_DEADLOCK, cause);
  add_place(fault, cause);
  add_text(fault, "no resident warp of %s can go on", cluster->launch->kernel->entry.name);
  for (int b = 0; b < cluster->launch->block_count; b++)
    list_waiting_warps(fault, &cluster->blocks[b], cause);
  end_report(cluster->worker);
}
