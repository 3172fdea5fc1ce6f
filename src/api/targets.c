#include "api/targets.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/files.h"

// The card's own chip, or else the newest whose code also runs on later cards.
static const Chip *chip_for_card(int version) {
  const Chip *best = NULL;
  for (const Chip *chip = chips; chip < chips + chip_count; chip++) {
    if (chip->vendor != VENDOR_NVIDIA || chip->version > version) continue;
    if (chip->version == version) return chip;
    bool portable = strcmp(chip->name, chip->architecture) == 0;
    if (portable && (!best || chip->version > best->version)) best = chip;
  }
  return best;
}

// A name such as "sm_103" stands for a card that has no chip of its own here.
static const Chip *chip_for_name(const char *name) {
  if (find_chip(name) || strncmp(name, "sm_", 3) != 0) return find_chip(name);
  const char *digits = name + 3;
  size_t length = strspn(digits, "0123456789");
  return length <= 3 && !digits[length] ? chip_for_card((int)strtol(digits, NULL, 10)) : NULL;
}

KilnError *choose_chip(const char *name, const Chip **chip) {
  if (!name) name = setting("KILN_TARGET") ? setting("KILN_TARGET") : "sm_90";
  *chip = chip_for_name(name);
  if (*chip) return NULL;
  char known[256] = "";
  for (int i = 0; i < chip_count; i++)
    snprintf(known + strlen(known), sizeof known - strlen(known), i ? ", %s" : "%s", chips[i].name);
  return new_error(KILN_ERROR_USAGE, "unknown target \"%s\"\nhint: the targets are %s", name,
                   known);
}

KilnError *kiln_target(const char *name, KilnTarget *target) {
  const Chip *chip;
  TRY(choose_chip(name, &chip));
  *target = (KilnTarget){.name = chip->name,
                         .vendor = chip->vendor == VENDOR_AMD ? "amd" : "nvidia",
                         .version = chip->version,
                         .warp_size = chip->warp_size,
                         .max_threads = chip->max_threads,
                         .shared_bytes = chip->shared_bytes,
                         .registers = chip->registers,
                         .multiprocessors = chip->multiprocessors};
  return count_setting("KILN_MULTIPROCESSORS", &target->multiprocessors);
}

static KilnError *open_card(int ordinal, Device **device) {
  TRY(open_gpu(ordinal, device));
  KilnDevice *card = &(*device)->public;
  const Chip *chip = chip_for_name(card->target.name);
  if (!chip) {
    KilnError *error = new_error(KILN_ERROR_USAGE,
                                 "%s (%s) can run none of Kiln's targets\n"
                                 "hint: KILN_DEVICE=sim runs kernels on the CPU",
                                 card->name, card->target.name);
    kiln_device_close(card);
    return error;
  }
  card->target.name = chip->name;
  if (!card->target.version) card->target.version = chip->version;
  return NULL;
}

static KilnError *default_ordinal(int *ordinal) {
  const char *asked = setting("KILN_DEVICE");
  if (!asked) *ordinal = kiln_gpu_count() ? 0 : KILN_SIMULATOR;
  else if (strcmp(asked, "sim") == 0) *ordinal = KILN_SIMULATOR;
  else if (strcmp(asked, "gpu") == 0) *ordinal = 0;
  else return new_error(KILN_ERROR_USAGE, "KILN_DEVICE must be sim or gpu, not \"%s\"", asked);
  return NULL;
}

KilnError *kiln_device_open(int ordinal, const KilnDevice **device) {
  *device = NULL;
  if (ordinal == KILN_DEFAULT_DEVICE) TRY(default_ordinal(&ordinal));
  Device *opened;
  if (ordinal == KILN_SIMULATOR) {
    KilnTarget target;
    TRY(kiln_target(NULL, &target));
    TRY(open_simulator(&target, &opened));
  } else {
    TRY(open_card(ordinal, &opened));
  }
  *device = &opened->public;
  return NULL;
}
