"""Each folder of src/ includes only what the table in docs/architecture.md lets it."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
ROWS = re.findall(
    r"^\| `src/([\w/]+)`.*\| (.*) \|$", (ROOT / "docs/architecture.md").read_text(), re.M
)
ALLOWED = {folder: re.findall(r"[\w/]+", below) for folder, below in ROWS}


def reachable(folder):
    """A folder may also include the one that it lies in, and what that one may."""
    below = [other for other in ALLOWED[folder] if other in ALLOWED]
    below += [folder.rpartition("/")[0]] if "/" in folder else []
    return {folder}.union(*map(reachable, below))


def folder_of(path):
    return next(str(parent) for parent in Path(path).parents if str(parent) in ALLOWED)


def test_folders_include_only_downward():
    upward = []
    for path in (ROOT / "src").rglob("*.[ch]"):
        own = folder_of(path.relative_to(ROOT / "src"))
        for header in re.findall(r'#include "(\w+/[\w/.]+)"', path.read_text()):
            if folder_of(header) not in reachable(own):
                upward.append(f"{path.relative_to(ROOT)}: {header}")
    assert not upward
