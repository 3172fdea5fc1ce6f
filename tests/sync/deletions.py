"""Deletes a kernel's barriers, fences and waits one at a time, and sees which are missed."""

import copy
import re

import kiln

SYNCHRONIZATION = re.compile(
    rb"^\t(bar\.sync|bar\.warp\.sync|barrier\.sync|fence\.proxy\.async|wgmma\.wait_group|wgmma\.fence"
    rb"|cp\.async\.(bulk\.)?wait_group)[^;]*;",
    re.MULTILINE,
)


def checksum(fields):
    """As in src/runtime/bytes.c."""
    state = len(fields)
    for word in memoryview(fields + bytes(-len(fields) % 8)).cast("Q"):
        state = (state ^ word) * 0x9E3779B97F4A7C15 % 2**64
        state ^= state >> 29
    return state.to_bytes(8, "little")


def without(compiled, match):
    """Blanks keep the length, so the stored kernel needs only a new checksum."""
    mutant = copy.copy(compiled)
    start, end = match.span()
    fields = compiled.image[:start] + b" " * (end - start) + compiled.image[end:-8]
    mutant.image = fields + checksum(fields)
    mutant.module = None
    return mutant


def delete_each(compiled, run):
    """Returns each instruction with whether the simulator reported a fault without it."""
    verdicts = []
    for match in SYNCHRONIZATION.finditer(compiled.image):
        try:
            run(without(compiled, match))
            reported = False
        except kiln.KernelFault:
            reported = True
        verdicts.append((match[0].decode().strip(), reported))
    return verdicts
