"""What `torch.compile` generates, against eager PyTorch. test_torch_compile.py runs this.

It uses the GPU if there is one. Otherwise Inductor writes the same kind of kernel for CPU tensors,
and the simulator runs it.
"""

import sys

import torch
import triton
import triton.language as tl
from torch._inductor import config
from torch._inductor.utils import run_and_get_code
from torch.nn import functional

DEVICE = "cpu" if triton.runtime.driver.active.is_simulated else "cuda"
FACTOR = tl.constexpr(3)


def random(*shape, **options):
    return torch.randn(shape, device=DEVICE, **options)


def check(function, *arguments, expecting=(), tolerance=1e-4, **options):
    def outputs_and_gradients(function):
        outputs = function(*arguments)
        leaves = [it for it in arguments if it.requires_grad]
        return outputs, leaves and torch.autograd.grad(outputs.square().sum(), leaves)

    compiled = torch.compile(function, fullgraph=True, options=options)
    found, code = run_and_get_code(outputs_and_gradients, compiled)
    expected = outputs_and_gradients(function)
    torch.testing.assert_close(found, expected, atol=tolerance, rtol=tolerance)
    for text in ("@triton.jit", *expecting):
        assert text in "".join(code), text
    return "".join(code)


def training():
    def layer(x, weight):
        return functional.gelu(functional.layer_norm(x, [300], weight)).log_softmax(-1)

    check(
        layer, random(17, 300, requires_grad=True), random(300, requires_grad=True), tolerance=2e-3
    )


def reductions():
    def several(x, picks):
        return torch.var_mean(x, 1), x.argmax(1), x.cumsum(1), x[:, :50].sort(1), x[picks] + 1

    check(several, random(5, 700), torch.tensor([4, 0, 2], device=DEVICE), tolerance=1e-3)


@triton.jit
def scaled(x):
    return x * FACTOR


@triton.jit
def scale(source, target, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + i, scaled(tl.load(source + i, i < n)), i < n)


def own_kernel():
    def around(x):
        y = torch.empty_like(x)
        scale[(triton.cdiv(x.numel(), 128),)](x, y, x.numel(), 128)
        return y + x

    code = check(around, random(300), expecting=["def scaled("])
    assert "clone" not in code and "copy_" not in code  # PyTorch learnt that `source` is only read


def templates():
    def dense(a, b, bias):
        return torch.addmm(bias, a, b).relu()

    operands = (random(*it, dtype=torch.float16) for it in ((130, 96), (96, 136), (136,)))
    only_triton = {"max_autotune": True, "max_autotune_gemm_backends": "TRITON"}
    check(dense, *operands, expecting=["tl.dot"], tolerance=2e-2, **only_triton)


def flex_attention():
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    mask = create_block_mask(lambda b, h, i, j: i >= j, None, None, 256, 256, device=DEVICE)
    operands = [random(1, 2, 256, 64, dtype=torch.float16, requires_grad=True) for _ in "qkv"]
    found = torch.compile(flex_attention)(*operands, block_mask=mask)
    expected = functional.scaled_dot_product_attention(*operands, is_causal=True)
    results = [(it, torch.autograd.grad(it.square().sum(), operands)) for it in (found, expected)]
    torch.testing.assert_close(*results, atol=3e-2, rtol=3e-2)


if __name__ == "__main__":
    assert triton.__name__ == "kiln"
    torch.manual_seed(0)
    config.cpu_backend = "triton"
    config.cpp.vec_isa_ok = False  # or PyTorch spends its time compiling C++ probes
    config.compile_threads, config.worker_start_method = 2, "fork"  # kernels come back pickled
    for name in sys.argv[1:]:
        globals()[name]()
