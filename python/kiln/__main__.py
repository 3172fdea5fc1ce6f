"""`python -m kiln`: runs a program so that `import triton` gives Kiln."""

import linecache
import os
import runpy
import sys

import kiln

USAGE = """\
usage: python -m kiln SCRIPT [ARGS...]
       python -m kiln -m MODULE [ARGS...]
       python -m kiln -c CODE [ARGS...]

Runs a Python program in which `import triton` gives Kiln, in its child processes too."""


def _run_code(code: str) -> None:
    program = type(sys)("__main__")
    sys.modules["__main__"] = program
    # `jit` reads a function's source back.
    linecache.cache["<command>"] = (len(code), None, code.splitlines(keepends=True), "<command>")
    exec(compile(code, "<command>", "exec"), vars(program))


def _run_script(path: str) -> None:
    if not sys.flags.safe_path:  # as Python does: the script's folder, not the current one
        sys.path[0] = os.path.dirname(os.path.realpath(path))
    runpy.run_path(path, run_name="__main__")


def main(arguments: list[str]) -> int:
    kiln.install()
    match arguments:
        case ["-h" | "--help"]:
            print(USAGE)
        case ["--version"]:
            print(f"kiln {kiln.kiln_version} (for Triton {kiln.__version__})")
        case ["-m", module, *rest]:
            sys.argv = [module, *rest]
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case ["-c", code, *rest]:
            sys.argv = ["-c", *rest]
            _run_code(code)
        case [script, *_] if not script.startswith("-"):
            if not os.path.exists(script):
                print(f"kiln: cannot open {script}: no such file", file=sys.stderr)
                return 2
            sys.argv = arguments
            _run_script(script)
        case _:
            print(USAGE, file=sys.stderr)
            return 2
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
