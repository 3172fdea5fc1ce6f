// flight.c: checks the use of registers around a wgmma.
#include "sim/check/flight.h"

typedef enum { FLIGHT_INPUT, FLIGHT_RESULT, FLIGHT_COPY } FlightKind;

struct Flight {
  const Instruction *wgmma, *writer; // the last of each kind to use the row
  uint32_t time;
  uint32_t fences; // that the warp had passed when `writer` ran
  FlightKind kind;
};

static Flight *flight_of(Warp *w, Operand o) {
  if (!w->flights)
    w->flights = sim_allocate(w->cluster, &w->cluster->scratch,
                              w->cluster->launch->module->row_count, sizeof(Flight));
  return &w->flights[o.row];
}

static bool is_in_flight(Warp *w, Operand o) {
  if (w->marks[o.row] & MARK_IN_FLIGHT && w->flights[o.row].time <= w->products.finished)
    w->marks[o.row] &= ~MARK_IN_FLIGHT;
  return w->marks[o.row] & MARK_IN_FLIGHT;
}

static _Noreturn void report(Warp *w, const Flight *flight, const char *verb) {
  sim_fault_with(w, flight->wgmma, SIM_RACE,
                 "warp %d %s a register that the wgmma at %s may still be %s\n"
                 "  hint: commit its group and wait for that first",
                 w->index, verb, sim_where(flight->wgmma).text,
                 flight->kind == FLIGHT_INPUT ? "reading" : "writing");
}

void sim_start_flight(Warp *w, int first_read, int first_written, uint32_t time) {
  const Instruction *in = w->at;
  if (!w->register_fences)
    sim_fault(w, SIM_MISSING_FENCE, "no wgmma.fence comes before the warp's first wgmma");
  for (int i = first_read; i < in->count; i++) {
    Operand o = in->operands[i];
    if (o.row >= w->cluster->launch->module->first_preset_row) continue;
    Flight *flight = flight_of(w, o);
    if (flight->writer && flight->fences == w->register_fences)
      sim_fault_with(w, flight->writer, SIM_MISSING_FENCE,
                     "this wgmma uses a register that was written at %s\n"
                     "  hint: put a wgmma.fence between them",
                     sim_where(flight->writer).text);
    if (i < first_written && is_in_flight(w, o) && flight->kind != FLIGHT_INPUT)
      report(w, flight, "reads");
    *flight = (Flight){in, .time = time, .kind = i < first_written ? FLIGHT_INPUT : FLIGHT_RESULT};
    w->marks[o.row] |= MARK_IN_FLIGHT;
  }
}

void sim_check_flights(Warp *w, const Instruction *in) {
  Flight copied = {0};
  for (int i = in->result_count; i < in->count; i++) {
    Operand o = in->operands[i];
    if (!is_in_flight(w, o) || w->flights[o.row].kind == FLIGHT_INPUT) continue;
    if (!in->is_mov) report(w, &w->flights[o.row], "reads");
    copied = (Flight){w->flights[o.row].wgmma, .time = w->flights[o.row].time, .kind = FLIGHT_COPY};
  }
  for (int i = 0; i < in->result_count; i++) {
    Operand o = in->operands[i];
    if (is_in_flight(w, o) && !in->is_mov && w->flights[o.row].kind != FLIGHT_COPY)
      report(w, &w->flights[o.row], "writes");
    w->marks[o.row] &= ~MARK_IN_FLIGHT;
    if (copied.wgmma && o.row != SINK_ROW) {
      w->flights[o.row] = copied;
      w->marks[o.row] |= MARK_IN_FLIGHT;
    } else if (w->marks[o.row] & MARK_WATCHED && !in->is_mov) {
      *flight_of(w, o) = (Flight){.writer = in, .fences = w->register_fences};
    }
  }
}
