"""Runs PTX text in the simulator, with no part of the compiler in between."""

import ctypes as c
import functools
import os
import re
import subprocess
import tempfile
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np

ROOT = Path(__file__).parents[2]
CHECKS = ["default", "strict", "off"]
PRINT = c.CFUNCTYPE(None, c.c_void_p, c.c_void_p, c.c_size_t)
POLL = c.CFUNCTYPE(c.c_bool, c.c_void_p)


def record(**fields):
    return type("Record", (c.Structure,), {"_fields_": list(fields.items())})


Place = record(path=c.c_char * 512, line=c.c_int, column=c.c_int, ptx_line=c.c_int)
Report = record(kind=c.c_int, message=c.c_char * 4096, places=Place * 2, place_count=c.c_int)
Slot = record(offset=c.c_size_t, size=c.c_size_t)
Entry = record(name=c.c_char_p, slots=c.POINTER(Slot), count=c.c_int, size=c.c_size_t)
Range = record(base=c.c_void_p, size=c.c_size_t, name=c.c_char_p, read_only=c.c_bool)
Launch = record(
    entry=c.POINTER(Entry),
    grid=c.c_uint * 3,
    block=c.c_uint * 3,
    cluster=c.c_uint * 3,
    shared=c.c_size_t,
    parameters=c.c_void_p,
    parameter_bytes=c.c_size_t,
    ranges=c.POINTER(Range),
    range_count=c.c_int,
    check=c.c_int,
    multiprocessors=c.c_int,
    host_threads=c.c_int,
    user=c.c_void_p,
    interrupted=POLL,
    print=PRINT,
)
MapArguments = record(
    data_type=c.c_int,
    rank=c.c_uint,
    address=c.c_void_p,
    extents=c.c_uint64 * 5,
    strides=c.c_uint64 * 4,
    box=c.c_uint32 * 5,
    element_strides=c.c_uint32 * 5,
    interleave=c.c_int,
    swizzle=c.c_int,
    l2_promotion=c.c_int,
    oob_fill=c.c_int,
    im2col=c.c_bool,
    lower_corner=c.c_int * 3,
    upper_corner=c.c_int * 3,
    channels=c.c_uint32,
    pixels=c.c_uint32,
)


@functools.cache
def simulator():
    archive = Path(os.environ.get("KILN_BUILD_DIR", ROOT / "build/release")) / "libkiln_internal.a"
    with tempfile.TemporaryDirectory() as folder:
        source, library = ROOT / "tests/sim/entry_points.c", f"{folder}/sim.so"
        command = ["cc", "-shared", "-fPIC", f"-I{ROOT}/src", "-o", library, source, archive, "-lm"]
        subprocess.run(command, check=True)
        table = (c.c_void_p * 6).in_dll(c.CDLL(library), "entry_points")
    pointer = c.c_void_p
    return SimpleNamespace(
        load=c.CFUNCTYPE(pointer, c.c_char_p, c.c_size_t, pointer)(table[0]),
        unload=c.CFUNCTYPE(None, pointer)(table[1]),
        entry=c.CFUNCTYPE(c.POINTER(Entry), pointer, c.c_char_p)(table[2]),
        launch=c.CFUNCTYPE(c.c_bool, pointer, pointer, pointer)(table[3]),
        fault_name=c.CFUNCTYPE(c.c_char_p, c.c_int)(table[4]),
        encode=c.CFUNCTYPE(c.c_char_p, pointer, pointer)(table[5]),
    )


class SimError(Exception):
    def __init__(self, report):
        super().__init__(report.message.decode(errors="replace"))
        self.kind = simulator().fault_name(report.kind).decode()
        places = report.places[: report.place_count]
        self.lines = [place.line for place in places]
        self.ptx_lines = [place.ptx_line for place in places]


def aligned(array):
    """A copy that starts where a GPU's allocation would."""
    array = np.asarray(array)
    room = np.empty(array.nbytes + 256, np.uint8)
    copy = room[-room.ctypes.data % 256 :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def encode_map(**fields):
    """Takes cuTensorMapEncodeTiled's arguments, innermost dimension first."""
    fields = {"element_strides": (1,) * 5, "rank": len(fields["extents"]), **fields}
    encoded = c.create_string_buffer(128)
    broken_rule = simulator().encode(encoded, c.byref(MapArguments(**fields)))
    if broken_rule:
        raise ValueError(broken_rule.decode())
    return encoded.raw


def pack(value, size):
    if isinstance(value, np.ndarray):
        value = value.ctypes.data
    if isinstance(value, float):
        value = np.dtype(f"f{size}").type(value)
    if isinstance(value, int):
        return (value % 256**size).to_bytes(size, "little")
    return value if isinstance(value, bytes) else value.tobytes()


def triple(extents):
    return extents if isinstance(extents, tuple) else (extents, 1, 1)


class Module:
    def __init__(self, text):
        self.text = text
        data, report = text.encode(), Report()
        self.handle = simulator().load(data, len(data), c.byref(report))
        if not self.handle:
            raise SimError(report)
        weakref.finalize(self, simulator().unload, self.handle)

    def run(self, *arguments, name=None, grid=1, block=32, check="default", reach=(), **options):
        """Arrays are passed by address. `reach` has (address, size) of more memory to allow.

        Returns what the kernel printed.
        """
        entry = simulator().entry(self.handle, name and name.encode())
        slots = entry[0].slots[: entry[0].count]
        values = aligned(np.zeros(entry[0].size, np.uint8))
        for slot, value in zip(slots, arguments, strict=True):
            memoryview(values)[slot.offset : slot.offset + slot.size] = pack(value, slot.size)
        spans = [(a.ctypes.data, a.nbytes) for a in arguments if isinstance(a, np.ndarray)]
        spans += reach
        printed, report = [], Report()
        launch = Launch(
            entry=entry,
            grid=triple(grid),
            block=triple(block),
            parameters=values.ctypes.data,
            parameter_bytes=values.size,
            ranges=(Range * len(spans))(*spans),
            range_count=len(spans),
            check=CHECKS.index(check),
            print=PRINT(lambda _, text, length: printed.append(c.string_at(text, length))),
            **options,
        )
        if not simulator().launch(self.handle, c.byref(launch), c.byref(report)):
            raise SimError(report)
        return b"".join(printed).decode()


def kernel(body, parameters=("in", "out"), target="sm_90a", shared=0):
    """Wraps statements. Each parameter is a 64-bit register, and %t is the thread's index."""
    names = ", ".join(f".param .u64 {name}_" for name in parameters)
    loads = "".join(f".reg .b64 %{n}; ld.param.u64 %{n}, [{n}_]; " for n in parameters)
    memory = f".shared .align 1024 .b8 smem[{shared}];" if shared else ""
    return (
        f".version 8.8\n.target {target}\n.address_size 64\n.visible .entry k({names}) {{ "
        ".reg .pred %p<16>; .reg .b16 %h<16>; .reg .b32 %r<64>, %t; .reg .b64 %d<16>; "
        f"{memory} {loads} mov.u32 %t, %tid.x;\n{body}\n}}\n"
    )


def lines_with(text, pattern):
    return [at for at, line in enumerate(text.split("\n"), 1) if re.search(pattern, line)]
