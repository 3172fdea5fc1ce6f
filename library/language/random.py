"""Counter-based random numbers: Philox 4x32 and 4x64 (Salmon et al., 2011).

A seed and an offset give the same bits as in Triton.
"""

import kiln
import kiln.language as tl

N_ROUNDS_DEFAULT = tl.constexpr(10)


@kiln.jit
def _wide_product(factor, word):
    factor = tl.full((), factor, word.dtype)
    return tl.umulhi(word, factor), tl.mul(word, factor, sanitize_overflow=False)


@kiln.jit
def philox_impl(c0, c1, c2, c3, k0, k1, n_rounds: tl.constexpr = 10):
    """Encrypts the counter `c` under the key `k`. All words are uint32, or all uint64."""
    tl.static_assert(c0.dtype == tl.uint32 or c0.dtype == tl.uint64, "Philox needs unsigned words")
    narrow: tl.constexpr = c0.dtype == tl.uint32
    for _ in tl.static_range(n_rounds):
        high0, low0 = _wide_product(0xD2511F53 if narrow else 0xD2E7470EE14C6C93, c0)
        high2, low2 = _wide_product(0xCD9E8D57 if narrow else 0xCA5A826395121157, c2)
        c0, c1, c2, c3 = high2 ^ c1 ^ k0, low2, high0 ^ c3 ^ k1, low0
        k0 = tl.add(k0, 0x9E3779B9 if narrow else 0x9E3779B97F4A7C15, sanitize_overflow=False)
        k1 = tl.add(k1, 0xBB67AE85 if narrow else 0xBB67AE8584CAA73B, sanitize_overflow=False)
    return c0, c1, c2, c3


@kiln.jit
def philox(seed, c0, c1, c2, c3, n_rounds: tl.constexpr = 10):
    """Four random words as wide as the counter's, which has 32 or 64 bits to a word."""
    tl.static_assert(tl.to_tensor(seed).dtype.is_int(), "the seed must be an integer")
    width: tl.constexpr = tl.to_tensor(c0).dtype.primitive_bitwidth
    tl.static_assert(width == 32 or width == 64, "the counter needs words of 32 or 64 bits")
    word: tl.constexpr = tl.get_int_dtype(width, False)
    key = tl.cast(seed, tl.uint64)
    return philox_impl(
        tl.cast(c0, word, bitcast=True),
        tl.cast(c1, word, bitcast=True),
        tl.cast(c2, word, bitcast=True),
        tl.cast(c3, word, bitcast=True),
        key.to(word),
        tl.cast(key >> 32 if width == 32 else 0, word),
        n_rounds,
    )


@kiln.jit
def randint4x(seed, offset, n_rounds: tl.constexpr = 10):
    offset = tl.to_tensor(offset)
    low = offset.to(tl.uint32)
    zero = low & 0
    high = (offset >> 32).to(tl.uint32) if offset.dtype.primitive_bitwidth == 64 else zero
    return philox(seed, low, high, zero, zero, n_rounds)


@kiln.jit
def randint(seed, offset, n_rounds: tl.constexpr = 10):
    return randint4x(seed, offset, n_rounds)[0]


@kiln.jit
def uint_to_uniform_float(x):
    """Random words as floats in [0, 1).

    Rounding may carry the largest word up to a power of two, so each scale is a float just
    below that power's reciprocal.
    """
    width: tl.constexpr = x.dtype.primitive_bitwidth
    tl.static_assert(x.dtype.is_int() and width >= 32, "needs integers of 32 or 64 bits")
    signed = x.to(tl.get_int_dtype(width, True), bitcast=True)
    magnitude = signed ^ (signed >> (width - 1))
    scale: tl.constexpr = 2.0**-31 - 2.0**-55 if width == 32 else 2.0**-63 - 2.0**-86
    return magnitude.to(tl.float32) * scale


@kiln.jit
def rand(seed, offset, n_rounds: tl.constexpr = 10):
    return uint_to_uniform_float(randint(seed, offset, n_rounds))


@kiln.jit
def rand4x(seed, offsets, n_rounds: tl.constexpr = 10):
    a, b, c, d = randint4x(seed, offsets, n_rounds)
    return (
        uint_to_uniform_float(a),
        uint_to_uniform_float(b),
        uint_to_uniform_float(c),
        uint_to_uniform_float(d),
    )


@kiln.jit
def pair_uniform_to_normal(u1, u2):
    """The Box-Muller transform. The floor under `u1` keeps its logarithm finite."""
    radius = tl.sqrt(-2.0 * tl.log(tl.maximum(u1, 1e-7)))
    angle = 6.283185307179586 * u2
    return radius * tl.cos(angle), radius * tl.sin(angle)


@kiln.jit
def randn(seed, offset, n_rounds: tl.constexpr = 10):
    uniform = rand4x(seed, offset, n_rounds)
    return pair_uniform_to_normal(uniform[0], uniform[1])[0]


@kiln.jit
def randn4x(seed, offset, n_rounds: tl.constexpr = 10):
    a, b, c, d = rand4x(seed, offset, n_rounds)
    return pair_uniform_to_normal(a, b) + pair_uniform_to_normal(c, d)
