"""kiln.attention beside cuDNN, through PyTorch, on one GPU in one run.

    python bench/attention.py [--sweep] [--small] [WORD...]

takes the cases whose names hold a WORD. Each result is compared with its peer's before it is timed.
--sweep also times other tile sizes, and prints the best for python/kiln/attention/_tuning.py.
--small rehearses at sizes that the simulator can run, where times mean nothing.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean
from typing import NamedTuple

import kiln
import kiln.attention as ka
import torch
import torch.nn.functional as F
from kiln.attention import _tuning
from kiln.attention._tuning import Tiling
from kiln.testing import do_bench
from torch.nn.attention import SDPBackend, sdpa_kernel

SMALL = False
DEVICE = kiln.runtime.driver.active.get_active_torch_device()


class Scaled(NamedTuple):
    """A call whose time is to be multiplied."""

    call: Callable
    factor: float


class Case(NamedTuple):
    ours: Callable
    peer: Callable  # the same result by cuDNN or by Kiln's dense kernel
    work: float  # in the unit, for a millisecond
    unit: str
    trials: list[dict]
    timed_peer: Scaled | None = None  # if the time to beat is that of other work
    tolerance: float = 0.02  # of the largest element


def rand(*shape):
    return torch.randn(*shape, device=DEVICE, dtype=torch.bfloat16)


def ints(values):
    return torch.tensor(values, device=DEVICE, dtype=torch.int32)


def sized(full, small):
    return small if SMALL else full


def cudnn(q, k, v, causal=False):
    with sdpa_kernel(SDPBackend.MATH if SMALL else SDPBackend.CUDNN_ATTENTION):
        heads_first = [it.transpose(1, 2) for it in (q, k, v)]
        out = F.scaled_dot_product_attention(
            *heads_first, is_causal=causal, enable_gqa=q.shape[2] != k.shape[2]
        )
    return out.transpose(1, 2)


def tilings(name, *sizes):
    return [{name: Tiling(*it)} for it in sizes]


def forward_trials(width):
    shapes = {
        64: [(256, 80, 16), (256, 96, 16), (128, 128, 8), (128, 176, 8), (128, 64, 8)],
        128: [(128, 128, 8), (128, 64, 8), (64, 64, 4)],
        256: [(128, 64, 8), (128, 128, 8), (64, 64, 4)],
    }[width]
    persistent = [(*it, 2, True) for it in shapes[:2]]
    return tilings("forward", *[(*it, 2, False) for it in shapes], *persistent)


def decode_trials(*splits):
    shapes = [(64, 128, 4, 3), (16, 128, 4, 3), (16, 64, 4, 2, False, 3), (8, 64, 4, 3, False, 2)]
    return tilings("forward", *shapes, (16, 128, 4, 3, True)) + [{"splits": it} for it in splits]


def training_inputs(width, length):
    """16,384 tokens of a model that is 2,048 wide."""
    shape = sized((16384 // length, length, 2048 // width, width), (1, 130, 1, width))
    return [rand(*shape) for _ in range(3)]


def teraflops(q, causal):
    return 4 * q.numel() * q.shape[1] / (1 + causal) / 1e9


def forward(width, length, causal):
    q, k, v = inputs = training_inputs(width, length)
    ours = partial(ka.flash_attn_func, *inputs, causal=causal)
    peer = partial(cudnn, *inputs, causal)
    return Case(ours, peer, teraflops(q, causal), "TFLOP/s", forward_trials(width))


def backward(width, length, causal):
    inputs = [it.requires_grad_() for it in training_inputs(width, length)]
    outs = ka.flash_attn_func(*inputs, causal=causal), cudnn(*inputs, causal)
    d_out = torch.randn_like(outs[0])
    ours, peer = (partial(torch.autograd.grad, it, inputs, d_out, retain_graph=True) for it in outs)
    shapes = {
        64: [(64, 128, 8, 2), (128, 128, 8, 2), (96, 128, 8, 2), (64, 64, 4, 2)],
        128: [(64, 128, 8, 2), (32, 128, 8, 2), (64, 64, 8, 2), (64, 64, 4, 2)],
        256: [(64, 64, 8, 2), (32, 64, 8, 2)],
    }[width]
    trials = tilings("keys", *shapes) + [{"atomics": width > 128}]
    trials += tilings("queries", (64, 64, 4, 2), (64, 64, 8, 2)) if width > 128 else []
    return Case(ours, peer, 2.5 * teraflops(inputs[0], causal), "TFLOP/s", trials)


def decode_inputs(batch, length):
    batch, length = sized((batch, length), (2, 256))
    return rand(batch, 1, 32, 128), rand(batch, length, 8, 128), rand(batch, length, 8, 128)


def decode(batch, length):
    q, k, v = decode_inputs(batch, length)
    lengths = ints([k.shape[1]] * len(q))
    ours = partial(ka.flash_attn_with_kvcache, q, k, v, cache_seqlens=lengths)
    trials = decode_trials(*((16, 32, 33, 66) if batch == 1 else (2, 4)))
    return Case(ours, partial(cudnn, q, k, v), 2 * k.nbytes / 1e6, "GB/s", trials)


def in_pages(page_size, *caches):
    """Returns the caches with their pages shuffled, and the table."""
    batch, length, *row = caches[0].shape
    order = torch.randperm(batch * length // page_size, device=DEVICE)
    pools = [it.view(-1, page_size, *row)[order] for it in caches]
    return *pools, order.argsort().view(batch, -1).int()


def paged(page_size, is_prefill):
    q, k, v = decode_inputs(*((4, 4096) if is_prefill else (64, 8192)))
    q = rand(*k.shape[:2], sized(32, 8), 128) if is_prefill else q
    *pools, table = in_pages(page_size, k, v)
    attend = partial(
        ka.flash_attn_with_kvcache, q, cache_seqlens=ints([k.shape[1]] * len(q)), causal=True
    )
    ours, peer = partial(attend, *pools, block_table=table), partial(attend, k, v)
    trials = [{"descriptors": False}]
    if is_prefill:
        return Case(ours, peer, teraflops(q, True), "TFLOP/s", trials + forward_trials(128)[:1])
    return Case(ours, peer, 2 * k.nbytes / 1e6, "GB/s", trials + decode_trials())


def variable_length(is_uneven):
    """The peer is the dense kernel on equal lengths, with its time scaled to the same work."""
    q, k, v = inputs = training_inputs(128, 4096)
    batch, length = q.shape[:2]
    shares = [0.3, 1.9, 0.7, 1.1] if is_uneven else [1] * batch
    lengths = [int(share * batch * length / sum(shares)) for share in shares]
    starts = ints([0, *lengths]).cumsum(0).int()
    flat = [it.flatten(0, 1)[: sum(lengths)] for it in inputs]
    ours = partial(
        ka.flash_attn_varlen_func, *flat, starts, starts, max(lengths), max(lengths), causal=True
    )

    def one_by_one():
        sequences = zip(*(it[None].split(lengths, 1) for it in flat))
        return torch.cat([ka.flash_attn_func(*it, causal=True)[0] for it in sequences])

    growth = sum(it * it for it in lengths) / (batch * length * length)
    dense = Scaled(partial(ka.flash_attn_func, *inputs, causal=True), growth)
    return Case(ours, one_by_one, growth * teraflops(q, True), "TFLOP/s", [], dense)


def latent(batch, length):
    """The peer is a copy, which moves each byte twice."""
    batch, length = sized((batch, length), (2, 256))
    q, cache = rand(batch, 1, 16, 576), rand(batch, length, 1, 576)
    pool, table = in_pages(64, cache)
    ours = partial(ka.mla_attention, q, pool, table, ints([length] * batch))

    def by_definition():
        scores = q[:, 0].float() @ cache[:, :, 0].float().mT * 576**-0.5
        return (scores.softmax(-1) @ cache[:, :, 0, :512].float())[:, None]

    copy = Scaled(partial(torch.empty_like(pool).copy_, pool), 0.5)
    shapes = [(16, 64, 4, 2, True), (32, 64, 4, 2), (64, 32, 8, 2)]
    trials = tilings("forward", *shapes) + [{"splits": it} for it in (1, 2, 4)]
    return Case(ours, by_definition, pool.nbytes / 1e6, "GB/s", trials, copy)


def fp8(width, causal):
    inputs = [it.to(torch.float8_e4m3fn) for it in training_inputs(width, 8192)]
    ours = partial(ka.flash_attn_func, *inputs, causal=causal)
    peer = partial(cudnn, *(it.bfloat16() for it in inputs), causal)
    trials = forward_trials(width) + tilings("forward", (128, 192, 8, 2))
    return Case(ours, peer, teraflops(inputs[0], causal), "TFLOP/s", trials, tolerance=0.1)


GRID = [(w, n, causal) for w in (64, 128, 256) for n in (2048, 8192) for causal in (False, True)]
CASES = {
    **{
        (make.__name__, f"d {width}, {length}{', causal' * causal}"): (make, width, length, causal)
        for make in (forward, backward)
        for width, length, causal in GRID
    },
    **{("decode", f"{b} x {n}"): (decode, b, n) for b, n in ((256, 1024), (64, 8192), (1, 131072))},
    **{
        ("paged", f"{'prefill' if is_prefill else 'decode'}, {size}"): (paged, size, is_prefill)
        for is_prefill in (False, True)
        for size in (16, 64, 256)
    },
    ("varlen", "even"): (variable_length, False),
    ("varlen", "uneven"): (variable_length, True),
    **{("mla", f"{b} x {n}"): (latent, b, n) for b, n in ((128, 4096), (16, 32768))},
    **{("fp8", f"d {w}{', causal' * c}"): (fp8, w, c) for w in (128, 256) for c in (False, True)},
}
PEERS = {"paged": "dense", "varlen": "dense", "mla": "a copy", "fp8": "cuDNN in bf16"}


def milliseconds(call):
    call, factor = call if isinstance(call, Scaled) else (call, 1)
    return factor * do_bench(call, warmup=5, rep=30, return_mode="median")


def checked_time(case, expected):
    results = case.ours()
    pairs = zip(results, expected) if isinstance(results, tuple) else [(results, expected)]
    for got, right in pairs:
        error = (got.float() - right.float()).abs().max() / right.float().abs().max()
        if not error <= case.tolerance:
            raise ArithmeticError(f"WRONG: off by {error:.3f} of the largest element")
    return milliseconds(case.ours)


def sweep(case, expected):
    rates = {}
    for trial in case.trials:
        ((name, choice),) = trial.items()
        label = f"{name} {tuple(choice) if isinstance(choice, Tiling) else choice}"
        _tuning.overrides.update(trial)
        try:
            rates[label] = case.work / checked_time(case, expected)
            print(f"    {label:36}{rates[label]:9.0f}")
        except (kiln.TritonError, ArithmeticError) as problem:
            print(f"    {label:36}{str(problem).splitlines()[0]}")
        finally:
            _tuning.overrides.clear()
    if rates:
        print(f"    best: {max(rates, key=rates.get)}")


def host_microseconds(call, count=200):
    call()
    start = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - start) / count * 1e6


def main():
    global SMALL
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--sweep", action="store_true")
    parser.add_argument("--small", action="store_true")
    parser.add_argument("words", nargs="*")
    options = parser.parse_args()
    SMALL = options.small
    if DEVICE.type != "cuda" and not SMALL:
        parser.exit(1, "There is no GPU. --small rehearses in the simulator.\n")
    print("the simulator" if DEVICE.type != "cuda" else torch.cuda.get_device_name())
    print(f"{'':36}{'kiln':>9}{'peer':>9}{'ratio':>7}")
    ratios = defaultdict(list)
    for (group, label), (make, *parameters) in CASES.items():
        name = f"{group} {label}"
        if options.words and not any(word in name for word in options.words):
            continue
        try:
            case = make(*parameters)
            expected = case.peer()
            ours, peer = checked_time(case, expected), milliseconds(case.timed_peer or case.peer)
        except (kiln.TritonError, ArithmeticError, RuntimeError) as problem:
            print(f"{name:36}{str(problem).splitlines()[0]}", flush=True)
            ratios[group].append(float("nan"))
            continue
        ratios[group].append(peer / ours)
        rates = f"{case.work / ours:9.0f}{case.work / peer:9.0f}"
        print(f"{name:36}{rates}{peer / ours:7.2f}  {case.unit}", flush=True)
        if options.sweep:
            sweep(case, expected)
    for group, own in ratios.items():
        print(f"{group}: {geometric_mean(own):.2f} of {PEERS.get(group, 'cuDNN')}, geometric mean")
    if counts := kiln.testing.fallback_launches():
        print(f"warning: launches that broke a premise and ran slower code: {dict(counts)}")
    if not SMALL:
        q, k, v = decode_inputs(1, 64)
        call = partial(ka.flash_attn_with_kvcache, q, k, v, cache_seqlens=ints([64]))
        print(f"host time for a decoding call: {host_microseconds(call):.0f} us")


if __name__ == "__main__":
    main()
