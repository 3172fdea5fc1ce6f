"""Deletes a kernel's barriers, fences and waits one at a time, and sees which are reported."""

import copy
import re
from typing import NamedTuple

import kiln

SYNCHRONIZATION = re.compile(
    rb"^\t(?:(?:bar(?:\.warp|rier)?\.sync|barrier\.cluster\.wait|fence\.|wgmma\.(?:wait|fence)"
    rb"|cp\.async\.(?:bulk\.)?wait_group|tcgen05\.(?:wait|fence))[^;]*"
    rb"|mbarrier\.(?:try|test)_wait[^;]*;[^;]*);",
    re.MULTILINE,
)


class Verdict(NamedTuple):
    text: str
    is_reported: bool  # the simulator found a fault without it
    before: str  # the code on either side
    after: str


def checksum(fields):
    """As in src/runtime/bytes.c."""
    state = len(fields)
    for word in memoryview(fields + bytes(-len(fields) % 8)).cast("Q"):
        state = (state ^ word) * 0x9E3779B97F4A7C15 % 2**64
        state ^= state >> 29
    return state.to_bytes(8, "little")


def without(compiled, start, end):
    """Blanks keep the length, so the stored kernel needs only a new checksum."""
    mutant = copy.copy(compiled)
    blanks = re.sub(rb"[^\n]", b" ", compiled.image[start:end])
    fields = compiled.image[:start] + blanks + compiled.image[end:-8]
    mutant.image = fields + checksum(fields)
    mutant.module = None
    return mutant


def delete_each(compiled, run):
    """`run` launches the kernel that it is given."""
    code = compiled.asm["ptx"].encode()
    offset, verdicts = compiled.image.index(code), []
    for match in SYNCHRONIZATION.finditer(code):
        try:
            run(without(compiled, offset + match.start(), offset + match.end()))
            is_reported = False
        except kiln.KernelFault:
            is_reported = True
        sides = code[: match.start()].decode(), code[match.end() :].decode()
        verdicts.append(Verdict(match[0].decode().strip(), is_reported, *sides))
    return verdicts
