"""The examples of docs/extensions.md run, and their assertions hold."""

import re
import runpy
from pathlib import Path

from kernel_files import save

ROOT = Path(__file__).parents[2]


def test_examples(tmp_path):
    page = (ROOT / "docs" / "extensions.md").read_text()
    script = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    assert "assert" in script
    runpy.run_path(str(save(tmp_path / "examples.py", script)))
