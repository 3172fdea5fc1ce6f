"""Each barrier, fence and wait of real kernels is deleted in turn, and the checker must notice.

What it does not notice needs a reason below. KILN_TEST_ALL_DELETIONS=1 takes every kernel of the
yardstick in place of a sample, and `pytest -s` prints the counts.
"""

import os
import re
import sys
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from backend import test_yardstick as yardstick
from backend.targets import take_kernels
from deletions import delete_each
from kiln.compiler.compiler import CompiledKernel

sys.path.insert(0, str(Path(__file__).parents[2] / "examples"))

import gemm  # noqa: E402
import gemm_mosaic  # noqa: E402


class Run(yardstick.Run):
    def put(self, array):
        """An output just behind an input may send a launch to its fallback, so room is left."""
        return np.stack([array] * 4)[0]


def example(module, run):
    (a, _), (b, _), c = run.random(768, 320), run.random(320, 256), run.poisoned(768, 256)
    gemm.launcher(a, b, c, module.gemm, programs=1)()


def at_depths(workload, *depths, **sizes):
    return [partial(workload, k=k, **sizes) for k in depths]


# A kernel's launches are long enough for every ring to wrap, without which a wait for a free slot
# is idle. The shortest products leave their stores to the code that follows the loop.
WORKLOADS = {name: [workload] for name, workload in yardstick.WORKLOADS.items()} | {
    "matmul_pointers": at_depths(yardstick.matmul_pointers, 384, 64, m=384, n=256),
    "matmul_pointers_ragged": at_depths(yardstick.matmul_pointers, 400, 48, m=264, n=240),
    "matmul_descriptors": at_depths(yardstick.WORKLOADS["matmul_descriptors"], 384, 64, m=640),
    "matmul_descriptors_fp8": at_depths(
        yardstick.WORKLOADS["matmul_descriptors_fp8"], 768, 128, m=640
    ),
    "matmul_int4": at_depths(yardstick.matmul_int4, 128, 256, 768),
    "attention_d64": [partial(yardstick.attention, d=64, causal=False, length=640)],
    "attention_d128": [partial(yardstick.attention, d=128, causal=False, length=384)],
    "attention_d128_causal": [partial(yardstick.attention, d=128, causal=True, length=768)],
    "linear_attention": [partial(yardstick.linear_attention, heads=1, length=1024)],
    "gemm": [partial(example, gemm)],
    "gemm_mosaic": [partial(example, gemm_mosaic)],
}
LEFT_OUT_OF_SAMPLE = (
    "matmul_pointers", "matmul_descriptors_fp8", "attention_d64", "attention_d128_causal",
    "linear_attention", "gemm_mosaic",
)  # fmt: skip

# Each reason has a pattern for "kernel: instruction", and one for the code that follows.
# These are parts of one op that cost nothing, are not there for order, or serve other sizes.
HARMLESS = {
    "the diagonal takes one trip here, so no trip overlaps and few slots are refilled": (
        r"causal: wgmma\.wait_group",
        "",
    ),
    "a trip takes one strip of the last tile, so this one remains only if a loop has no trips": (
        r"matmul_\w+: (cp\.async\.bulk\.wait|fence\.proxy|bar\.sync)",
        r"(?s)(?!.*wgmma\.wait)(.*?cp\.async\.bulk\.tensor){8}",
    ),
    "the accumulator was last written by a wgmma of its shape, or before an earlier fence": (
        r"wgmma\.fence",
        "",
    ),
    "an author's each_warp arrival speaks for all lanes, which here have only waited": (
        r"bar\.warp\.sync",
        r"[^\[]*mbarrier\.arrive",
    ),
    "warpgroups take turns at the tensor cores for speed alone": (r"bar\.sync %r", ""),
    "a thread that exits counts as having arrived": (
        r"barrier\.sync",
        r"(\s*(\$L\w*:|\.loc.*))*\s*ret;",
    ),
    "every warp takes part in a cluster barrier, but the wait of one holds its block": (
        r"barrier\.cluster\.wait|fence\.mbarrier_init",
        "",
    ),
}
WASTE = {
    "the last tile's last strip frees a slot that nothing fills": (
        r"matmul_\w+: cp\.async\.bulk\.wait",
        r"(?s)(?!.*stmatrix).*bulk\.wait",
    ),
    "the producer also waits for a shallower ring, which is released after the next wait": (
        r"linear_attention: wgmma\.wait_group",
        r"[^\[]*mbarrier\.arrive",
    ),
    "the wait of any warp ends the product for its whole warpgroup": (
        r"linear_attention: bar\.sync 0, 128",
        "",
    ),
    "a fresh mbarrier lets the first wait for a free slot pass, and this ring is filled once": (
        r"mbarrier\.try_wait",
        r"[^\[]*mbarrier\.arrive\.expect_tx",
    ),
    "the lanes have already met at another instruction that is .sync.aligned": (
        r"bar\.warp\.sync",
        "",
    ),
    "the groups that are pending when a loop ends are empty": (r"cp\.async\.wait_group 0", ""),
    "fence.mbarrier_init has the same effect": (
        r"fence\.proxy",
        r"\s*(\.loc.*\s*)?fence\.mbarrier",
    ),
}


def reason_for(verdict, name):
    for reason, (text, after) in (HARMLESS | WASTE).items():
        if re.search(text, f"{name}: {verdict.text}") and re.match(after, verdict.after):
            return reason
    return f"unexplained: {verdict.text} on line {verdict.before.count(chr(10)) + 1} of {name}"


def launches_of(name, run):
    """Returns the kernel, and a function that makes the workload's launches with one like it."""
    launches, launch = [], CompiledKernel._launch
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(CompiledKernel, "_launch", lambda *given: launches.append(given))
        for workload in WORKLOADS[name]:
            for module in (yardstick.K, gemm, gemm_mosaic):
                take_kernels(module)
            workload(run)
    return launches[0][0], lambda kernel: [launch(kernel, *rest) for _, *rest in launches]


def test_what_is_not_reported_is_explained_and_little_is_waste(monkeypatch):
    monkeypatch.setenv("KILN_MULTIPROCESSORS", "1")
    counts = Counter()
    for name in WORKLOADS:
        if name in LEFT_OUT_OF_SAMPLE and not os.environ.get("KILN_TEST_ALL_DELETIONS"):
            continue
        compiled, launch = launches_of(name, Run("sm_90"))
        launch(compiled)
        for verdict in delete_each(compiled, launch):
            counts["reported" if verdict.is_reported else reason_for(verdict, name)] += 1
    for reason, count in counts.most_common():
        print(count, reason)
    assert [reason for reason in counts if reason.startswith("unexplained")] == []
    waste = sum(counts[reason] for reason in WASTE)
    assert waste < 0.1 * (waste + counts["reported"])
