"""Kiln's machine code beside Triton's for the yardstick's kernels, without a GPU.

    python bench/code_quality.py [--target sm_90] [--keep FOLDER] [WORD...]

takes the kernels whose names hold a WORD. Each cell is Triton's count / Kiln's. A kernel with a
loop has a second row for its main loop: the shortest innermost one with the most matrix
instructions, or else the longest. Counts are of instructions in the code, not of those executed.
`--keep` saves the listings. It needs Triton, whose wheel has NVIDIA's disassembler, and for gfx942
LLVM's.
"""

import argparse
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from signatures import KERNELS, compiled_as_launched, source_of

SIDES = {"triton": [sys.executable], "kiln": [sys.executable, "-m", "kiln"]}

# column: the mnemonics that it counts, NVIDIA's and AMD's
KINDS = {
    "instructions": r"",
    "global": r"LDG|STG|RED|ATOMG|UTMA|UBLK|global_|buffer_|flat_",
    "shared": r"LDS|STS|ATOMS|ds_(read|write)",
    "shuffles": r"SHFL|REDUX|ds_(bpermute|permute|swizzle)|v_readlane|.*_dpp",
    "barriers": r"BAR|s_barrier",
    "special": r"MUFU|v_(exp|log|rcp|rsq|sqrt)",
    "matrix": r"[HIQD]G?MMA|UTC.MMA|v_mfma",
    "spills": r"STL|scratch_store",
}
MATRIX = list(KINDS).index("matrix")


def output_of(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def read_cubin(path):
    """Returns the listing, its (address, mnemonic, jump target) triples, and the registers."""
    tools = Path(importlib.util.find_spec("triton").origin).parent / "backends/nvidia/bin"
    listing = output_of(tools / "nvdisasm", "--print-code", path)
    labels = dict(re.findall(r"^(\.L_x_\d+):\s+/\*(\w+)\*/", listing, re.M))
    code = [
        (int(address, 16), mnemonic, int(labels[label], 16) if label in labels else None)
        for address, mnemonic, label in re.findall(
            r"/\*(\w{4,})\*/\s+(?:@\S+ )?(\w+)[^`;]*(?:`\((.*?)\))?", listing
        )
        if mnemonic != "NOP"
    ]
    usage = output_of(tools / "cuobjdump", "--dump-resource-usage", path)
    return listing, code, int(re.search(r"REG:(\d+)", usage)[1])


def read_code_object(path):
    objdump, readelf = (
        shutil.which(f"llvm-{tool}-19") or f"llvm-{tool}" for tool in ("objdump", "readelf")
    )
    listing, code = output_of(objdump, "-d", "--mcpu=gfx942", path), []
    for mnemonic, rest, address in re.findall(r"^\t(\w+)(.*?)// (\w+):", listing, re.M):
        here, target = int(address, 16), None
        if "branch" in mnemonic:
            target = here + 4 + 4 * ((int(rest) ^ 0x8000) - 0x8000)
        if mnemonic not in ("s_nop", "s_code_end"):
            code.append((here, mnemonic, target))
    registers = re.search(r"\.vgpr_count: +(\d+)", output_of(readelf, "--notes", path))[1]
    return listing, code, int(registers)


def count(code):
    return [sum(bool(re.match(kind, line[1])) for line in code) for kind in KINDS.values()]


def main_loop(code):
    """Loops of a few instructions only wait, so they count as part of what is around them."""
    jumps = [(to, at) for at, _, to in code if to is not None and to < at]
    loops = [[line for line in code if first <= line[0] <= last] for first, last in jumps]
    exits = ("EXIT", "s_endpgm")
    loops = [loop for loop in loops if len(loop) > 16 and all(i[1] not in exits for i in loop)]
    inner = [a for a in loops if not any(a[0][0] < b[0][0] <= b[-1][0] <= a[-1][0] for b in loops)]
    most = max((count(loop)[MATRIX] for loop in inner), default=0)
    return (min if most else max)(
        (x for x in inner if count(x)[MATRIX] == most), key=len, default=[]
    )


def compile_into(folder, side, target, names):
    import triton
    from triton.backends.compiler import GPUTarget

    is_amd = target.startswith("gfx")
    chip = GPUTarget("hip", target, 64) if is_amd else GPUTarget("cuda", int(target[3:]), 32)
    for name in names:
        options = {"num_warps": KERNELS[name][1], "num_stages": 2 if is_amd else 3}
        path = binary_path(folder, side, name)
        try:
            if side == "kiln":
                kernel = compiled_as_launched(name, **options)
            else:  # as Triton's launcher specialises for tensors under 2 GiB
                source = source_of(name, [["tt.pointer_range", 32]] if is_amd else [])
                kernel = triton.compile(source, chip, options)
        except triton.OutOfResources:
            path.unlink(missing_ok=True)
            continue
        path.write_bytes(kernel.asm["hsaco" if is_amd else "cubin"])
        path.with_suffix(".ptx").write_text(kernel.asm["llir" if is_amd else "ptx"])


def binary_path(folder, side, name):
    return Path(folder) / f"{name.replace('/', '_')}-{side}.bin"


def print_row(title, *sides):
    print(f"| {title} | " + " | ".join(f"{a} / {b}" for a, b in zip(*sides, strict=True)) + " |")


def compare(folder, target, names):
    for side, python in SIDES.items():
        words = ["--as", side, "--target", target, "--keep", folder, *names]
        subprocess.run(
            [*python, __file__, *words],
            check=True,
            env=os.environ | {"KILN_DEVICE": "sim", "KILN_TARGET": target},
        )
    print(f"| {target} | {' | '.join(KINDS)} | registers |\n" + "|---" * (len(KINDS) + 2) + "|")
    for name in names:
        paths, whole, loop = [binary_path(folder, side, name) for side in SIDES], [], []
        if not all(path.exists() for path in paths):
            print(f"| {name} | does not fit the chip |")
            continue
        for path in paths:
            listing, code, registers = (read_code_object if "gfx" in target else read_cubin)(path)
            path.with_suffix(".s").write_text(listing)
            whole.append([*count(code), registers])
            loop.append(count(main_loop(code)))
        print_row(name, *whole)
        # A side whose loop with the products was not found has nothing to compare.
        if all(counts[0] for counts in loop) and len({bool(c[MATRIX]) for c in loop}) == 1:
            print_row(f"{name}, loop", *loop)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--target", default="sm_90")
    parser.add_argument("--keep")
    parser.add_argument("--as", dest="side", help=argparse.SUPPRESS)
    parser.add_argument("words", nargs="*")
    given = parser.parse_args()
    if given.side:
        compile_into(given.keep, given.side, given.target, given.words)
    else:
        chosen = [n for n in KERNELS if not given.words or any(w in n for w in given.words)]
        with tempfile.TemporaryDirectory() as scratch:
            Path(given.keep or scratch).mkdir(exist_ok=True)
            compare(given.keep or scratch, given.target, chosen)
