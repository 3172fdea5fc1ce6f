"""`kiln.compile`, and the objects that libraries keep, inspect and pickle."""

import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import kiln
import kiln.language as tl
import numpy as np
import pytest
from kiln.backends.compiler import GPUTarget
from kiln.compiler import ASTSource
from kiln.compiler.errors import CompileTimeAssertionFailure
from kiln.runtime.jit import mangle_type


@kiln.jit
def scale(x, factor, N: tl.constexpr):
    tl.static_assert(N > 2, "too small")
    i = tl.arange(0, N)
    tl.store(x + i, tl.load(x + i) * factor)


def source(n=1024, **attrs):
    return ASTSource(scale, {"x": "*fp32", "factor": "fp32", "N": "constexpr"}, {"N": n}, **attrs)


@pytest.mark.parametrize("arch", [80, 90, 120])
def test_compile_needs_no_gpu(arch):
    kernel = kiln.compile(source(), GPUTarget("cuda", arch, 32), {"num_warps": 8})
    assert f".target sm_{arch}" in kernel.asm["ptx"] and "store" in kernel.asm["ir"]
    assert (kernel.name, kernel.metadata.num_warps, kernel.metadata.shared) == ("scale", 8, 0)


@pytest.mark.skipif(not shutil.which("ptxas"), reason="needs ptxas")
def test_cubin_and_registers(tmp_path, monkeypatch):
    monkeypatch.setenv("KILN_CACHE_DIR", str(tmp_path))
    kernel = kiln.compile(source())
    assert kernel.asm["cubin"].startswith(b"\x7fELF") and any(tmp_path.iterdir())
    assert 0 < kernel.n_regs < 64 and kernel.n_spills == 0


def test_machine_code_as_text():
    pytest.importorskip("triton", reason="its wheel has nvdisasm")
    assert "STG.E" in kiln.compile(source()).asm["sass"]


def test_a_missing_assembler_is_an_error_only_for_cubins(tmp_path, monkeypatch):
    monkeypatch.setenv("KILN_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("KILN_PTXAS", str(tmp_path / "absent"))
    x = np.ones(4, np.float32)
    kernel = kiln.compile(source(4))
    kernel[(1,)](x, 2.0, 4)
    assert (x == 2).all()
    with pytest.raises(kiln.runtime.errors.PTXASError, match="absent"):
        kernel.asm["cubin"]


def test_promised_alignment_is_used():
    kernel = kiln.compile(source(attrs={(0,): [["tt.divisibility", 16]]}))
    x = np.ones(1028, np.float32)
    with pytest.raises(kiln.KernelFault) as fault:
        kernel[(1,)](x[1:], 2.0, 1024)
    assert fault.value.kind == "misaligned"


@pytest.mark.parametrize(
    "rest",
    [(4, 1, 3.0, None), (1, 3.0, None), (3.0,)],
    ids=["all", "no constexprs", "no constants"],
)
def test_a_compiled_kernel_takes_each_spelling_of_its_arguments(rest):
    @kiln.jit
    def fill(x, SIZE: tl.constexpr, stride, value, unused):
        tl.store(x + tl.arange(0, SIZE) * stride, value)

    x = np.zeros(4, np.float32)
    fill[(1,)](x, 4, 1, 2.0, None)[(1,)](x, *rest)
    assert (x == 3).all()


def test_launching_a_compiled_kernel():
    x, kernel = np.ones(4, np.float32), kiln.compile(source(4))
    kernel[(1, 1, 1)](x, 2.0, 4)
    kernel[(1,)](x, 3)
    kernel.run(1, 1, 1, 0, kernel.function, kernel.packed_metadata, None, None, None, x, 5.0, 4)
    assert (x == 30).all()
    with pytest.raises(TypeError, match="takes 3 arguments, but 1"):
        kernel[(1,)](x)
    with pytest.raises(ValueError, match="factor"):
        kernel[(1,)](x, x, 4)


def test_a_kernel_pickles_once_its_function_is_stripped(monkeypatch):
    monkeypatch.setenv("KILN_DEVICE", "sim")
    function, x = kiln.jit(scale.fn), np.ones(4, np.float32)
    kernel = function[(1,)](x, 2.0, 4)
    function.fn = function.__globals__ = function.used_global_vals = None
    twin = pickle.loads(pickle.dumps(kernel))
    twin[(1,)](x, 3.0, 4)
    assert (x == 6).all() and twin.hash == kernel.hash


@pytest.mark.parametrize(
    "make, error, text",
    [
        (lambda: source(2), CompileTimeAssertionFailure, "too small"),
        (lambda: ASTSource(scale, {"x": "*fp32"}, {"N": 4}), ValueError, "'factor' has neither"),
        (lambda: ASTSource(scale, {"y": "*fp32"}), ValueError, "no parameter 'y'"),
        (lambda: ASTSource(scale, {"x": "*f", "factor": "i32"}, {"N": 4}), Exception, r"\*f"),
        (lambda: "kernel.ttir", TypeError, "ASTSource"),
    ],
)
def test_wrong_sources(make, error, text):
    with pytest.raises(error, match=text):
        kiln.compile(make())


def test_bitcode_is_refused():
    with pytest.raises(ValueError, match="bitcode"):
        kiln.compile(source(), options={"extern_libs": {"mine": "mine.bc"}})


def test_source_can_be_rewritten():
    function, x = kiln.jit(scale.fn), np.full(4, 3, np.float32)
    function[(1,)](x, 2.0, 4)
    before = function.cache_key
    function._unsafe_update_src(function.src.replace("* factor", "- factor"))
    function[(1,)](x, 2.0, 4)
    assert (x == 4).all() and function.cache_key != before


def test_the_cache_key_follows_helpers_and_constants():
    def key(constant):
        @kiln.jit
        def helper():
            return constant

        @kiln.jit
        def kernel(x):
            tl.store(x, helper())

        return kernel.cache_key

    assert key(tl.constexpr(1)) == key(tl.constexpr(1)) != key(tl.constexpr(2))


def test_repr_names_the_kernel():
    function = kiln.jit(scale.fn, repr=lambda it: f"scale_by_{it.constants['N']}")
    assert function.warmup(np.dtype("float32"), 2.0, 8, grid=(1,)).name == "scale_by_8"


def test_mangle_type():
    assert mangle_type((np.zeros(1, np.int8), 1, 2.0, None)) == ("*i8", "i32", "fp32", "constexpr")


def test_compile_hooks_and_preload():
    function, x, told = kiln.jit(scale.fn), np.ones(4, np.float32), []
    with kiln.knobs.runtime.scope():
        kiln.knobs.runtime.jit_cache_hook = lambda **event: told.append(event) or True
        assert function[(1,)](x, 2.0, 4) is None and (x == 1).all()
    kernel = function.preload(told[0]["compile"]["specialization_data"])
    assert function[(1,)](x, 2.0, 4) is kernel and (x == 2).all()


def test_asynchronous_compilation():
    function, x = kiln.jit(scale.fn), np.ones(64, np.float32)
    with ThreadPoolExecutor(2) as pool, kiln.AsyncCompileMode(pool):
        futures = [function.warmup(x, 2.0, n, grid=(1,)) for n in (4, 8, 16)]
    assert function[(1,)](x, 2.0, 8) is futures[1].result()


def test_reads_and_writes_follow_loops_and_branches():
    @kiln.jit
    def kernel(a, b, c, d, index, unused, n):
        first, second = a, b
        for _ in range(n):
            tl.store(second + tl.load(index), tl.load(first))
            first += 1
            second = c if n > 4 else second
        while n > 0:
            d = (d.to(tl.int64) + 4).to(d.dtype)
            n -= 1
        tl.atomic_add(d, 1)

    uses = kernel.warmup(*[np.dtype("int32")] * 6, 5, grid=(1,)).uses[:6]
    spelled = ["r" * is_read + "w" * is_written for is_read, is_written in uses]
    assert spelled == ["r", "w", "w", "rw", "r", ""]
