"""What a kernel may take from the Python around it."""

import enum
import gc
import math
import pickle
import sys
import types
import typing

import kiln
import kiln.language as tl
import numpy as np
import pytest
from kiln.language import float16, maximum
from kiln.language.extra.libdevice import tanh

SCALE = tl.constexpr(3)
PLAIN = 3
settings = types.ModuleType("settings")
settings.SIZES = {"small": (2, 4)}


class Mode(enum.Enum):
    ADD = 10
    SUBTRACT = 20


def run(kernel, *args, count=1, dtype=np.float32):
    out = np.zeros(count, dtype)
    kernel[(1,)](out, *args)
    return out[0] if count == 1 else out.tolist()


def test_globals_imports_and_captured_variables():
    captured = tl.constexpr(0.25)

    @kiln.jit
    def kernel(out, default: tl.constexpr = PLAIN):
        tl.store(out, SCALE * captured + default + settings.SIZES["small"][1])
        tl.store(out + 1, maximum(math.pi, math.sqrt(4)).to(float16))
        tl.store(out + 2, kiln.next_power_of_2(5) + kiln.cdiv(tl.num_programs(0), 2))
        tl.store(out + 3, tanh(tl.to_tensor(0.0)) + np.finfo("float16").max)

    assert run(kernel, count=4) == [7.75, float(np.float16(math.pi)), 9, 65504]


def test_a_plain_global_is_refused():
    @kiln.jit
    def kernel(out):
        tl.store(out, PLAIN)

    with pytest.raises(kiln.CompilationError, match="global variable PLAIN") as error:
        run(kernel)
    assert error.value.path == __file__ and error.value.line == kernel.def_file_line_number + 1


def test_a_changed_global_is_an_error(monkeypatch):
    @kiln.jit
    def helper():
        return SCALE

    @kiln.jit
    def kernel(out):
        tl.store(out, helper())

    assert run(kernel) == 3
    monkeypatch.setitem(globals(), "SCALE", tl.constexpr(3))
    assert run(kernel) == 3
    monkeypatch.setitem(globals(), "SCALE", tl.constexpr(3.0))
    with pytest.raises(RuntimeError, match="SCALE has changed"):
        run(kernel)


def test_objects_as_constants():
    @kiln.jit
    def halve(x):
        return x / 2

    @kiln.jit
    def kernel(out, mode: tl.constexpr, function, dtype: tl.constexpr, big: tl.constexpr):
        x = mode.value + 1 if mode == Mode.ADD else mode.value - 1
        tl.store(out, function(tl.cast(x, dtype)) + (big >> 100))

    assert run(kernel, Mode.ADD, halve, tl.float16, 1 << 101) == 7.5
    assert run(kernel, Mode.SUBTRACT, halve, tl.int32, -(1 << 102)) == 5.5


def test_constexpr_functions_get_and_return_python_values():
    @kiln.constexpr_function
    def wider(dtype, shape, *, factor=2):
        assert dtype is tl.int16 and shape == [2, 4] and shape + [1] == (2, 4, 1)
        return tl.core.get_int_dtype(dtype.primitive_bitwidth * factor, dtype.is_int_signed())

    @kiln.jit
    def kernel(out):
        x = tl.full([2, 4], 1 << 14, tl.int16)
        tl.store(out, tl.sum(x.to(wider(x.dtype, x.shape, factor=4)) << 20))

    assert run(kernel) == 8 << 34
    assert wider(tl.int16, tl.tuple([2, 4])) is tl.int32


def test_builtins_written_in_python_build_operations():
    kept = []

    @kiln.jit
    def square(x):
        return x * x

    @tl.core.builtin
    def polynomial(x, degree, _semantic=None, _generator=None):
        assert isinstance(x, tl.tensor) and isinstance(degree, tl.constexpr) and x.shape == [4]
        kept.append(x)
        total = tl.full(x.shape, 1, x.dtype, _semantic=_semantic)
        for _ in range(degree.value):
            total = 2 + _semantic.mul(total, x, True)
        squared = _generator.call_JitFunction(square, [x[None, :]], {})
        return total.to(tl.float32, _semantic=_semantic), tl.sum(squared)

    @kiln.jit
    def kernel(out):
        values, total = polynomial(tl.arange(0, 4), 2)
        tl.store(out + tl.arange(0, 4), values + total)

    assert run(kernel, count=4) == [(x + 2) * x + 2 + 14 for x in range(4)]
    with pytest.raises(RuntimeError, match="has ended"):
        kept[0] + 1


@kiln.aggregate
class Counter:
    total: tl.tensor
    step: tl.constexpr = 2

    @kiln.jit
    def advanced(self):
        return Counter(self.total + self.step, self.step)

    @kiln.constexpr_function
    def twice(self):
        return 2 * self.step

    @tl.core.builtin
    def bump(self, amount, _semantic=None):
        self.total = self.total + amount

    @staticmethod
    @kiln.jit
    def start():
        return Counter(tl.to_tensor(100))


def test_aggregates_in_loops():
    @kiln.jit
    def kernel(out, n):
        counter = Counter.start()
        for _ in range(n):
            counter = counter.advanced()
        for _ in range(n):
            counter.bump(counter.twice())
        tl.static_assert(isinstance(counter, Counter))
        tl.store(out, counter.total)

    assert run(kernel, 5) == 100 + 5 * 2 + 5 * 4


def test_a_field_of_the_wrong_kind():
    @kiln.jit
    def kernel(out):
        Counter(1)

    with pytest.raises(kiln.CompilationError, match="Expected tensor for attribute 'total'"):
        run(kernel)


def test_named_tuples_with_methods():
    class Span(typing.NamedTuple):
        start: tl.tensor
        stop: tl.tensor

        @kiln.jit
        def length(self):
            return self.stop - self.start

    @kiln.jit
    def kernel(out, span):
        tl.store(out, Span(span.start, stop=2 * span.stop).length())

    assert run(kernel, Span(3, 10)) == 17


def test_an_exception_in_python_is_the_cause():
    @kiln.constexpr_function
    def fail(error):
        raise error("no good")

    @kiln.jit
    def kernel(out, error: tl.constexpr):
        fail(error)

    with pytest.raises(kiln.CompilationError, match=r"(?s)no good.*fail\(error\)") as caught:
        run(kernel, LookupError)
    assert isinstance(caught.value.__cause__, LookupError)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    with pytest.raises(KeyboardInterrupt):
        run(kernel, KeyboardInterrupt)


def test_types_outside_kernels():
    assert tl.bfloat16.primitive_bitwidth == 16 and tl.float8e5.is_fp8()
    assert tl.uint8.get_int_max_value() == 255 and tl.dtype("uint8") == tl.uint8
    assert tl.int8.int_signedness == tl.dtype.SIGNEDNESS.SIGNED
    assert tl.pointer_type(tl.int8).is_ptr() and tl.block_type(tl.int8, [2, 4]).numel == 8
    assert pickle.loads(pickle.dumps(tl.float16)) == tl.float16
    assert not hasattr(tl.float16, "nothing") and not hasattr(tl, "nothing")


def test_every_declared_function_exists():
    @kiln.jit
    def kernel(out, names: tl.constexpr):
        for i in tl.static_range(len(names)):
            tl.static_assert(hasattr(tl, names[i]), names[i])

    run(kernel, [name for name in tl.__all__ if hasattr(getattr(tl, name), "_kiln_name")])


def test_launches_leak_no_references():
    @kiln.jit
    def kernel(out, pair, C: tl.constexpr):
        tl.store(out, pair[0])

    out, pair, constant = np.zeros(1), (2.5, 1 << 40), ("text", Mode.ADD)
    watched = (out, pair, constant, constant[1], kernel, kernel[(1,)](out, pair, constant))
    gc.collect()
    before = [sys.getrefcount(it) for it in watched]
    for _ in range(20):
        kernel[lambda named: (1,)](out, pair, C=constant)
        with pytest.raises(TypeError):
            kernel[(1,)](out, (out, "text"), constant)
    gc.collect()
    assert [sys.getrefcount(it) for it in watched] == before


def test_a_captured_constant_that_changes_is_noticed():
    step = tl.constexpr(2)

    @kiln.jit
    def advance(x):
        tl.store(x, tl.load(x) + step)

    x = np.zeros(1, np.int32)
    advance[(1,)](x)
    step = tl.constexpr(2)
    advance[(1,)](x)
    step = tl.constexpr(3)
    with pytest.raises(RuntimeError, match="step has changed"):
        advance[(1,)](x)
    assert x[0] == 4
