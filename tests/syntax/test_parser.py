"""The parser against CPython's own. KILN_TEST_WHOLE_STDLIB=1 takes every file, not a sample."""

import ast
import ctypes
import os
import random
import struct
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")

HERE = Path(__file__).parent
SOURCES = HERE.parent.parent / "src"

SPELLINGS = dict(
    zip(
        "Add Sub Mult MatMult Div FloorDiv Mod Pow LShift RShift BitAnd BitOr BitXor Eq NotEq Lt "
        "LtE Gt GtE Is IsNot In NotIn USub UAdd Invert Not".split(),
        "+,-,*,@,/,//,%,**,<<,>>,&,|,^,==,!=,<,<=,>,>=,is,is not,in,not in,-,+,~,not".split(","),
        strict=True,
    )
)
SAME_KIND = {"AsyncFor": "For", "AsyncWith": "With", "AsyncFunctionDef": "FunctionDef"}
SAME_KIND["TryStar"] = "Try"


@pytest.fixture(scope="module")
def dump(tmp_path_factory):
    library = tmp_path_factory.mktemp("parser") / "parser.so"
    files = [HERE / "dump_tree.c", *SOURCES.glob("syntax/*.c")]
    files += [SOURCES / "base" / f"{n}.c" for n in "arena context list map report text".split()]
    subprocess.run(["cc", "-shared", "-fPIC", f"-I{SOURCES}", "-o", library, *files], check=True)
    function = ctypes.CDLL(str(library)).dump_tree
    function.restype = ctypes.c_char_p
    function.argtypes = [ctypes.c_char_p, ctypes.c_size_t]
    return lambda text: function(text, len(text)).decode(errors="replace")


def constant(value):
    if value is None or value is ... or isinstance(value, bool):
        return str(value), ""
    if isinstance(value, int):
        return "Integer", "" if value >> 128 else value.to_bytes(16, sys.byteorder).hex()
    if isinstance(value, float):
        return "Float", struct.pack("d", value).hex()
    if isinstance(value, complex):
        return "Imaginary", struct.pack("d", value.imag).hex()
    if isinstance(value, bytes):
        return "Bytes", value.hex()
    return "String", value.encode(errors="surrogatepass").hex()


def parameters(arguments):
    positional = arguments.posonlyargs + arguments.args
    defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults
    bindings = [0] * len(arguments.posonlyargs) + [1] * len(arguments.args)
    rows = [*zip(positional, bindings, defaults, strict=True), (arguments.vararg, 2, None)]
    rows += [(a, 3, d) for a, d in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)]
    for parameter, binding, default in [*rows, (arguments.kwarg, 4, None)]:
        if parameter:
            parameter.binding, parameter.default = binding, default
            yield parameter


def describe(node):
    """The kind, detail and children that Kiln should have for one of CPython's nodes."""
    kind = SAME_KIND.get(type(node).__name__, type(node).__name__)
    children = [c for c in ast.iter_child_nodes(node) if c._fields or c._attributes]
    children = [c for c in children if not type(c).__name__.startswith(("TypeVar", "ParamSpec"))]
    match kind:
        case "Constant":
            return *constant(node.value), []
        case "BoolOp":
            return type(node.op).__name__, "", children
        case "UnaryOp" | "BinOp" | "AugAssign":
            return kind, SPELLINGS[type(node.op).__name__], children
        case "Compare":
            return kind, "".join(SPELLINGS[type(op).__name__] + "," for op in node.ops), children
        case "JoinedStr":
            return kind, "", [c for c in children if getattr(c, "value", None) != ""]
        case "FormattedValue":
            return kind, max(node.conversion, 0), children
        case "Name" | "Attribute" | "keyword" | "ClassDef":
            field = {"Name": "id", "Attribute": "attr", "keyword": "arg"}.get(kind, "name")
            return kind, getattr(node, field), children
        case "Slice":
            return kind, f"{bool(node.lower):d}{bool(node.upper):d}", children
        case "If" | "While" | "For":
            return kind, len(node.body), children
        case "FunctionDef":
            return kind, node.name, [*parameters(node.args), *children[1:]]
        case "Lambda":
            return kind, "", [*parameters(node.args), ast.Return(node.body)]
        case "arg":
            detail = f"{node.arg} {node.binding} {bool(node.default):d}"
            return kind, detail, [c for c in (node.annotation, node.default) if c]
        case "alias":
            return kind, f"{node.name} {node.asname}", []
        case "ImportFrom":
            return kind, f"{node.module} {node.level}", children
        case "Global" | "Nonlocal":
            return kind, "", [ast.Name(name) for name in node.names]
        case "match_case":
            return kind, "", children[1:]
    return kind, "", children


def compare(node, lines, placed=True):
    kind, detail, children = describe(node)
    found_kind, place, found_detail = next(lines).split("|", 2)
    assert (found_kind, found_detail) == (kind, str(detail)), place
    if placed and hasattr(node, "lineno"):
        assert place == f"{node.lineno}:{node.col_offset}", kind
    for child in children:
        # Python 3.11 and 3.12 place the insides of an f-string differently.
        compare(child, lines, placed and kind != "JoinedStr")
    assert next(lines) == ")", place


def check(dump, text, like=None, placed=True):
    expected = ast.parse(like or text)
    answer = dump(text)
    assert answer.startswith("Module"), answer
    compare(expected, iter(answer.split("\n")), placed)


def needs_unicode_tables(text):
    """Kiln has none: for \\N{...} or mathematical alphabets."""
    return b"\\N{" in text or b"\xf0\x9d" in text


def test_standard_library(dump):
    root = Path(sysconfig.get_path("stdlib"))
    files = sorted(p for p in root.rglob("*.py") if "site-packages" not in p.parts)
    if not os.environ.get("KILN_TEST_WHOLE_STDLIB"):
        files = random.Random(1).sample(files, 40)
    for path in files:
        text = path.read_bytes()
        if needs_unicode_tables(text):
            continue
        try:
            check(dump, text)
        except SyntaxError:
            continue
        except AssertionError as error:
            raise AssertionError(f"{path}: {error}") from None


RARE_SYNTAX = r'''
x = 0x_fF + 0o17 + 0b1_0 + 1_000.5e-3 + .5 + 5. + 1e400 + 2j + 00 + 09.5 + 2**-x + (1 << 200)
y = 340282366920938463463374607431768211456, 1if x else 2, not -x is not ~y not in z
s = 'a' "b\x41\101\u00e9\U0001F600\q\
c" r'\'\n' """two
lines""", rb'\0' b'\xff', u''
t = f'{x!r:>{width}.{p}} {{}} { y = } {z=:3} {a["k"]:%H:%M} {(lambda: 1)()} {x != y}' 'z' rf'\d{x}'
a[1:2, ::3, ..., *b], c[:], d[e:=1], g[1,]
f(a, *b, k=1, *c, **d)(x for x in y if z if w for u, in v)
{}, {1}, {*a, 2}, {**a, 1: 2,}, {k: v async for k, v in z}, {q for q in r}, (), [*a], (yield)
µ = ϵ + ℓ + ｘ
first, *rest = second = yield from z
x: int; (y): list[int] = 1, 2; x //= 2; x **= 3; x @= y; x >>= 1;
lambda a, /, b=1, *, c, **d: lambda *e: 0
@one.two(3)
async def f(a, b: int = 1, /, c=2, *d: *T, e, f=3, **g) -> None:
    async with a as b, c: await d ** 2
    with (a as b, c as (d, e),): pass
    with (a, b): pass
    with (a, b) as c, (d): del a, (b, c), d[0],
    async for x, in *a, b: continue
    else: nonlocal p, q
class C(B, metaclass=M): global g
try: raise A from b
except* (A, B) as e: pass
else: assert a, b
finally: return
from ...a.b import (c as d, e,)
from . import *
import a.b as c, d
match = match(x)[0]
match a, *b:
    case [1, {"k": v}] | C(x=1) if v: pass
    case _: pass
while a := b: break
else: pass
if a: pass
elif b: pass
else: pass
'''


def test_rare_syntax(dump):
    check(dump, RARE_SYNTAX.encode())


def test_syntax_of_python_3_12(dump):
    newer = b'def f[T, *U](x): return f"{d["k"]}{f"{\n1 # one\n}"}"'
    older = b"""def f(x): return f'''{d["k"]}{f"{1}"}'''"""
    check(dump, newer, like=older, placed=False)
    assert "TypeAlias" in dump(b"type Pair[T] = tuple[T, T]")


KERNEL = "def k(é):\n    # naïve\n    if é:\n        s = '''ü\nv'''\n\n    return é + \\\n  1\n"


@pytest.mark.parametrize(
    "saved",
    [
        KERNEL.replace("\n", "\r\n").encode(),
        KERNEL.replace("\n", "\r").encode(),
        KERNEL.encode("utf-8-sig"),
        KERNEL.replace("    ", "\t").encode(),
        KERNEL.replace("\n\n", "\n\f\n\f").encode(),
        KERNEL.rstrip().encode(),
        (KERNEL + "   # no final newline").encode(),
        ("# -*- coding: latin-1 -*-\n" + KERNEL).encode("latin-1"),
        ("# -*- coding: latin-1 -*-\n" + KERNEL).encode(),
        ("  " + KERNEL.replace("\n    ", "\n      ")).encode(),
    ],
)
def test_source_as_people_save_it(dump, saved):
    check(dump, saved, like=KERNEL, placed=False)


@pytest.mark.parametrize(
    ("text", "place", "cause"),
    [
        (b"x = (1,\n2", "1:5", "never closed"),
        (b"x = [1)", "1:7", "does not match"),
        (b"x = 1)", "1:6", "closes nothing"),
        (b"x = 'abc\n", "1:5", "never closed"),
        (b"if x:\npass", "2:1", "expected an indented line"),
        (b"x\n  y", "2:3", "unexpected indent"),
        (b"if x:\n    y\n  z", "3:3", "matches no enclosing block"),
        (b"if x:\n\ty\n        z", "3:9", "tabs and spaces"),
        (b"f(a b)", "1:5", "expected ',' or ')', found 'b'"),
        (b"f(a=1, 2)", "1:8", "positional argument follows"),
        (b"f(a=1, a=2)", "1:8", "'a' is repeated"),
        (b"def f(a=1, b): pass", "1:12", "without a default"),
        (b"f() = 1", "1:1", "cannot assign to a call"),
        (b"x = 012", "1:5", "cannot start with 0"),
        (b"x = 1_", "1:5", "not a number"),
        (b"x = f'{a'", "1:9", "never closed"),
        (b"x = f'a}'", "1:8", "must be doubled"),
        (b"x = $", "1:5", "U+0024"),
        ("x = “a”".encode(), "1:5", "U+201C"),
        (b"x = '\xff'", "1:6", "not UTF-8"),
        (b"x\ny\0", "2:2", "zero byte"),
    ],
)
def test_errors_name_place_and_cause(dump, text, place, cause):
    answer = dump(text)
    assert answer.startswith(f"input.py:{place}: error") and cause in answer, answer


@pytest.mark.parametrize(
    ("start", "piece"),
    [
        *[(b"", p) for p in (b"(", b"-", b"not ", b"x+", b"x**", b"x.", b"lambda:", b"lambda a=")],
        *[(b"", p) for p in (b"x if x else ", b"f'{", b" " * 999 + b"\n")],
        (b"if x: y\n", b"elif x: y\n"),
    ],
)
def test_limits_are_named(dump, start, piece):
    answer = dump(start + piece * 5000 + b"x")
    assert answer.startswith("input.py:") and "limit" in answer, answer[:200]


def test_whatever_cpython_takes_after_an_edit_is_taken(dump):
    chance = random.Random(2)
    lines = [line for line in RARE_SYNTAX.split("\n") if line and "f'" not in line]
    for _ in range(3000):
        line = chance.choice(lines).strip()
        at = chance.randrange(len(line))
        text = (
            line[:at] + chance.choice(["", *"()[]{},:=*.'\\ 0e"]) + line[at + chance.randrange(3) :]
        )
        try:
            check(dump, text.encode())
        except SyntaxError:
            continue
        except AssertionError:
            with pytest.raises(SyntaxError):
                compile(text, "edit", "exec")
