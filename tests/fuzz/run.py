"""Fuzzes Kiln's parsers under ASan and UBSan. It needs Clang, and the package `kiln` for its seeds.

    python tests/fuzz/run.py SECONDS [source|signature|ptx|npy|record...]

Inputs that fail, and the corpus, stay in build/fuzz.
"""

import io
import re
import subprocess
import sys
from pathlib import Path

import kiln
import kiln.language as tl
import numpy as np
from kiln.backends.compiler import GPUTarget

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build/fuzz"
CHECKSUM_BYTES = 8


@kiln.jit
def rows(x, y, n):
    at = tl.program_id(0) * 64 + tl.arange(0, 64)
    total, best = 0.0, (1, [2.5, "a"])
    for i in range(0, n, 2):
        value = tl.load(x + at + i, mask=at < n, other=-1e3)
        if i % 3 == 1 and n > best[0]:
            continue
        total += tl.sum(tl.where(value > 0, tl.exp(value), 0), axis=0)
    while total > 1:
        total /= 2
    tl.atomic_add(x + at, tl.cumsum(at).to(tl.float32) * total)


@kiln.jit
def product(x, y, n):
    SIZE: tl.constexpr = 1 << 6
    at = tl.arange(0, SIZE)[:, None] * SIZE + tl.arange(0, SIZE)[None, :]
    total = tl.zeros((SIZE, SIZE), dtype=tl.float32)
    for k in tl.range(n, num_stages=2):
        tile = tl.load(y + at + k * 4096)
        total = tl.dot(tile, tile.T, total)
    tl.static_assert(at.shape[0] == SIZE, f"{SIZE}")
    tl.store(x + at, total - tl.max(total, 1, keep_dims=True))


def compiled():
    signature = {"x": "*fp32", "y": "*fp16", "n": "i32"}
    for function in (rows, product):
        for target in ("cuda", 80, 32), ("cuda", 90, 32), ("hip", "gfx942", 64):
            yield kiln.compile(kiln.compiler.ASTSource(function, signature), GPUTarget(*target))


def source_seeds():
    for function in (rows, product):
        body = re.sub(r"def \w+", "def kernel", function.src)
        yield f"import kiln\nimport kiln.language as tl\n@kiln.jit\n{body}".encode()


def signature_seeds():
    yield b"*fp32:16, (i32, (*kbf16, None)), c=-1.5e3"
    yield b"tensordesc<fp16[128,64]>, b='text', c=[1, 2 ** 70]"
    yield b"tensordesc<fp16[8,64],NVMMASharedLayout(128, 16, 2)>, u64:8"


def ptx_seeds():
    """The simulator reads LLVM IR as well."""
    return (next(iter(kernel.asm.values())).encode() for kernel in compiled())


def npy_seeds():
    for array in (np.zeros((2, 3), np.float32).T, np.zeros((), bool)):
        file = io.BytesIO()
        np.save(file, array)
        yield file.getvalue()


def record_seeds():
    return (kernel.image[:-CHECKSUM_BYTES] for kernel in compiled())


SEEDS = {
    "source": source_seeds,
    "signature": signature_seeds,
    "ptx": ptx_seeds,
    "npy": npy_seeds,
    "record": record_seeds,
}


def fuzz(parser, seconds):
    subprocess.run(["cmake", "--build", BUILD, "--target", f"fuzz_{parser}"], check=True)
    corpus = BUILD / "corpus" / parser
    corpus.mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(SEEDS[parser]()):
        (corpus / f"seed-{index}").write_bytes(seed)
    options = [f"-max_total_time={seconds}", "-timeout=60", "-rss_limit_mb=4096"]
    return subprocess.run(
        [BUILD / f"tests/fuzz/fuzz_{parser}", *options, corpus], cwd=BUILD
    ).returncode


if __name__ == "__main__":
    settings = ["C_COMPILER=clang", "C_FLAGS=-O1 -g", "BUILD_TYPE=None"]
    options = ["-DKILN_FUZZ=ON", "-DKILN_SANITIZE=address,undefined"]
    subprocess.run(
        ["cmake", "-S", ROOT, "-B", BUILD, *options, *(f"-DCMAKE_{s}" for s in settings)],
        check=True,
    )
    sys.exit(max(fuzz(parser, int(sys.argv[1])) != 0 for parser in sys.argv[2:] or SEEDS))
