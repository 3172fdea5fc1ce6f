"""Runs a random kernel both ways, and shrinks one that fails."""

import linecache
import re

import kiln
import kiln.language as tl
import numpy as np
from kiln.language.extra import libdevice
from kiln.runtime import driver
from kiln.runtime.errors import PTXASError
from kiln.tools.tensor_descriptor import TensorDescriptor

from . import reference
from .program import Alias, Buffer

PATH = "<random kernel>"
TOO_LARGE = "too large"
LOST_CONTEXT = "a fault on the GPU"  # after which the process can run nothing more
GUARD_ELEMENTS = 256  # after each buffer on a GPU, where only a changed value shows an overrun


def gpu_target():
    return None if driver.active.is_simulated else driver.active.get_current_target().name


def filler(buffer, seed):
    dtype, generator = reference.DTYPES[buffer.dtype], np.random.default_rng(seed)

    def fill(count):
        if buffer.is_small:
            return reference.cast(generator.integers(-3, 4, count), dtype)
        if "float" in buffer.dtype:
            values = generator.standard_normal(count) * 4
            special = generator.choice([np.inf, -np.inf, np.nan, 0, 1, 1, 6e4], count)
            return np.where(generator.random(count) < 0.02, special, values).astype(dtype)
        if buffer.dtype == "int1":
            return generator.random(count) < 0.5
        words = generator.integers(-(2**63), 2**63, count)
        return (words >> generator.choice([0, 0, 32, 56, 60], count)).astype(dtype)

    return fill


class HostCopy:
    """It ends where its storage does, so that the simulator sees any overrun."""

    def __init__(self, memory, buffer):
        skipped = int(not buffer.is_aligned)
        self.tensor = np.concatenate([memory.initial[:skipped], memory.initial])[skipped:]

    def read(self):
        return self.tensor


class DeviceCopy:
    def __init__(self, memory, buffer):
        import torch

        memory.reach(len(memory.data) + GUARD_ELEMENTS)
        self.dtype, skipped = memory.data.dtype, int(not buffer.is_aligned)
        storage = np.concatenate([memory.initial[:skipped], memory.initial]).view(np.uint8)
        storage = torch.from_numpy(storage).to(driver.active.get_active_torch_device())
        self.bytes = storage[skipped * self.dtype.itemsize :]
        self.tensor = kiln.reinterpret(self.bytes, getattr(tl, buffer.dtype))

    def read(self):
        return self.bytes.cpu().numpy().view(self.dtype)


def jit(source):
    linecache.cache[PATH] = (len(source), None, source.splitlines(True), PATH)
    scope = {"kiln": kiln, "tl": tl, "libdevice": libdevice, "__name__": __name__}
    exec(compile(source, PATH, "exec"), scope)
    return scope["kernel"]


def arguments_for(program, pointers, make_descriptor):
    for name, value in program.arguments.items():
        if isinstance(value, int):
            yield value
        elif isinstance(value, Alias):
            yield pointers[value.name]
        elif value.descriptor:
            yield make_descriptor(pointers[name], *value.descriptor)
        else:
            yield pointers[name]


def mismatch(name, buffer, actual, expected):
    if "float" in buffer.dtype:
        tolerance = 1e-3 * buffer.is_approximate
        with np.errstate(all="ignore"):
            actual, expected = actual.astype(np.float64), expected.astype(np.float64)
        wrong = ~np.isclose(actual, expected, tolerance, tolerance, equal_nan=True)
    else:
        wrong = actual != expected
    if not wrong.any():
        return None
    at = np.flatnonzero(wrong)[:6]
    return f"wrong values: {wrong.sum()} in {name}; at {at}: {actual[at]}, not {expected[at]}"


def fault_in(program, on_launched=None, copy=None):
    """What is wrong with Kiln's run of the program; or TOO_LARGE; or None."""
    source = program.source()
    buffers = {name: it for name, it in program.arguments.items() if isinstance(it, Buffer)}
    memories = {
        name: reference.Memory(filler(buffer, [program.data_seed, int(name[1:])]))
        for name, buffer in buffers.items()
    }
    pointers = {name: reference.Pointer(memory) for name, memory in memories.items()}
    reference.run(
        source, program.grid_shape, [*arguments_for(program, pointers, reference.Descriptor)]
    )

    copy = copy or (DeviceCopy if gpu_target() else HostCopy)
    copies = {name: copy(memories[name], buffer) for name, buffer in buffers.items()}
    tensors = {name: it.tensor for name, it in copies.items()}
    try:
        arguments = arguments_for(program, tensors, TensorDescriptor)
        kernel = jit(source)[program.grid_shape](*arguments, **program.options)
        if on_launched:
            on_launched(kernel)
        results = {name: it.read() for name, it in copies.items()}
    except kiln.OutOfResources:
        return TOO_LARGE
    except PTXASError as error:
        return f"ptxas: {error}"
    except (kiln.CompilationError, kiln.KernelFault) as error:
        return f"{getattr(error, 'error_message', None) or error.kind}: {error}"
    except RuntimeError as error:
        if not gpu_target():
            raise
        return f"{LOST_CONTEXT}: {error}"
    faults = (mismatch(n, it, results[n], memories[n].data) for n, it in buffers.items())
    return next(filter(None, faults), None)


def drop_statements(statements, still_fails):
    for i in reversed(range(len(statements))):
        statement = statements.pop(i)
        if not still_fails():
            statements.insert(i, statement)
            drop_statements(statement.body or [], still_fails)


def shrink(program, fault, on_launched=None):
    """Drops every statement and argument that the same kind of fault does not need."""

    def still_fails():
        try:
            other = fault_in(program, on_launched)
        except (NameError, SyntaxError, TypeError):  # NumPy cannot run what is left
            return False
        return bool(other) and other.partition(":")[0] == fault.partition(":")[0]

    drop_statements(program.scopes[0].statements, still_fails)
    drop_statements(program.functions, still_fails)
    arguments, program.arguments = program.arguments, {}
    needed = set(re.findall(r"\w+", program.source()))
    needed |= {it.name for it in arguments.values() if isinstance(it, Alias)}
    program.arguments = {name: it for name, it in arguments.items() if name in needed}
    return fault_in(program, on_launched) or fault


def describe(program, fault):
    launch = f"{program.target}, grid {program.grid_shape}, {program.options}"
    arguments = ", ".join(f"{name}={value}" for name, value in program.arguments.items())
    return f"{fault}\n# {launch}\n# {arguments}\n{program.source()}"
