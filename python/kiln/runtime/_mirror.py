"""Lets the simulator run on arguments that are on a GPU, by copying them to the host and back."""

from __future__ import annotations

import ctypes

from ..backends.nvidia.driver import CudaDriver

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .storage import Storage

_ALIGNMENT = 1024  # an address keeps its remainder, on which the kernel was specialised
_gpus = CudaDriver()


class Mirror:
    """A copy of a range of a GPU's memory, `shift` bytes from the original."""

    def __init__(self, start: int, end: int) -> None:
        self.start, self.size = start, end - start
        self.memory = ctypes.create_string_buffer(self.size + _ALIGNMENT)
        distance = ctypes.addressof(self.memory) - start
        self.shift = distance + -distance % _ALIGNMENT
        self.device = _gpus.open(_gpus.get_current_device())
        self.device.copy(start + self.shift, start, self.size)
        self.original = self.memory.raw

    def write_back(self) -> None:
        if self.memory.raw != self.original:
            self.device.copy(self.start, self.start + self.shift, self.size)
            self.original = self.memory.raw


def mirror(storages: list[Storage]) -> Iterator[Storage]:
    """Storages that overlap share one mirror, so that they still do."""
    device = _gpus.get_current_device()
    _gpus.open(device).synchronize(_gpus.stream_for([it[4] for it in storages], device))
    waiting = sorted(storages, key=lambda it: it[0])
    while waiting:
        end, count = waiting[0][0] + waiting[0][1], 1
        while count < len(waiting) and waiting[count][0] < end:
            end = max(end, waiting[count][0] + waiting[count][1])
            count += 1
        copy = Mirror(waiting[0][0], end)
        for start, size, name, read_only, *_ in waiting[:count]:
            yield start, size, name, read_only, copy, copy.shift
        del waiting[:count]
