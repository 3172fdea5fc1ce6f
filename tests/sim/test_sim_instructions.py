"""Single instructions against exact arithmetic in Python, on edge cases and random bits."""

import math
import operator
import re
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from raw_ptx import Module, SimError, aligned, kernel

COUNT = 256
FORMATS = {"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "f64": (11, 52)}
REGISTERS = {16: "%h", 32: "%r", 64: "%d"}


def run(opcode, widths, *columns):
    """Applies an instruction to columns of bits. `widths` are those of its result and sources."""
    names = [f"{REGISTERS[width]}{i}" for i, width in enumerate(widths)]
    body = "mad.wide.u32 %in, %t, 8, %in; mad.wide.u32 %out, %t, 8, %out;"
    for i, (name, width) in enumerate(zip(names[1:], widths[1:], strict=True)):
        body += f"ld.global.b{width} {name}, [%in + {i * COUNT * 8}];"
    body += opcode.format(*names) if "{" in opcode else f"{opcode} {', '.join(names)}"
    body += f"; st.global.b{widths[0]} [%out], {names[0]};"
    out = aligned(np.zeros(COUNT, np.uint64))
    Module(kernel(body)).run(aligned(np.array(columns, np.uint64)), out, block=COUNT)
    return out.tolist()


def integers(bits, seed):
    rng = np.random.default_rng(seed)
    top = 1 << bits - 1
    edges = [0, 1, 2, 3, bits - 1, bits, bits + 1, top - 1, top, top + 1, 2 * top - 2, 2 * top - 1]
    drawn = [int.from_bytes(rng.bytes(8), "little") % (2 * top) for _ in range(COUNT)]
    return [edges[rng.integers(len(edges))] if i % 2 else x for i, x in enumerate(drawn)]


def signed(x, bits):
    return x - (x >> bits - 1 << bits)


def truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


INTEGER_OPS = {
    "add": lambda n, a, b: a + b,
    "sub": lambda n, a, b: a - b,
    "mul.lo": lambda n, a, b: a * b,
    "mul.hi": lambda n, a, b: a * b >> n,
    "mad.lo": lambda n, a, b, c: a * b + c,
    "mad.hi": lambda n, a, b, c: (a * b >> n) + c,
    "div": lambda n, a, b: truncated(a, b) if b else -1,
    "rem": lambda n, a, b: a - truncated(a, b) * b if b else -1,
    "min": lambda n, a, b: min(a, b),
    "max": lambda n, a, b: max(a, b),
    "sad": lambda n, a, b, c: c + abs(a - b),
}


@pytest.mark.parametrize("name", INTEGER_OPS)
def test_integer_arithmetic(name):
    exact = INTEGER_OPS[name]
    arity = exact.__code__.co_argcount - 1
    for kind, bits in ((kind, bits) for kind in "su" for bits in (16, 32, 64)):
        columns = [integers(bits, seed) for seed in range(arity)]
        values = [[signed(x, bits) if kind == "s" else x for x in column] for column in columns]
        want = [exact(bits, *row) % 2**bits for row in zip(*values, strict=True)]
        assert run(f"{name}.{kind}{bits}", [bits] * (arity + 1), *columns) == want, (kind, bits)


def permuted(a, b, selectors):
    picked = [(b << 32 | a) >> 8 * (selectors >> 4 * i & 7) & 255 for i in range(4)]
    spread = [255 * (x >> 7) if selectors >> 4 * i & 8 else x for i, x in enumerate(picked)]
    return int.from_bytes(bytes(spread), "little")


def byte(x, i):
    return x >> 8 * i & 255


def extracted(a, start, length):
    length = min(length, 32)
    return signed(signed(a, 32) >> start & 2**length - 1, length) if length else 0


BIT_OPS = [
    ("mul.wide.s32", (64, 32, 32), lambda a, b: signed(a, 32) * signed(b, 32)),
    ("mad.wide.u16", (32, 16, 16, 32), lambda a, b, c: a * b + c),
    (
        "add.sat.s32",
        (32,) * 3,
        lambda a, b: np.clip(signed(a, 32) + signed(b, 32), -(2**31), 2**31 - 1).item(),
    ),
    ("shl.b16", (16, 16, 32), lambda a, b: a << min(b, 16)),
    ("shl.b32", (32, 32, 32), lambda a, b: a << min(b, 32)),
    ("shr.s32", (32, 32, 32), lambda a, b: signed(a, 32) >> b),
    ("shr.s64", (64, 64, 32), lambda a, b: signed(a, 64) >> b),
    ("shr.u64", (64, 64, 32), operator.rshift),
    ("shf.l.wrap.b32", (32,) * 4, lambda a, b, c: (b << 32 | a) << c % 32 >> 32),
    ("shf.r.clamp.b32", (32,) * 4, lambda a, b, c: (b << 32 | a) >> min(c, 32)),
    ("popc.b64", (32, 64), int.bit_count),
    ("clz.b32", (32, 32), lambda a: 32 - a.bit_length()),
    ("bfind.u32", (32, 32), lambda a: a.bit_length() - 1),
    ("brev.b32", (32, 32), lambda a: int(f"{a:032b}"[::-1], 2)),
    ("bfe.u32", (32,) * 4, lambda a, b, c: a >> b % 256 & 2 ** (c % 256) - 1),
    ("bfe.s32", (32,) * 4, lambda a, b, c: extracted(a, b % 256, c % 256)),
    ("bfi.b32 {}, {}, {}, 4, 9", (32,) * 3, lambda a, b: b & ~0x1FF0 | a % 512 << 4),
    ("lop3.b32 {}, {}, {}, {}, 0xCA", (32,) * 4, lambda a, b, c: a & b | ~a & c),
    ("prmt.b32", (32,) * 4, permuted),
    (
        "dp4a.u32.s32",
        (32,) * 4,
        lambda a, b, c: c + sum(byte(a, i) * signed(byte(b, i), 8) for i in range(4)),
    ),
    ("max.u16x2", (32,) * 3, lambda a, b: max(a >> 16, b >> 16) << 16 | max(a & 65535, b & 65535)),
    ("add.cc.u32 %r9, {1}, {2}; addc.u32 {0}, 0, 0", (32,) * 3, lambda a, b: a + b >> 32),
    ("sub.cc.u64 %d9, {1}, {2}; subc.u64 {0}, 0, 0", (64,) * 3, lambda a, b: a - b >> 64),
    ("set.le.u32.s64", (32, 64, 64), lambda a, b: -(signed(a, 64) <= signed(b, 64))),
    ("setp.hi.u32 %p0, {1}, {2}; selp.b16 {0}, 1, 0, %p0", (16, 32, 32), operator.gt),
    ("cvt.s64.s8", (64, 16), lambda a: signed(a % 256, 8)),
    ("cvt.sat.u8.s32", (32, 32), lambda a: min(max(signed(a, 32), 0), 255)),
]


@pytest.mark.parametrize(("opcode", "widths", "exact"), BIT_OPS, ids=[op[0] for op in BIT_OPS])
def test_bits(opcode, widths, exact):
    columns = [integers(bits, seed) for seed, bits in enumerate(widths[1:])]
    want = [exact(*row) % 2 ** widths[0] for row in zip(*columns, strict=True)]
    assert run(opcode, widths, *columns) == want


def value_of(code, name):
    exponent_bits, fraction_bits = FORMATS[name]
    sign, magnitude = divmod(code, 2 ** (exponent_bits + fraction_bits))
    exponent, fraction = divmod(magnitude, 2**fraction_bits)
    scale = max(exponent, 1) - 2 ** (exponent_bits - 1) + 1 - fraction_bits
    return (-1) ** sign * (fraction + (exponent > 0) * 2**fraction_bits) * Fraction(2) ** scale


def rounded(x, name, mode):
    """The code of a value that is not zero."""
    exponent_bits, fraction_bits = FORMATS[name]
    bias, infinity = 2 ** (exponent_bits - 1) - 1, 2**exponent_bits - 1 << fraction_bits
    exponent = abs(x).numerator.bit_length() - abs(x).denominator.bit_length()
    exponent = max(exponent - (abs(x) < Fraction(2) ** exponent), 1 - bias)
    way = round if mode == "rn" else math.ceil if mode == ("rm" if x < 0 else "rp") else math.floor
    units = way(abs(x) / Fraction(2) ** (exponent - fraction_bits))
    code = min((exponent + bias - 1 << fraction_bits) + units, infinity - (way is math.floor))
    return code | (x < 0) << exponent_bits + fraction_bits


def finite_floats(name, seed):
    """Mostly of like size, so that sums round; the rest reach overflow and subnormals."""
    exponent_bits, fraction_bits = FORMATS[name]
    rng, top = np.random.default_rng(seed), 2**exponent_bits - 1
    exponents = np.where(
        rng.random(COUNT) < 0.7,
        top // 2 + rng.integers(-4, 5, COUNT),
        rng.integers(top, size=COUNT),
    )
    fields = zip(
        rng.integers(2, size=COUNT).tolist(),
        exponents.tolist(),
        integers(fraction_bits, seed),
        strict=True,
    )
    return [(s << exponent_bits | e) << fraction_bits | (f or e == 0) for s, e, f in fields]


def width_of(name):
    return sum(FORMATS[name]) + 1


FLOAT_OPS = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "fma": lambda a, b, c: a * b + c,
}


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("op", FLOAT_OPS)
def test_floats_round_once_in_every_mode(op, name):
    columns = [finite_floats(name, seed) for seed in range(3 if op == "fma" else 2)]
    exact = [FLOAT_OPS[op](*(value_of(x, name) for x in row)) for row in zip(*columns, strict=True)]
    for mode in ("rn", "rz", "rm", "rp") if width_of(name) > 16 else ("rn",):
        got = run(f"{op}.{mode}.{name}", [width_of(name)] * (len(columns) + 1), *columns)
        assert [g for g, x in zip(got, exact, strict=True) if x] == [
            rounded(x, name, mode) for x in exact if x
        ]


@pytest.mark.parametrize("mode", ["rn", "rz", "rm", "rp"])
def test_conversions_round_once(mode):
    for to, source in ("f16", "f32"), ("bf16", "f32"), ("f16", "f64"), ("f32", "f64"):
        codes = finite_floats(source, 1)
        got = run(f"cvt.{mode}.{to}.{source}", [width_of(to), width_of(source)], codes)
        assert got == [rounded(value_of(x, source), to, mode) for x in codes]
    for to, bits in ((to, bits) for to in FORMATS for bits in (32, 64)):
        codes = [x or 1 for x in integers(bits, 2)]
        got = run(f"cvt.{mode}.{to}.s{bits}", [width_of(to), bits], codes)
        assert got == [rounded(Fraction(signed(x, bits)), to, mode) for x in codes]
    whole = {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}[mode]
    codes = finite_floats("f32", 3)
    want = [min(max(whole(value_of(x, "f32")), -(2**31)), 2**31 - 1) % 2**32 for x in codes]
    assert run(f"cvt.{mode}i.s32.f32", [32, 32], codes) == want


@pytest.mark.parametrize(
    ("name", "dtype"), [("e4m3", ml_dtypes.float8_e4m3fn), ("e5m2", ml_dtypes.float8_e5m2)]
)
def test_fp8_pairs(name, dtype):
    codes = np.arange(COUNT, dtype=np.uint8)
    wide = np.array(run(f"cvt.rn.f16x2.{name}x2", [32, 16], codes), np.uint16).view(np.float16)
    np.testing.assert_array_equal(wide, codes.view(dtype).astype(np.float16))
    x = (np.random.default_rng(0).standard_normal((2, COUNT)) * np.logspace(-6, 6, COUNT)).astype(
        np.float32
    )
    limit = float(ml_dtypes.finfo(dtype).max)
    high, low = x.clip(-limit, limit).astype(dtype).view(np.uint8).astype(int)
    assert run(f"cvt.rn.satfinite.{name}x2.f32", [16, 32, 32], *x.view(np.uint32)) == list(
        high << 8 | low
    )


NAN, ONE, MINUS_ZERO, TINY = 0x7FFFFFFF, 0x3F800000, 0x80000000, 1


@pytest.mark.parametrize(
    ("opcode", "sources", "want"),
    [
        ("min.f32", (NAN, ONE), ONE),
        ("min.NaN.f32", (0x7FC00000, ONE), NAN),
        ("min.f32", (0, MINUS_ZERO), MINUS_ZERO),
        ("max.f32", (MINUS_ZERO, 0), 0),
        ("max.f16x2", (0x80007E00, 0x00003C00), 0x00003C00),
        ("add.f32", (0x7F800000, 0xFF800000), NAN),
        ("add.rm.f32", (ONE, ONE | MINUS_ZERO), MINUS_ZERO),
        ("add.ftz.f32", (TINY, TINY), 0),
        ("add.sat.f32", (ONE, ONE), ONE),
        ("mul.rn.bf16x2", (0x40004040, 0x4040BF80), 0x40C0C040),
        ("copysign.f32", (MINUS_ZERO, ONE), ONE | MINUS_ZERO),
        ("div.approx.f32", (0x7F000000, 0x7F000000), 0),
        ("ex2.approx.ftz.f32", (0xC3000000,), 0),
        ("ex2.approx.f32", (0xC3000000,), 0x00200000),
        ("cvt.rzi.s32.f32", (NAN,), 0),
        ("cvt.rna.tf32.f32", (0x3F801000,), 0x3F802000),
        ("cvt.rn.relu.f16x2.f32", (ONE, ONE | MINUS_ZERO), 0x3C000000),
        ("set.ltu.u32.f32", (NAN, ONE), 0xFFFFFFFF),
        ("set.ne.u32.f32", (NAN, ONE), 0),
    ],
)
def test_special_values(opcode, sources, want):
    assert set(run(opcode, [32] * (len(sources) + 1), *([x] * COUNT for x in sources))) == {want}


def test_what_the_simulator_lacks_faults_only_when_reached():
    text = kernel("setp.ne.u64 %p0, %in, 0;\n@%p0 add.s32.novel %r0, %t, %t;")
    Module(text).run(0, 0)
    with pytest.raises(SimError, match="add.s32.novel") as caught:
        Module(text).run(1, 0)
    assert caught.value.kind == "unsupported"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("add.s32 %r0, %r64, 1;", "'%r64' is not declared"),
        ("add.s32 %r0, %d0, 1;", "'%d0' has 64 bits, where 32 are needed"),
        ("add.s32 %r0, %r1;", "too few operands"),
        ("bra nowhere;", "'nowhere' is no label"),
        ("add.s32 %r0 %r1;", "expected ';'"),
    ],
)
def test_malformed_text_is_refused(body, cause):
    with pytest.raises(SimError, match=f"line 5 of the PTX: .*{re.escape(cause)}"):
        Module(kernel(body))


def test_text_that_is_cut_short_is_refused():
    text = kernel("{ l: @!%p0 bra l; } ld.shared.v2.f32 {%r0, %r1}, [smem+-8]; /* a */", shared=8)
    for length in range(text.index(".visible") + 1, len(text) - 1):
        with pytest.raises(SimError):
            Module(text[:length])
