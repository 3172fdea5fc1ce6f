"""Checks random kernels, and prints each that fails, shrunk. It uses the GPU if there is one."""

import argparse
import faulthandler
import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

from . import generate
from .checking import LOST_CONTEXT, TOO_LARGE, describe, fault_in, gpu_target, shrink

SECONDS_FOR_A_SEED = 120


def assemble(kernel):
    return kernel.asm.get("cubin")


def work(seeds, options, sender):
    os.environ |= {"KILN_CHECK": "strict", "KILN_VERIFY": "1"}
    target = gpu_target() or options.target
    on_launched = assemble if options.assemble else None
    for seed in seeds:
        faulthandler.dump_traceback_later(SECONDS_FOR_A_SEED, exit=True)
        program = generate(seed, target)
        if options.show:
            print(program.source(), flush=True)
        os.environ["KILN_TARGET"] = program.target
        fault = fault_in(program, on_launched)
        is_last = bool(fault) and fault.startswith(LOST_CONTEXT)
        if fault and fault != TOO_LARGE:
            keeps_whole = options.keep_whole or is_last
            small = fault if keeps_whole else shrink(program, fault, on_launched)
            print(f"seed {seed}: {describe(program, small)}", flush=True)
        sender.send(fault)
        if is_last:
            return


def supervise(seeds, options):
    """Returns each seed's fault. They run in a child process, so that a crash costs one seed."""
    context, faults = multiprocessing.get_context("spawn"), []
    while len(faults) < len(seeds):
        receiver, sender = context.Pipe(duplex=False)
        child = context.Process(target=work, args=(seeds[len(faults) :], options, sender))
        child.daemon = True
        child.start()
        sender.close()
        try:
            while True:
                faults.append(receiver.recv())
        except EOFError:
            child.join()
        if child.exitcode and len(faults) < len(seeds):
            print(f"seed {seeds[len(faults)]}: crash, with status {child.exitcode}\n", flush=True)
            faults.append("crash")
    return faults


def main():
    parser = argparse.ArgumentParser(prog="python -m random_kernels", description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, nargs="?", default=1)
    parser.add_argument("--target", help="the simulated chip; by default each seed chooses one")
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    parser.add_argument("--assemble", action="store_true", help="ptxas must take each kernel too")
    parser.add_argument("--show", action="store_true", help="print each kernel before it runs")
    parser.add_argument("--keep-whole", action="store_true", help="do not shrink failures")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.count)
    with ThreadPoolExecutor(options.jobs) as pool:
        shares = [seeds[job :: options.jobs] for job in range(options.jobs)]
        faults = sum(pool.map(lambda share: supervise(share, options), shares), [])
    right, too_large = faults.count(None), faults.count(TOO_LARGE)
    failed = len(faults) - right - too_large
    print(f"{right} right, {failed} failed, {too_large} too large for the chip")
    return failed > 0
