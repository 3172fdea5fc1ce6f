"""Runs cases in worker processes, so that a crash, a hang or a lost GPU context costs one case."""

import ast
import multiprocessing
import os
import re
import signal
import sys
import tempfile
import traceback
import types
import zlib
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pretended_gpu
import pytest
import rewriting
import stand_ins
import torch
from _pytest.assertion import rewrite
from _pytest.runner import runtestprotocol
from results import Log, Outcome, function_of

CONTEXT_LOST = 3  # a worker's exit status
MAX_FUNCTIONS = 10_000
MAX_NAME_BYTES = 2048

# Asking the driver would start CUDA, after which a process cannot fork.
SIMULATED = {"sim": True, "gpu": False}.get(
    os.environ.get("KILN_DEVICE", ""), not os.path.exists("/dev/nvidiactl")
)


def _set_up(options: Namespace) -> None:
    if SIMULATED:
        pretended_gpu.begin(options.root, options.assemble, options.config)
    if not options.peer:
        stand_ins.provide(options.root)


def _source_for(path: str) -> str:
    source = Path(path).read_text()
    return rewriting.shrink(source, path) if SIMULATED else source


def _excluded() -> tuple[str, ...]:
    page = (Path(__file__).parents[2] / "docs/triton-suite.md").read_text()
    return tuple(re.findall(r"^\| `(.+?)`", page.partition("## Excluded")[2], re.MULTILINE))


def _outcome_of(item: pytest.Item) -> Outcome:
    reports = runtestprotocol(item, log=False, nextitem=None)
    item.funcargs = item._report_sections = None  # they hold tensors
    for report in reports:
        if report.failed:
            text = str(report.longrepr)
            cause = getattr(getattr(report.longrepr, "reprcrash", None), "message", text)
            return Outcome(item.nodeid, "failed", " ".join(cause.split())[:400], text[-5000:])
    return Outcome(item.nodeid, "skipped" if any(it.skipped for it in reports) else "passed")


class Run:
    """A plug-in for pytest. Workers take cases by a shared counter, so a new one just goes on."""

    def __init__(self, log: Log, options: Namespace) -> None:
        self.log, self.options, self.earlier = log, options, log.read()
        memory = multiprocessing.get_context("fork")
        self.next_case = memory.Value("q")
        self.cases_taken = memory.RawArray("i", MAX_FUNCTIONS)
        self.running = [memory.RawArray("c", MAX_NAME_BYTES) for _ in range(options.j)]
        self.slot = 0

    def supervise(self, slots: Iterable[int], work: Callable[[], object]) -> None:
        """Runs `work` in a child for each slot, and again if the child dies in a case."""
        children = {self._start(slot, work): slot for slot in slots}
        while children:
            child, status = os.wait()
            slot, code = children.pop(child), os.waitstatus_to_exitcode(status)
            case, self.running[slot].value = self.running[slot].value.decode(), b""
            kind = "timeout" if -code in (signal.SIGALRM, signal.SIGPROF) else "crashed"
            if case or code not in (0, CONTEXT_LOST):
                self.log.add(Outcome(case or "worker", kind, f"{kind}, with status {code}"))
            if case or code == CONTEXT_LOST:
                children[self._start(slot, work)] = slot

    def _start(self, slot: int, work: Callable[[], object]) -> int:
        sys.stdout.flush()
        if child := os.fork():
            return child
        self.slot = slot
        try:
            work()
        except BaseException:
            self.log.add(Outcome("worker", "failed", "it raised", traceback.format_exc()))
        sys.stdout.flush()
        os._exit(0)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.log.add(Outcome(report.nodeid, "failed", "not imported", str(report.longrepr)))

    def pytest_runtestloop(self, session: pytest.Session) -> None:
        cases = self._choose(session.items)
        if SIMULATED:  # a fork saves collecting again after a crash
            self.supervise([self.slot], lambda: self._run(cases))
        else:
            self._run(cases)
        os._exit(0)

    def _is_wanted(self, case: str, excluded: tuple[str, ...]) -> bool:
        if function_of(case).endswith(excluded) or case.partition("::")[0].endswith(excluded):
            return False
        if self.options.failed:
            return case in self.earlier and not self.earlier[case].is_good
        return case not in self.earlier

    def _choose(self, items: list[pytest.Item]) -> list[tuple[int, pytest.Item]]:
        """Returns the cases in the order to run them, each with its function's number."""
        excluded = () if self.options.all else _excluded()
        functions = defaultdict(list)
        for item in items:
            if self._is_wanted(item.nodeid, excluded):
                functions[function_of(item.nodeid)].append(item)
        for cases in functions.values() if self.options.sample else ():
            cases.sort(key=lambda it: zlib.crc32((self.options.seed + it.nodeid).encode()))
        return [(n, item) for n, cases in enumerate(functions.values()) for item in cases]

    def _take(self, cases: list[tuple[int, pytest.Item]]) -> tuple[int, pytest.Item] | None:
        with self.next_case.get_lock():
            while self.next_case.value < len(cases):
                function, item = cases[self.next_case.value]
                self.next_case.value += 1
                if self.cases_taken[function] < (self.options.sample or len(cases)):
                    self.cases_taken[function] += 1
                    return function, item
        return None

    def _run(self, cases: list[tuple[int, pytest.Item]]) -> None:
        timer = signal.ITIMER_PROF if SIMULATED else signal.ITIMER_REAL
        while taken := self._take(cases):
            function, item = taken
            self.running[self.slot].value = item.nodeid.encode()[: MAX_NAME_BYTES - 1]
            signal.setitimer(timer, self.options.timeout)
            outcome = _outcome_of(item)
            has_context = SIMULATED or outcome.is_good or _context_works()
            signal.setitimer(timer, 0)
            self.running[self.slot].value = b""
            self.log.add(outcome)
            if not has_context:
                os._exit(CONTEXT_LOST)
            if outcome.kind == "skipped":
                with self.next_case.get_lock():
                    self.cases_taken[function] -= 1


def _context_works() -> bool:
    try:
        torch.cuda.synchronize()
    except RuntimeError:
        return False
    return True


def _rewrite_as_collected(cache: Path) -> None:
    """Changes test modules on their way through pytest, whose bytecode goes to `cache`."""
    rewrite_asserts = rewrite.rewrite_asserts

    def rewrite_more(tree: ast.Module, source: bytes, path: str, *rest: Any) -> None:
        tree.body = ast.parse(_source_for(path)).body
        rewriting.waive_text_assertions(tree)
        rewrite_asserts(tree, source, path, *rest)

    rewrite.rewrite_asserts = rewrite_more
    rewrite.get_cache_dir = lambda path: cache / path.parent.relative_to(path.anchor)


def run_tests(paths: list[str], log: Log, options: Namespace) -> None:
    if not (options.resume or options.failed):
        log.path.write_text("")
    run = Run(log, options)
    arguments = [
        *paths, "-k", options.k, "-qq", "--no-header", "--disable-warnings", "--tb=short",
        "-c", os.devnull, f"--rootdir={options.root}", f"--confcutdir={options.root}",
        "--continue-on-collection-errors",
        *(f"-pno:{it}" for it in ("cacheprovider", "hypothesispytest", "xdist", "faulthandler")),
    ]  # fmt: skip

    def work() -> None:
        _set_up(options)
        pytest.main(arguments, plugins=[run])

    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        _rewrite_as_collected(Path(folder))
        run.supervise(range(options.j), work)


def run_script(command: list[str], options: Namespace) -> None:
    _set_up(options)
    sys.argv = command
    sys.path.insert(0, os.path.dirname(command[0]))
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    module.__file__ = command[0]
    with tempfile.TemporaryDirectory() as folder:  # tutorials save their tables
        os.chdir(folder)
        exec(compile(_source_for(command[0]), command[0], "exec"), vars(module))
