"""The names that Triton exports, and its libdevice for each type, by name and by symbol."""

import ast
import importlib.util
from pathlib import Path

import kiln
import kiln.language as tl
import numpy as np
import pytest
from kiln.language.extra import libdevice

TRITON = importlib.util.find_spec("triton")
pytestmark = pytest.mark.skipif(not TRITON, reason="reads the signatures of an installed Triton")


def tritons_functions():
    """Each name, its table from operand types to symbol and result, and whether it is a test."""
    path = Path(TRITON.origin).parent / "language/extra/cuda/libdevice.py"
    for function in ast.parse(path.read_text()).body:
        for node in ast.walk(function):
            if isinstance(node, ast.Dict):
                table = eval(ast.unparse(node), {"core": tl})
                yield function.name, table, "core.int1" in ast.unparse(function)


@tl.core.extern
def by_symbol(table, operands, _semantic=None):
    return tl.core.extern_elementwise("", "", operands, table.value.table, True, _semantic)


class Holder:
    def __init__(self, table):
        self.table = table


@kiln.jit
def compare(
    same, FUNCTION: tl.constexpr, TABLE: tl.constexpr, TYPES: tl.constexpr, OUT: tl.constexpr
):
    steps = tl.arange(1, 33)
    operands = [
        (steps * (0.3 + i) if t.is_floating() else steps + i).to(t) for i, t in enumerate(TYPES)
    ]
    named = FUNCTION(*operands)
    tl.static_assert(named.dtype == OUT, f"gives {named.dtype}, not {OUT}")
    other = by_symbol(TABLE, operands).to(OUT)
    tl.store(same + steps - 1, (named == other) | (named != named) & (other != other))


def test_all_have_tritons_types_and_symbols():
    wrong, functions = [], list(tritons_functions())
    for name, table, is_test in functions:
        for types, (symbol, result) in table.items():
            same = np.zeros(32, np.bool_)
            try:
                function, out = getattr(libdevice, name), tl.int1 if is_test else result
                compare[(1,)](same, function, Holder(table), types, out, num_warps=1)
            except kiln.CompilationError as error:
                wrong.append((symbol, error.error_message))
            else:
                wrong += [(symbol, "another function")] * (not same.all())
    assert len(functions) > 190
    assert wrong == []


def test_another_librarys_symbol_is_refused():
    table = Holder({(tl.float32,): ("nvshmem_fence", tl.float32)})
    with pytest.raises(kiln.CompilationError, match="no function for the symbol nvshmem_fence"):
        compare[(1,)](np.zeros(32, np.bool_), libdevice.exp, table, (tl.float32,), tl.float32)


@pytest.mark.parametrize("module", ["language", "language.extra.cuda"])
def test_every_exported_name_exists(module):
    path = Path(TRITON.origin).parent / module.replace(".", "/") / "__init__.py"
    lists = [it.value for it in ast.parse(path.read_text()).body if isinstance(it, ast.Assign)]
    names = ast.literal_eval(lists[0])
    ours = importlib.import_module(f"kiln.{module}")
    assert len(names) > 8
    assert [name for name in names if not hasattr(ours, name)] == []
