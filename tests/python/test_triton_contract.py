"""What code written for Triton relies on in errors, options and allocators."""

import kiln
import kiln.language as tl
import numpy as np
import pytest


@kiln.jit
def bad_axis(out):
    x = tl.arange(0, 4)
    tl.store(out + x, tl.sum(x, 3))


@kiln.jit
def fill(out):
    tl.store(out + tl.arange(0, 4), 7)


def failure_of(kernel, *args):
    with pytest.raises(kiln.CompilationError) as caught:
        kernel.warmup(*args, grid=(1,))
    return caught.value


def test_a_refused_argument_is_the_cause():
    error = failure_of(bad_axis, np.zeros(4, np.int32))
    assert "in bad_axis, at 3:22:" in str(error)
    assert repr(error.__cause__) == "ValueError('invalid axis 3 for a tensor of rank 1')"


def test_the_error_in_a_called_function_is_the_cause():
    @kiln.jit
    def misspelt():
        tl.lode(0)

    @kiln.jit
    def kernel():
        misspelt()

    error = failure_of(kernel)
    assert "in kernel, at 2:4:" in str(error)
    assert "in misspelt, at 2:4:" in str(error.__cause__)
    assert "in kernel" not in str(error.__cause__)


def test_a_failed_assertion_has_no_cause():
    @kiln.jit
    def kernel():
        tl.static_assert(False, "never")

    assert failure_of(kernel).__cause__ is None


def test_a_constexpr_cannot_be_left_unspecialised():
    @kiln.jit(do_not_specialize=["N"])
    def kernel(N: tl.constexpr):
        pass

    assert "N marked as constexpr" in failure_of(kernel, 4).error_message


@pytest.mark.parametrize("own, arch", [("sm_90", "gfx942"), ("gfx942", "sm90")])
def test_arch_brings_its_own_vendors_defaults(own, arch, monkeypatch):
    monkeypatch.setenv("KILN_TARGET", own)
    got = fill.warmup(np.zeros(4, np.int32), grid=(1,), arch=arch).metadata
    want = {"gfx942": ("hip", 64, 2), "sm90": ("cuda", 32, 3)}[arch]
    assert (got.backend_name, got.warp_size, got.num_stages) == want


def test_arch_chooses_an_older_chip():
    out = np.zeros(4, np.int32)
    assert ".target sm_80" in fill.warmup(out, grid=(1,), arch="sm80").asm["ptx"]
    with kiln.knobs.runtime.scope():
        kiln.knobs.runtime.override_arch = "sm86"
        assert ".target sm_86" in fill.warmup(out, grid=(1,), num_warps=2).asm["ptx"]


def test_a_wrong_option_is_an_assertion_error_too():
    with pytest.raises(AssertionError, match="power of 2"):
        fill.warmup(np.zeros(4, np.int32), grid=(1,), num_warps=3)


def test_scratch_is_asked_for_each_block_of_a_cluster():
    @kiln.jit
    def kernel(x):
        own = tl.make_tensor_descriptor(x + 64 * tl.program_id(0), [64], [1], [64])
        own.store([0], tl.zeros([64], tl.float32))

    x = np.zeros(64, np.float32)
    compiled = [kernel.warmup(x, grid=(1,), num_ctas=n, arch="sm90") for n in (1, 2)]
    assert [it.metadata.global_scratch_size for it in compiled] == [128, 256]
