"""The examples in README.md and docs/ work as written, and the links lead somewhere.

The blocks of a page that are fenced as `python` run as one script; `py` marks a fragment. A block
whose first line is `# NAME.py` is saved under that name instead. Then each `kiln` and
`python -m kiln` command of its `sh` blocks runs, in the same folder, which has `bench`,
`examples` and `tests` in it.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BUILD = Path(os.environ.get("KILN_BUILD_DIR", ROOT / "build/release")).absolute()
PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return [text for kind, text in FENCE.findall(page.read_text()) if kind == language]


def commands(page):
    for line in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
        if line.startswith("kiln "):
            yield [BUILD / "kiln", *shlex.split(line, comments=True)[1:]]
        elif line.startswith("python -m kiln "):
            yield [sys.executable, *shlex.split(line, comments=True)[1:]]


@each_page
def test_examples_run(page, tmp_path):
    for folder in ("bench", "examples", "tests"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    script = ""
    for block in blocks(page, "python"):
        if named := re.match(r"# (\w+\.py)\n", block):
            (tmp_path / named[1]).write_text(block)
        else:
            script += block
    if "import torch" in script:
        pytest.importorskip("torch", reason="the page's example uses PyTorch")
    (tmp_path / "page.py").write_text(script)

    environment = os.environ | {"PYTHONPATH": str(ROOT / "python"), "KILN_DEVICE": "sim"}
    for command in [[sys.executable, "page.py"]] * bool(script) + list(commands(page)):
        if command[1:3] == ["-m", "kiln"] and not (tmp_path / command[3]).exists():
            continue  # it stands for the reader's own program
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
        if b"no ptxas was found" in done.stderr:
            pytest.skip("the page's example needs ptxas")
        assert done.returncode == 0, (command, done.stderr.decode())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings}


@each_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", FENCE.sub("", page.read_text()))
    for name, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_every_setting_is_listed():
    sources = [*ROOT.glob("src/**/*.c"), *ROOT.glob("python/kiln/**/*.py")]
    used = {name for it in sources for name in re.findall(r'"(KILN_[A-Z_]+)"', it.read_text())}
    listed = re.findall(r"^\| `(KILN_\w+)`", (ROOT / "docs/settings.md").read_text(), re.MULTILINE)
    assert used == set(listed)
