"""Binding, specialisation and the kinds of argument that a launch takes."""

import collections
import gc
import os
import signal
import threading
import weakref
from collections import defaultdict
from copy import copy as copy_object

import kiln
import kiln.language as tl
import ml_dtypes
import numpy as np
import pytest
from kiln.tools.tensor_descriptor import TensorDescriptor


@kiln.jit
def add(x, y, out, n, BLOCK: tl.constexpr = 32):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


@kiln.jit
def copy(source, target, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(target + i, tl.load(source + i))


def fresh_put(**options):
    @kiln.jit(**options)
    def put(out, value):
        tl.store(out, value)

    return put


def aligned(count, dtype=np.float32):
    size = count * np.dtype(dtype).itemsize
    raw = np.zeros(size + 256, np.uint8)
    start = -raw.ctypes.data % 256
    return raw[start : start + size].view(dtype)


def compiled_count(kernel):
    return len(kernel.device_caches[0][0])


def test_positions_keywords_defaults_and_grid_functions():
    x, y = np.arange(100, dtype=np.float32), np.full(100, 0.5, np.float32)
    seen = []

    def grid(named):
        seen.append(named)
        return [kiln.cdiv(named["n"], named["BLOCK"])]

    for launch in (
        lambda out: add[(4,)](x, y, out, 100),
        lambda out: add[grid](x, y, n=100, out=out),
        lambda out: add[grid](x, y, out, np.int64(100), BLOCK=64, num_warps=1),
        lambda out: add.run(x, y, out, 100, grid=(np.int32(4), 1, 1), warmup=False),
    ):
        out = np.zeros(100, np.float32)
        assert ".entry add" in launch(out).asm["ptx"]
        np.testing.assert_array_equal(out, x + y)
    assert [named["BLOCK"] for named in seen] == [32, 64] and seen[0]["x"] is x


@pytest.mark.parametrize(
    "launch, error, text",
    [
        (lambda x: add[(1,)](x, x, x), TypeError, "missing the argument 'n'"),
        (lambda x: add[(1,)](x, x, x, 4, 8, 9), TypeError, "too many"),
        (lambda x: add[(1,)](x, x, x, 4, x=x), TypeError, "multiple values for argument 'x'"),
        (lambda x: add[(1,)](x, x, x, 4, warps=2), KeyError, "warps"),
        (lambda x: add[(1,)](x, x, x, 4, num_warps=3), ValueError, "power of 2"),
        (lambda x: add[(1,)](x, x, x, "4"), TypeError, "argument 'n'"),
        (lambda x: add[(1,)](x, [1.0], x, 4), TypeError, "argument 'y'"),
        (lambda x: add[(1,)](x, x, x, 1 << 64), OverflowError, "argument 'n'"),
        (lambda x: add[(1,)](x, x, x, -(1 << 63) - 1), OverflowError, "argument 'n'"),
        (lambda x: add[(1,)](x.astype(complex), x, x, 4), TypeError, "'x' has elements of complex"),
        (lambda x: add[(1,)](x.astype(">f4"), x, x, 4), TypeError, "'x' has elements of >f4"),
        (lambda x: add[3](x, x, x, 4), TypeError, "grid"),
        (lambda x: add[(1, 1, 1, 1)](x, x, x, 4), TypeError, "grid"),
        (lambda x: add[(1.5,)](x, x, x, 4), TypeError, "float"),
        (lambda x: add[(-1,)](x, x, x, 4), ValueError, "-1 programs"),
        (lambda x: add[(1,)](x, x, x, 4, num_warps=64), kiln.OutOfResources, "threads"),
        (lambda x: add(x, x, x, 4), RuntimeError, "outside"),
        (lambda x: tl.arange(0, 4), ValueError, "only be called in a kernel"),
    ],
)
def test_wrong_launches(launch, error, text):
    with pytest.raises(error, match=text):
        launch(np.zeros(4, np.float32))


def test_an_empty_grid_does_nothing():
    x = np.ones(4, np.float32)
    add[(0, 5)](x, x, x, 4)
    assert (x == 1).all()


@pytest.mark.parametrize(
    "value, kind",
    [
        (1, "constexpr"),
        (True, "u1"),
        (-(2**31), "i32"),
        (2**31, "i64"),
        (-(2**63), "i64"),
        (2**63, "u64"),
        (2**64 - 1, "u64"),
        (0.1, "fp32"),
    ],
)
def test_a_number_gets_its_type_and_keeps_its_value(value, kind):
    dtype = {"fp32": np.float32, "u64": np.uint64}.get(kind, np.int64)
    out = np.zeros(1, dtype)
    assert fresh_put()[(1,)](out, value).src.signature["value"] == kind
    assert out[0] == dtype(value)


@pytest.mark.parametrize(
    "options, kernels",
    [
        ({}, 3),
        ({"do_not_specialize": ["value"]}, 1),
        ({"do_not_specialize_on_alignment": [1]}, 2),
    ],
)
def test_one_and_multiples_of_sixteen_specialise(options, kernels):
    put, out = fresh_put(**options), aligned(1, np.int32)
    for value in (1, 0, 16, -32, 3, 17):
        put[(1,)](out, value)
        assert out[0] == value
    assert compiled_count(put) == kernels


def test_alignment_and_element_type_specialise():
    put, out = fresh_put(), aligned(8)
    assert (0,) in put[(1,)](out, 2.0).src.attrs
    assert (0,) in put[(1,)](out[4:], 3.0).src.attrs
    assert (0,) not in put[(1,)](out[1:], 4.0).src.attrs
    put[(1,)](out.view(np.int32)[6:], 0.0)
    assert compiled_count(put) == 3 and list(out[[0, 4, 1]]) == [2, 3, 4]


def test_annotations_fix_types():
    @kiln.jit
    def widths(out, a: tl.int64, b: "tl.float64", c: int, d: tl.int8):
        tl.store(out, a << 40)
        tl.store(out + 1, b)
        tl.store(out + 2, c.dtype.primitive_bitwidth + d)

    out = np.zeros(3)
    widths[(1,)](out, 1, 0.1, 1, -2)
    assert list(out) == [2**40, 0.1, 30]
    with pytest.raises(OverflowError, match="'c' is 2147483648"):
        widths[(1,)](out, 1, 0.1, 2**31, -2)


def test_constants_that_python_holds_equal_do_not_share_a_kernel():
    @kiln.jit
    def bits(out, C: tl.constexpr):
        tl.store(out, 1 / tl.cast(C[0], tl.float32))
        tl.store(out + 1, isinstance(C[0], float) + 2 * isinstance(C[0], bool))

    out = np.zeros(2, np.float32)
    cases = [(1, [1, 0]), (1.0, [1, 1]), (True, [1, 2]), (0.0, [np.inf, 1]), (-0.0, [-np.inf, 1])]
    for wrap in (lambda c: (c,), lambda c: tl.constexpr([c]), lambda c: (c, *range(400))):
        for constant, want in cases:
            bits[(1,)](out, wrap(constant))
            assert list(out) == want


def test_tuples_nest_and_hold_constants():
    Pair = collections.namedtuple("Pair", "pointer scale")

    @kiln.jit
    def scaled(pairs, rest):
        for i in tl.static_range(len(pairs)):
            tl.store(pairs[i].pointer, pairs[i].scale * rest[1][0])
        tl.static_assert(rest[0] is None and rest[2] == "text")

    a, b = np.zeros(1, np.int32), np.zeros(1, np.float32)
    args = (Pair(a, 1), Pair(b, 2.5)), (None, (6,), tl.constexpr("text"))
    kernel = scaled[(1,)](*args)
    assert (a[0], b[0]) == (6, 15)
    kernel[(1,)](args[0], (None, (2,), "text"))
    assert (a[0], b[0]) == (2, 5)


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.uint16, np.float16, np.int64, np.float64])
def test_dlpack(dtype):
    source, target = np.arange(8).astype(dtype), np.zeros(8, dtype)
    copy[(1,)](OnlyDlpack(source), OnlyDlpack(target), 8)
    np.testing.assert_array_equal(target, source)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
def test_narrow_floats_of_numpy(dtype):
    source, target = np.arange(8).astype(dtype), np.zeros(8, np.float32)
    copy[(1,)](source, target, 8)
    np.testing.assert_array_equal(target, np.arange(8))


def test_reinterpret():
    target = np.zeros(1, np.float32)
    copy[(1,)](kiln.reinterpret(np.array([0x3FC0], np.int16), tl.bfloat16), target, 1)
    assert target[0] == 1.5


def test_bounds_are_those_of_the_whole_storage():
    whole, target = np.arange(16, dtype=np.float32), np.zeros(16, np.float32)
    copy[(1,)](whole[:2], target.reshape(4, 4)[::2], 16)
    np.testing.assert_array_equal(target, whole)
    with pytest.raises(kiln.KernelFault, match="test_launch.py") as fault:
        copy[(1,)](whole[1:], target, 16)
    assert fault.value.kind == "out-of-bounds"


def test_read_only_arrays_are_not_written():
    target = np.frombuffer(bytes(16), np.float32)
    with pytest.raises(kiln.KernelFault):
        copy[(1,)](np.ones(4, np.float32), target, 4)
    assert not target.any()


def test_pointers_in_memory_need_a_registered_buffer():
    @kiln.jit
    def follow(table):
        tl.store(tl.load(table).to(tl.pointer_type(tl.int32)), 7)

    hidden = np.zeros(4, np.int32)
    table = np.array([hidden.ctypes.data], np.int64)
    with pytest.raises(kiln.KernelFault):
        follow[(1,)](table)
    kiln.register_buffer(hidden)
    follow[(1,)](table)
    assert hidden[0] == 7


@pytest.mark.skipif(kiln._kiln.gpu_count() > 0, reason="the array would be copied from the GPU")
def test_a_gpu_array_without_a_gpu_is_refused():
    class OnGpu:
        __cuda_array_interface__ = {"typestr": "<f4", "shape": (4,), "data": (4096, False)}

    with pytest.raises(ValueError, match="'source'.*KILN_DEVICE"):
        copy[(1,)](OnGpu(), np.zeros(4, np.float32), 4)


def test_descriptors_are_read_at_each_launch():
    @kiln.jit
    def corner(source, out):
        block = source.load([0, 0])
        tl.store(out, tl.sum(block))

    x, out = aligned(16 * 32).reshape(16, 32), np.zeros(1, np.float32)
    x[:] = np.arange(x.size).reshape(x.shape)
    descriptor = TensorDescriptor.from_tensor(x, [8, 8])
    corner[(1,)](descriptor, out)
    assert out[0] == x[:8, :8].sum()
    descriptor.block_shape, descriptor.shape = [8, 32], [3, 20]
    corner[(1,)](descriptor, out)
    assert out[0] == x[:3, :20].sum()
    with pytest.raises(ValueError, match="16-byte aligned"):
        TensorDescriptor.from_tensor(x[:, 1:], [8, 8])
    with pytest.raises(ValueError, match="contiguous"):
        TensorDescriptor.from_tensor(x[:, ::2], [8, 8])


def test_scratch_memory_comes_from_the_allocator():
    @kiln.jit
    def double(x):
        rows = tl.make_tensor_descriptor(x + 64 * tl.program_id(0), [8, 8], [8, 1], [8, 8])
        rows.store([0, 0], 2 * rows.load([0, 0]))

    requests = []

    def allocator(size, alignment, stream):
        requests.append((size, alignment))
        return aligned(size, np.int8)

    def launch_with_allocator():
        kiln.set_allocator(allocator)
        double[(2,)](x)

    x = aligned(128)
    x[:] = 1
    double[(2,)](x)
    thread = threading.Thread(target=launch_with_allocator)  # an allocator is set for a context
    thread.start()
    thread.join()
    assert (x == 4).all() and requests == [(256, 128)]


def test_hooks():
    events = []

    def describe(grid, metadata, named):
        return {"value": named["value"], "warps": metadata.num_warps}

    def enter(metadata):
        events.append((metadata.get()["name"], metadata.get()["value"], out[0]))

    put, out = fresh_put(launch_metadata=describe), np.zeros(1, np.int32)
    put[(1,)](out, 2)
    put.add_pre_run_hook(lambda out, value: events.append(value))
    with kiln.knobs.runtime.scope():
        kiln.knobs.runtime.launch_enter_hook = enter
        kiln.knobs.runtime.launch_exit_hook = lambda metadata: events.append(out[0])
        put[(1,)](out, 3)
    put[(1,)](out, 5)
    assert events == [3, ("put", 3, 2), 3, 5]


def test_hooks_that_arrive_between_launches_are_called(monkeypatch):
    put, out, seen = fresh_put(), np.zeros(1, np.int32), []

    def calls_in_a_launch():
        seen.clear()
        put[(1,)](out, 2)
        return len(seen)

    assert calls_in_a_launch() == calls_in_a_launch() == 0
    chain, settings = kiln.knobs.HookChain(), kiln.knobs.runtime.copy()
    settings.launch_exit_hook = chain
    assert calls_in_a_launch() == 0
    chain.add(seen.append)
    monkeypatch.setattr(kiln.knobs, "runtime", settings)
    assert calls_in_a_launch() == 1
    chain.calls = []
    assert calls_in_a_launch() == 0
    chain.calls.append(seen.append)
    assert calls_in_a_launch() == 1
    with settings.scope():
        settings.launch_exit_hook = None
        assert calls_in_a_launch() == 0
    assert calls_in_a_launch() == 1
    put.pre_run_hooks = [lambda out, value: seen.append(value)]
    assert calls_in_a_launch() == 2
    put.run = lambda *args, **kwargs: None
    assert calls_in_a_launch() == 0
    del put.run
    assert calls_in_a_launch() == 2


def test_caches_and_settings_that_change_between_launches_count(monkeypatch):
    put, out = fresh_put(), np.zeros(1, np.int32)
    first = put[(1,)](out, 2)
    assert put[(1,)](out, 2) is first
    twin = copy_object(put)
    twin.device_caches = defaultdict(twin.create_binder)
    assert twin[(1,)](out, 2) is not first
    assert put[(1,)](out, 2) is first
    put.device_caches[0][0].clear()
    assert put[(1,)](out, 2) is not first
    monkeypatch.setattr(kiln.knobs.runtime, "debug", True)
    assert put[(1,)](out, 2).metadata.debug
    monkeypatch.setenv("KILN_DEVICE", "abacus")
    with pytest.raises(ValueError, match="abacus"):
        put[(1,)](out, 2)


def test_a_function_that_has_launched_is_collected():
    put = fresh_put()
    put[(1,)](np.zeros(1, np.int32), 2)
    reference = weakref.ref(put)
    del put
    gc.collect()
    assert reference() is None


def test_a_replaced_run_sees_launches():
    class Doubling(kiln.JITFunction):
        def run(self, out, value, **kwargs):
            return super().run(out, 2 * value, **kwargs)

    out = np.zeros(1, np.int32)
    Doubling(fresh_put().fn)[(1,)](out, 4)
    assert out[0] == 8


def test_the_simulated_target_can_change(monkeypatch):
    put, out = fresh_put(), np.zeros(1, np.int32)
    for target in ("sm_80", "sm_90"):
        monkeypatch.setenv("KILN_TARGET", target)
        assert f".target {target}" in put[(1,)](out, 2).asm["ptx"]
    monkeypatch.setenv("KILN_TARGET", "sm_1")
    with pytest.raises(ValueError, match="sm_1"):
        put[(1,)](out, 2)


def test_threads_compile_and_launch_together():
    outs = np.zeros((8, 64), np.float32)
    x = np.arange(64, dtype=np.float32)
    threads = [
        threading.Thread(target=add[(64,)], args=(x, x, out, 64, 1 << i))
        for i, out in enumerate(outs)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (outs == 2 * x).all()


def test_device_print_goes_to_pythons_stdout(capsys):
    @kiln.jit
    def greet(value):
        tl.static_print("compiling", tl.float16)
        tl.device_print("value", value)

    greet[(1,)](42, num_warps=1)
    text = capsys.readouterr().out
    assert "compiling fp16" in text and "value: 42" in text


def test_an_endless_kernel_can_be_interrupted():
    @kiln.jit
    def count(x):
        while tl.atomic_add(x, 2) != 1:
            pass

    x = np.zeros(1, np.int32)
    count.warmup(x, grid=(1,))
    timer = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            count[(1,)](x)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)


def make_scaler(factor):
    @kiln.aggregate
    class Scaler:
        x: tl.tensor

        @kiln.jit
        def of(x):
            return Scaler(x * factor)

    return Scaler


def make_function(factor):
    return kiln.jit(make_scaler(factor).of.fn)


@pytest.mark.parametrize("make", [make_scaler, make_function])
def test_what_a_factory_makes_again_is_not_compiled_again(make):
    @kiln.jit
    def apply(x, MADE: tl.constexpr, IS_CLASS: tl.constexpr):
        tl.store(x, (MADE.of if IS_CLASS else MADE)(tl.load(x)).x)

    x = np.ones(1, np.float32)
    kernels = [apply[(1,)](x, make(tl.constexpr(it)), make is make_scaler) for it in (2, 3, 2)]
    assert x == 12 and kernels[0] is kernels[2] is not kernels[1]


def test_a_captured_constant_that_is_deleted_is_named():
    amount = tl.constexpr(2)

    @kiln.jit
    def fill(x):
        tl.store(x, amount)  # noqa: F821

    fill[(1,)](np.zeros(1, np.int32))
    del amount
    with pytest.raises(RuntimeError, match="amount has changed"):
        fill[(1,)](np.zeros(1, np.int32))


def test_a_function_with_another_first_base_launches():
    class Tag:
        pass

    class Tagged(Tag, kiln.JITFunction):
        pass

    out = np.zeros(1, np.int32)
    Tagged(fresh_put().fn)[(1,)](out, 7)
    assert out[0] == 7


def test_tensors_and_their_subclasses_share_kernels():
    torch = pytest.importorskip("torch")

    class Subclass(torch.Tensor):
        pass

    put = fresh_put()
    names = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64"
    dtypes = [getattr(torch, name) for name in [*names.split(), "float8_e4m3fn", "float8_e5m2"]]
    for dtype in dtypes:
        x = torch.zeros(64, dtype=dtype)
        put[(1,)](x[16:], 2.0)
        put[(1,)](torch.nn.Parameter(x[32:], requires_grad=False), 2.0)
        put[(1,)](x[48:].as_subclass(Subclass), 2.0)
        expected = torch.tensor([0.0, 2, 2, 2]).to(dtype)
        assert x[::16].float().tolist() == expected.float().tolist()
    assert compiled_count(put) == len(dtypes)
    with pytest.raises(TypeError, match="complex64"):
        put[(1,)](torch.zeros(1, dtype=torch.complex64), 2.0)


def test_a_tensor_is_read_anew_at_each_launch():
    torch = pytest.importorskip("torch")
    put, x = fresh_put(), torch.zeros(8, dtype=torch.int32)
    before = x.data
    put[(1,)](x, 2)
    x.data = torch.zeros(9, dtype=torch.float64)[1:]
    put[(1,)](x, 3)
    assert (before[0], x[0]) == (2, 3)
    with pytest.raises(RuntimeError, match="storage"):
        put[(1,)](torch.eye(2).to_sparse(), 2)
