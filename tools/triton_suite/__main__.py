"""Runs Triton's own tests under Kiln: on the GPU if there is one, otherwise in the simulator.

  python tools/triton_suite CHECKOUT -j 16
  python tools/triton_suite CHECKOUT unit/language/test_core.py::test_dot --sample 5 -v
  python tools/triton_suite CHECKOUT --script tutorials/01-vector-add.py

CHECKOUT is a copy of Triton's repository, which need not be built. Paths start at its python/test
or python. The tests need PyTorch, SciPy and expecttest, and the tutorials tabulate.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import kiln
from results import Log

LANGUAGE = [
    "unit/language", "unit/cuda", "unit/runtime/test_autotuner.py", "unit/runtime/test_launch.py",
]  # fmt: skip


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "triton_suite", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("checkout", type=Path)
    add("paths", nargs="*", help=f"by default {' '.join(LANGUAGE)}")
    add("--script", action="store_true", help="run a program with its arguments, not tests")
    add("--sample", type=int, help="run this many unskipped cases of each function")
    add("--seed", default="", help="choose another sample")
    add("-k", default="", help="pytest's -k")
    add("-j", type=int, default=1, help="processes")
    add("-v", action="store_true", help="show the traceback of each function's first failure")
    add("--timeout", type=int, default=60, help="seconds for a case; in the simulator, of the CPU")
    add("--all", action="store_true", help="include what docs/triton-suite.md excludes")
    add("--log", type=Path, default=Path(tempfile.gettempdir(), "triton_suite.jsonl"))
    add("--resume", action="store_true", help="run only the cases that the log lacks")
    add("--failed", action="store_true", help="run only the cases that failed in the log")
    add("--report", action="store_true", help="only summarise the log")
    add("--peer", action="store_true", help="use the installed Triton and not Kiln; needs a GPU")
    add("--assemble", action="store_true", help="give every simulated kernel to ptxas too")
    add("--config", type=int, default=0, help="the configuration that simulated autotuners take")
    options = parser.parse_intermixed_args()
    options.root = options.checkout.resolve() / "python"
    if not (options.root / "triton/_internal_testing.py").exists():
        parser.error(f"{options.checkout} is not a checkout of Triton 3.6 or later")
    if options.script and not options.paths:
        parser.error("--script needs a path")
    return options


def locate(path: str, root: Path) -> str:
    for base in (root / "test", root, Path.cwd()):
        if (base / path.partition("::")[0]).exists():
            return str(base / path)
    sys.exit(f"there is no {path} in {root}")


def main() -> int:
    options = parse_arguments()
    log = Log(options.log.resolve())
    if not options.report:
        if not options.peer:
            kiln.install()
        import runner  # loads PyTorch, which must find Kiln in Triton's place

        if options.peer and runner.SIMULATED:
            sys.exit("--peer needs a GPU")
        if options.script:
            runner.run_script([locate(options.paths[0], options.root), *options.paths[1:]], options)
            return 0
        paths = [locate(it, options.root) for it in options.paths or LANGUAGE]
        runner.run_tests(paths, log, options)
    return 0 if log.summarize(options.v) else 1


sys.exit(main())
