"""Deletes a kernel's barriers, fences and waits one at a time, and sees which are missed."""

import copy
import hashlib
import re

import kiln

SYNCHRONIZATION = re.compile(
    rb"^\t(bar\.sync|bar\.warp\.sync|barrier\.sync|fence\.proxy\.async|wgmma\.wait_group|wgmma\.fence"
    rb"|cp\.async\.(bulk\.)?wait_group)[^;]*;",
    re.MULTILINE,
)


def without(compiled, match):
    """Blanks keep the length, so the stored kernel needs only a new digest."""
    mutant = copy.copy(compiled)
    start, end = match.span()
    fields = compiled.image[:start] + b" " * (end - start) + compiled.image[end:-32]
    mutant.image = fields + hashlib.sha256(fields).digest()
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
