// launch_control.c: a running cluster takes over the work of one that has not started.
//
// A request succeeds whenever such a cluster is left. Its response is four words: the id of that
// cluster's first block, and whether there is one.
#include "sim/isa/bulk.h"

enum { RESPONSE_BYTES = 16, SUCCEEDED = 3 };

static void run_try_cancel(Warp *w, const Instruction *in) {
  Launch *launch = w->cluster->launch;
  EACH_LANE (lane, w->lanes) {
    unsigned response[4] = {0};
    uint64_t cluster = atomic_fetch_add(&launch->next_cluster, 1);
    response[SUCCEEDED] = cluster < launch->cluster_count;
    if (response[SUCCEEDED]) sim_block_id(launch, cluster, 0, response);
    uint32_t ranks = in->flags ? (uint32_t)low_bits(launch->block_count) : 1u << w->block->rank;
    EACH_LANE (rank, ranks) {
      uint64_t barrier = in_block(address_in(w, 1, 1, lane), rank);
      Mbarrier *m = sim_find_mbarrier(w, lane, barrier, SPACE_CLUSTER);
      Delivery delivery = {in_block(address_in(w, 0, 0, lane), rank), m,
                           sim_signalling_access(w, lane, m)};
      Reach reach = {SPACE_CLUSTER, RESPONSE_BYTES, RESPONSE_BYTES, true};
      sim_store(&delivery.access, locate(w, lane, delivery.address, reach), RESPONSE_BYTES,
                (const uint8_t *)response, NULL);
      sim_finish_delivery(w, &delivery, RESPONSE_BYTES);
    }
  }
}

// `mode` is the word.
static void run_query(Warp *w, const Instruction *in) {
  EACH_LANE (lane, w->lanes)
    write_lane(w, in->operands[0], lane,
               (uint32_t)(read_lane(w, in->operands[1 + in->mode / 2], lane) >> in->mode % 2 * 32));
}

static void decode_query(Decoder *d) {
  Instruction *in = d->in;
  in->mode =
      sim_take_choice(d, "get_first_ctaid::x get_first_ctaid::y get_first_ctaid::z is_canceled");
  sim_require(d, in->mode >= 0);
  sim_result(d, sim_take_type(d));
  sim_require(d, sim_take(d, "b128"));
  sim_add_halves(d, sim_take_term(d), false);
  in->run = run_query;
}

static void decode_launch_control(Decoder *d) {
  Instruction *in = d->in;
  if (sim_take(d, "query_cancel")) {
    decode_query(d);
    return;
  }
  in->space = sim_take_space(d);
  in->flags = sim_take(d, "multicast::cluster::all");
  sim_require(d, sim_take(d, "try_cancel") && sim_take(d, "async") && in->space == SPACE_SHARED &&
                     sim_take(d, "mbarrier::complete_tx::bytes") && sim_take(d, "b128"));
  sim_address(d);
  sim_address(d);
  in->spread = SPREAD_NEVER;
  in->run = run_try_cancel;
  d->module->runs_in_order = true;
}

const Opcode sim_launch_control_opcodes[] = {{"clusterlaunchcontrol", decode_launch_control, 0},
                                             {0}};
