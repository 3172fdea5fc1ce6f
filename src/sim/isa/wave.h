// wave.h: AMD's waves of 64 lanes, each of which is two warps that run in step.
//
// An instruction that spans the wave runs once for each half that has lanes at it. It reads the
// sources of both, and writes its own half's results, which never share a row with a source.
#ifndef KILN_SIM_ISA_WAVE_H
#define KILN_SIM_ISA_WAVE_H

#include "sim/check/undefined.h"
#include "sim/load/decode.h"

enum { WAVE_LANES = 2 * LANES };

static inline Warp *half_with(Warp *w, int wave_lane) {
  return w - w->index % 2 + wave_lane / LANES;
}

static inline uint64_t wave_lanes(Warp *w) {
  return half_with(w, 0)->present | (uint64_t)half_with(w, LANES)->present << LANES;
}

static inline void decode_for_wave(Decoder *d, Handler *run) {
  sim_require(d, d->module->has_waves && !d->in->guard.bits);
  d->in->spans_wave = true;
  d->in->spread = SPREAD_OWN;
  d->in->run = run;
}

void sim_decode_mfma(Decoder *d);

#endif
