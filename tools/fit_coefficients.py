"""Derives the constants and polynomials of Kiln's math, and writes them to the library.

    python tools/fit_coefficients.py

Each polynomial is a weighted least-squares fit at Chebyshev nodes, of the lowest degree that keeps
its share of the final error to a fraction of an ulp. Its low coefficients are rounded one by one,
and the others fitted again to make up for it.
"""

import textwrap
from bisect import bisect_left
from pathlib import Path

import mpmath as mp

OUTPUT = Path(__file__).parent.parent / "library/language/extra/numerics/coefficients.py"
HEAD = '''"""From tools/fit_coefficients.py. A table has an entry for fp32, then for fp64."""

import kiln.language as tl

# fmt: off'''
PRECISIONS = (24, 53)
NODES = 96
MAX_TERMS = 48
mp.mp.prec = 400


def rounded(value, bits):
    with mp.workprec(bits):
        return +value


def parts(value, bits, count=2):
    """Floats whose sum is nearest to the value."""
    found = []
    for _ in range(count):
        found.append(rounded(value - sum(found), bits))
    return tuple(map(float, found))


def constant(value, count=2):
    return tuple(parts(+value, bits, count) for bits in PRECISIONS)


class Samples:
    """A function at Chebyshev nodes, with the weights that make its error a relative one."""

    def __init__(self, function, low, high, weight):
        angles = [mp.pi * (i + mp.mpf(0.5)) / NODES for i in range(NODES)]
        self.points = [(low + high + (high - low) * mp.cos(angle)) / 2 for angle in angles]
        self.values = [function(x) for x in self.points]
        self.weights = [abs(weight(x, y)) for x, y in zip(self.points, self.values)]
        terms = [w * w for w in self.weights]
        self.moments, self.projections = [], []
        for _ in range(2 * MAX_TERMS):
            self.moments.append(mp.fsum(terms))
            self.projections.append(mp.fdot(terms, self.values))
            terms = [t * x for t, x in zip(terms, self.points)]

    def solve(self, count, fixed=()):
        """The best `count` coefficients, lowest first, that start with those fixed."""
        free = range(len(fixed), count)
        gram = mp.matrix([[self.moments[i + j] for j in free] for i in free])
        wanted = [self.projections[i] - mp.fdot(fixed, self.moments[i:]) for i in free]
        size = [mp.sqrt(self.moments[2 * i]) for i in free]
        balanced = mp.diag([1 / s for s in size])
        solution = mp.lu_solve(balanced * gram * balanced, [w / s for w, s in zip(wanted, size)])
        return [*fixed, *(c / s for c, s in zip(solution, size))]

    def error(self, coefficients):
        pairs = zip(self.points, self.values, self.weights)
        return max(abs(mp.polyval(coefficients[::-1], x) - y) * w for x, y, w in pairs)


def relative(_, y):
    return 1 / y


def fit_one(bits, function, low, high, weight=relative, spare_bits=2):
    samples = Samples(function, mp.mpf(low), mp.mpf(high), weight)
    goal = mp.ldexp(1, -bits - spare_bits)
    counts = range(2, MAX_TERMS)
    count = counts[bisect_left(counts, True, key=lambda n: samples.error(samples.solve(n)) < goal)]
    fixed = []
    while len(fixed) < min(count - 1, 4):
        fixed.append(rounded(samples.solve(count, fixed)[len(fixed)], bits))
    return tuple(float(rounded(c, bits)) for c in reversed(samples.solve(count, fixed)))


def fit(*problem, **options):
    return tuple(fit_one(bits, *problem, **options) for bits in PRECISIONS)


def fit_fp64(*problem, **options):
    return (), fit_one(53, *problem, **options)


def odd_series(function, limit):
    """P in function(x) = x + x^3 P(x^2), for |x| up to the limit."""
    return (
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        0,
        limit**2,
        lambda z, y: z / (1 + z * y),
    )


def two_over_pi_words(largest_exponent, width):
    """A word of zeros, then the bits of 2/π as far as the largest float needs them."""
    count = (largest_exponent + 10) // width + 4
    with mp.workprec(width * count + 64):
        bits = int(mp.ldexp(2 / mp.pi, width * (count - 1)))
    return tuple((bits >> width * i) % 2**width for i in reversed(range(count)))


def elementary():
    yield "LN2", constant(mp.ln2)
    yield "LN10", constant(mp.ln10)
    yield "LOG2_E", constant(1 / mp.ln2)
    yield "LOG2_10", constant(mp.ln10 / mp.ln2)
    yield "LOG10_E", constant(1 / mp.ln10)
    yield "THIRD", constant(mp.mpf(1) / 3)
    yield "ROOT_TWO", constant(mp.sqrt(2))
    yield "PI", constant(mp.pi)
    yield "HALF_PI", constant(mp.pi / 2, 3)
    yield "TWO_OVER_PI", constant(2 / mp.pi)
    yield "INVERSE_ROOT_PI", constant(1 / mp.sqrt(mp.pi))
    yield "LOG_ROOT_TWO_PI", constant(mp.log(2 * mp.pi) / 2)
    yield "TWO_OVER_PI_WORDS", (two_over_pi_words(127, 32), two_over_pi_words(1023, 64))
    yield "EXP", fit(lambda r: (mp.expm1(r) - r) / r**2, -0.3467, 0.3467, lambda r, _: r, 3)
    yield "TANH", (fit_one(24, *odd_series(mp.tanh, 0.75)), ())
    yield "LOG", fit(lambda f: (mp.log1p(f) - f) / f**2, -0.293, 0.4141, lambda f, _: f, 3)

    def atanh_rest(z):
        return (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1 - z / 3) / z**2

    yield "ATANH", fit(atanh_rest, 0, 0.1717**2, lambda z, _: z * z, 12)
    yield "SIN", fit(*odd_series(mp.sin, 0.79))
    yield "COS", fit(lambda z: (mp.cos(mp.sqrt(z)) - 1) / z, 0, 0.79**2, lambda z, _: z)
    yield "ATAN", fit(*odd_series(mp.atan, 1))
    yield "ASIN", fit(*odd_series(mp.asin, 0.5))


def inverse_erfc(tail):
    start = mp.sqrt(-mp.log(tail))
    return mp.findroot(lambda x: mp.log(mp.erfc(x) / tail), (start - 0.3, start - 0.2))


def error_functions():
    def of_one_more(_, y):
        return 1 / (1 + y)

    def erfcx_rest(t):
        a = 3 * (1 + t) / (1 - t)
        return (1 + 2 * a) * mp.exp(a * a) * mp.erfc(a) - 1

    def erfinv_near(shifted):
        y = mp.sqrt(-mp.expm1(-shifted - 2))
        return mp.erfinv(y) / y - 1

    def erfinv_far(t):
        distance = 8 * mp.exp(t)
        return inverse_erfc(mp.exp(-(distance**2))) / distance - 1

    def log2_erfc(t):
        return mp.log(mp.erfc(t + 1), 2)

    yield "ERF_NEAR", fit(lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1, 0, 1, of_one_more, 1)
    ends = zip(PRECISIONS, (3, 5))
    yield "ERF_FAR", tuple(fit_one(b, log2_erfc, 0, end, lambda _, y: 2**y, 1) for b, end in ends)
    yield "ERFCX", fit(erfcx_rest, -1, 1, of_one_more)
    yield "ERFINV_NEAR", fit(erfinv_near, -2, 2, of_one_more)
    ends = zip(PRECISIONS, (mp.log(10.2 / 8), mp.log(27.3 / 8)))
    yield "ERFINV_FAR", tuple(fit_one(b, erfinv_far, -1.31, e, of_one_more) for b, e in ends)


def gamma_functions():
    def stirling(u):
        z = 1 / mp.sqrt(u)
        return z * (mp.loggamma(z) - (z - 0.5) * mp.log(z) + z - mp.log(2 * mp.pi) / 2)

    yield "STIRLING", fit_fp64(stirling, 0, 1 / 64)
    yield "LGAMMA_AT_1", fit_fp64(lambda t: mp.loggamma(1 + t) / t, -0.25, 0.25)
    yield "LGAMMA_AT_2", fit_fp64(lambda t: mp.loggamma(2 + t) / t, -0.25, 0.25)


def zeros_below(find, order, limit):
    return [zero for zero in (find(order, k) for k in (1, 2, 3)) if zero < limit]


def bessel_j(order):
    """P in J = x^order P(64 - x^2) times the product of x^2 - zero^2, and those squares."""
    squares = [zero**2 for zero in zeros_below(mp.besseljzero, order, 9)]

    def rest(t):
        x = mp.sqrt(64 - t)
        return mp.besselj(order, x) / x**order / mp.fprod(x * x - s for s in squares)

    return fit_fp64(rest, 0, 64), tuple(parts(s, 53) for s in squares)


def bessel_y(order):
    """Y's regular part below 1/2; above, x^order Y less its zeros, in log x and log(x / 4)."""
    zeros = zeros_below(mp.besselyzero, order, 9)

    def regular(z):
        x = mp.sqrt(z)
        singular = 2 / mp.pi * (mp.log(x) * mp.besselj(order, x) - order / x)
        return (mp.bessely(order, x) - singular) / x**order

    def rest(x):
        return mp.bessely(order, x) * x**order / mp.fprod(x - zero for zero in zeros)

    pieces = [fit_fp64(lambda t, c=c: rest(c * mp.exp(t)), -mp.ln2, mp.ln2) for c in (1, 4)]
    return fit_fp64(regular, 0, 0.25), *pieces, tuple(parts(zero, 53) for zero in zeros)


def bessel_wave(order):
    """Hankel's P, and x Q, in 1 / x^2."""

    def envelope(u):
        x = 1 / mp.sqrt(u)
        phase = x - (2 * order + 1) * mp.pi / 4
        return mp.hankel1(order, x) * mp.sqrt(mp.pi * x / 2) * mp.expj(-phase)

    return (
        fit_fp64(lambda u: envelope(u).real, 0, 1 / 64),
        fit_fp64(lambda u: envelope(u).imag / mp.sqrt(u), 0, 1 / 64, lambda u, _: mp.sqrt(u)),
    )


def bessel_i(order):
    """I / x^order in x^2, and from 8 on I sqrt(x) e^-x in 1 / x."""
    return (
        fit_fp64(lambda z: mp.besseli(order, mp.sqrt(z)) / mp.sqrt(z) ** order, 0, 64),
        fit_fp64(lambda u: mp.besseli(order, 1 / u) * mp.exp(-1 / u) / mp.sqrt(u), 1 / 800, 1 / 8),
    )


def bessel_functions():
    for family in (bessel_j, bessel_y, bessel_wave, bessel_i):
        yield family.__name__.upper(), (family(0), family(1))


def main():
    lines = [HEAD]
    for group in (elementary, error_functions, gamma_functions, bessel_functions):
        for name, table in group():
            print(name)
            lines += textwrap.wrap(
                f"{name} = tl.constexpr({table!r})",
                100,
                subsequent_indent="    ",
                break_on_hyphens=False,
            )
    OUTPUT.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
