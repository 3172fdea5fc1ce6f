"""`python -m kiln` and `kiln.install()`."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import kiln


def python(*args, path=(), cwd=None):
    folders = [str(Path(kiln.__file__).parents[1]), *map(str, path)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(folders)}
    command = [sys.executable, *map(str, args)]
    return subprocess.run(command, env=environment, cwd=cwd, capture_output=True, text=True)


def test_a_script_and_its_children_get_kiln(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("import sys; sys.customized = True")
    (tmp_path / "neighbour.py").write_text("import triton.language as tl")
    script = """
        import importlib.metadata, multiprocessing, subprocess, sys
        import neighbour, triton, triton.testing
        from triton.runtime import driver
        from triton.runtime.driver import DriverConfig

        def child():
            assert triton.__name__ == "kiln"

        if __name__ == "__main__":
            import kiln.testing
            assert triton is kiln and neighbour.tl is kiln.language
            assert triton.testing is kiln.testing
            assert isinstance(triton.runtime.driver, DriverConfig) and driver is kiln.runtime.driver
            assert importlib.metadata.version("triton") == triton.__version__
            assert not importlib.util.find_spec("triton.nothing")
            code = "import sys, triton; assert sys.customized and triton.__name__ == 'kiln'"
            subprocess.run([sys.executable, "-c", code], check=True)
            process = multiprocessing.get_context("spawn").Process(target=child)
            process.start()
            process.join()
            print(sys.argv[1:], process.exitcode)
            sys.exit(7)
    """
    (tmp_path / "a script.py").write_text(textwrap.dedent(script))
    done = python("-m", "kiln", tmp_path / "a script.py", "-m", "x", path=[tmp_path / "site"])
    assert (done.stdout, done.stderr, done.returncode) == ("['-m', 'x'] 0\n", "", 7)


def test_a_module(tmp_path):
    (tmp_path / "tool.py").write_text("import sys, triton; print(triton.__name__, sys.argv[1:])")
    assert python("-m", "kiln", "-m", "tool", "1", cwd=tmp_path).stdout == "kiln ['1']\n"


def test_a_kernel_on_the_command_line():
    code = (
        "import triton\n@triton.jit\ndef k():\n    triton.language.static_print(6 * 7)\nk[(1,)]()"
    )
    assert python("-m", "kiln", "-c", code).stdout == "42\n"


def test_usage():
    assert python("-m", "kiln").returncode == 2
    missing = python("-m", "kiln", "absent.py")
    assert missing.returncode == 2 and "absent.py" in missing.stderr


def test_another_triton_is_left_alone_until_asked(tmp_path):
    (tmp_path / "triton.py").write_text("")
    done = python(
        "-c", "import kiln, triton; print(triton.__name__); kiln.install()", path=[tmp_path]
    )
    assert done.stdout == "triton\n" and "before anything imports triton" in done.stderr


def test_importing_loads_nothing_heavy():
    code = "import sys, kiln, kiln.language; print(*sys.modules)"
    loaded = set(python("-S", "-c", code).stdout.split())
    assert "kiln.language" in loaded
    assert not loaded & {
        "collections",
        "typing",
        "inspect",
        "re",
        "enum",
        "dataclasses",
        "hashlib",
        "json",
        "numpy",
    }
