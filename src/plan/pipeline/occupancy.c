#include "plan/pipeline/occupancy.h"

#include "base/bits.h"
#include "plan/pipeline/pressure.h"

enum {
  REGISTER_UNIT = 8,
  MOST_REGISTERS = 248,
  MOST_BLOCKS = 4,
  RESERVED_SHARED_BYTES = 1024, // by the driver, for each block
  ROOMY_PRODUCER = 40,
  ROOM_TO_COPY = 16,     // within those
  COPYING_PRODUCER = 36, // apart from what it copies
  TIGHT_PRODUCER = 32,
  TIGHTEST_PRODUCER = 24,       // only where the alternative is a consumer that spills
  PRODUCT_EXTRA_REGISTERS = 32, // the assembler wants any one product to fit before the trade
  COMFORTABLE_SPARE = 48,       // with which a trade gains nothing
};

static int whole_units(int registers) {
  return min_int(registers / REGISTER_UNIT * REGISTER_UNIT, MOST_REGISTERS);
}

static int registers_for_warps(const Chip *chip, int warps) {
  return whole_units(chip->registers / (round_up(warps, GROUP_WARPS) * chip->warp_size));
}

int shared_bytes_of_each(const Chip *chip, int blocks) {
  return (chip->shared_bytes + RESERVED_SHARED_BYTES) / blocks - RESERVED_SHARED_BYTES;
}

static int widest_product(const Kernel *kernel) {
  int widest = 0;
  for (const Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    if (node->op != OP_GROUP_MMA) continue;
    const Type *sums = result(node, 0)->type;
    widest = max_int(widest, min_int(tile_registers(sums), sums->shape.extent[1] / 2));
  }
  return widest;
}

// The arrangement for so many blocks that leaves the consumers the most registers.
static Occupancy arrange(const Kernel *kernel, int blocks, int demand, const Needs *needs) {
  const Chip *chip = kernel->chip;
  int warps = kernel->options.warps, groups = warps / GROUP_WARPS;
  int plain = registers_for_warps(chip, blocks * (warps + 1));
  Occupancy o = {.blocks = blocks,
                 .shared_bytes = shared_bytes_of_each(chip, blocks),
                 .launch_registers = blocks > 1 ? plain : 0,
                 .spare_registers = plain - demand};
  int resting = registers_for_warps(chip, blocks * (warps + GROUP_WARPS));
  if (!groups || !chip_has(chip, FEATURE_REGISTER_SPLIT) || plain == MOST_REGISTERS ||
      (blocks > 1 && (o.spare_registers >= COMFORTABLE_SPARE ||
                      resting < widest_product(kernel) + PRODUCT_EXTRA_REGISTERS)))
    return o;
  int tightest = blocks > 1 ? TIGHT_PRODUCER : TIGHTEST_PRODUCER;
  if (needs->thread_registers) tightest = ROOMY_PRODUCER;
  for (int producer = ROOMY_PRODUCER; producer >= tightest; producer -= REGISTER_UNIT) {
    int spare = whole_units((resting * (groups + 1) - producer) / groups) - demand;
    if (spare <= o.spare_registers || (o.producer_registers && o.spare_registers >= 0)) continue;
    o.launch_registers = resting;
    o.producer_registers = producer;
    o.spare_registers = spare;
  }
  return o;
}

bool may_copy_in_producer(const Kernel *kernel) {
  return chip_has(kernel->chip, FEATURE_WARPGROUP_MMA | FEATURE_REGISTER_SPLIT) &&
         kernel->options.warps == 2 * GROUP_WARPS && !kernel->options.max_registers;
}

bool may_copy_little_in_producer(const Kernel *kernel) {
  return chip_has(kernel->chip, FEATURE_WARPGROUP_MMA | FEATURE_REGISTER_SPLIT) &&
         !kernel->options.max_registers;
}

// Such a producer only serves a block that is alone anyway.
static Occupancy arrange_copying(const Kernel *kernel, const Needs *needs, int demand) {
  const Chip *chip = kernel->chip;
  int warps = kernel->options.warps, groups = warps / GROUP_WARPS;
  int resting = registers_for_warps(chip, warps + GROUP_WARPS);
  int producer = round_up(COPYING_PRODUCER + needs->thread_registers, REGISTER_UNIT);
  int spare = whole_units((resting * (groups + 1) - producer) / groups) - demand;
  bool is_alone =
      demand > registers_for_warps(chip, 2 * warps) || needs->wanted_bytes > chip->shared_bytes / 2;
  bool fits = producer <= ROOMY_PRODUCER || (spare >= 0 && producer <= resting);
  return (Occupancy){demand && is_alone && fits, chip->shared_bytes, resting, producer, spare};
}

Occupancy choose_occupancy(Kernel *kernel, const Needs *needs) {
  int demand =
      chip_has(kernel->chip, FEATURE_WARPGROUP_MMA) ? register_demand(kernel, &needs->relayed) : 0;
  if (needs->warps > 1) return arrange_copying(kernel, needs, demand);
  if (needs->thread_registers > ROOM_TO_COPY) return (Occupancy){0};
  bool is_free_to_choose = demand && !kernel->options.max_registers;
  for (int blocks = is_free_to_choose ? MOST_BLOCKS : 1; blocks > 1; blocks--) {
    Occupancy o = arrange(kernel, blocks, demand, needs);
    bool is_second_group = (blocks - 1) * kernel->options.warps <= GROUP_WARPS;
    if (o.spare_registers >= 0 &&
        o.shared_bytes >= (is_second_group ? needs->least_bytes : needs->wanted_bytes))
      return o;
  }
  Occupancy alone = arrange(kernel, 1, demand, needs);
  // Without a producer, two blocks of one warpgroup fit whatever registers they take.
  if (is_free_to_choose && kernel->options.warps <= GROUP_WARPS &&
      needs->wanted_bytes <= arrange(kernel, 2, demand, needs).shared_bytes)
    alone.blocks = 0;
  if (is_free_to_choose) return alone;
  // Registers are the author's or the assembler's affair, and so is the number of blocks.
  alone.launch_registers = alone.spare_registers = 0;
  if (needs->wanted_bytes <= kernel->chip->shared_bytes / 2) {
    alone.blocks = (kernel->chip->shared_bytes + RESERVED_SHARED_BYTES) /
                   (needs->wanted_bytes + RESERVED_SHARED_BYTES);
    alone.shared_bytes = needs->wanted_bytes;
  }
  // A trade takes all the registers, so it must be needed. Sums in tensor memory take none in the
  // loop, and count for what follows it.
  if (!kernel->options.max_registers &&
      any_product_demand(kernel, &needs->relayed) <=
          registers_for_warps(kernel->chip, kernel->options.warps + 1))
    alone.producer_registers = 0;
  return alone;
}
