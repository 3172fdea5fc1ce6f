"""The outcome of each case, as a line of JSON that any process may append."""

import json
import re
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass
class Outcome:
    case: str
    kind: str  # passed, skipped, failed, crashed or timeout
    cause: str = ""
    traceback: str = ""

    @property
    def is_good(self) -> bool:
        return self.kind in ("passed", "skipped")


def function_of(case: str) -> str:
    return case.partition("[")[0]


class Log:
    def __init__(self, path: Path) -> None:
        self.path = path

    def add(self, outcome: Outcome) -> None:
        with self.path.open("ab", buffering=0) as file:
            file.write(json.dumps(asdict(outcome)).encode() + b"\n")

    def read(self) -> dict[str, Outcome]:
        """Returns each case's latest outcome."""
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        return {it.case: it for it in (Outcome(**json.loads(line)) for line in lines)}

    def summarize(self, with_tracebacks: bool) -> bool:
        """Prints the failures by kind and the counts by file. Returns whether all is well."""
        functions: dict[str, list[Outcome]] = defaultdict(list)
        files: dict[str, Counter[str]] = defaultdict(Counter)
        outcomes = list(self.read().values())
        for outcome in outcomes:
            functions[function_of(outcome.case)].append(outcome)
            files[outcome.case.partition("::")[0]][outcome.kind] += 1
        for function, cases in functions.items():
            _print_failures(function, cases, with_tracebacks or "::" not in function)
        files["total"] = sum(files.values(), Counter())
        for file, counts in files.items():
            print(f"{file:52}", ", ".join(f"{n} {kind}" for kind, n in sorted(counts.items())))
        return bool(outcomes) and all(it.is_good for it in outcomes)


def _print_failures(function: str, cases: list[Outcome], with_traceback: bool) -> None:
    failures = [it for it in cases if not it.is_good]
    if not failures:
        return
    print(f"{function}: {len(failures)} of {sum(it.kind != 'skipped' for it in cases)} fail")
    alike: dict[str, list[Outcome]] = defaultdict(list)
    for failure in failures:
        alike[re.sub(r"[\d.]+", "", failure.cause)[:80]].append(failure)
    for same in list(alike.values())[:4]:
        print(f"    {len(same)}x {same[0].case.removeprefix(function)} {same[0].cause}")
    if with_traceback:
        print(failures[0].traceback)
