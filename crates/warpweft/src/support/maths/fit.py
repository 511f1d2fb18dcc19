#!/usr/bin/env python3
"""Computes `constants.rs`. It needs mpmath: run `python3 fit.py > constants.rs && cargo fmt`.

Each polynomial minimises the largest relative error of the function that uses it, by the Remez
exchange. Its leading coefficients are rounded one at a time, and the others fitted again to make
up for that.
"""

import struct

from mpmath import (
    asin,
    atan,
    atanh,
    cos,
    exp,
    expm1,
    log,
    log1p,
    lu_solve,
    matrix,
    mp,
    mpf,
    pi,
    sin,
    sqrt,
    tan,
    tanh,
    workprec,
)

mp.prec = 256
LN_2 = log(2)


def rounded(x, digits):
    with workprec(digits):
        return +x


def parts(x, *widths):
    """Splits x into numbers of these many bits, which add up to nearly x."""
    result = []
    for digits in widths:
        result.append(rounded(x - sum(result), digits))
    return result


def positive_parts(x, digits, count):
    """Splits x into positive numbers, by rounding all but the last down."""
    result = []
    for _ in range(count - 1):
        result.append(mp.fsub(x, sum(result), prec=digits, rounding="d"))
    return result + [rounded(x - sum(result), digits)]


def factors(x, digits):
    """Two numbers near 1 and x whose exact product is much nearer to x than any one number."""
    firsts = (1 + mpf(step) / 2 ** (digits - 1) for step in range(1 << 12))
    pairs = ([first, rounded(x / first, digits)] for first in firsts)
    return min(pairs, key=lambda pair: abs(pair[0] * pair[1] - x))


def drop_least(peaks, count):
    """Shortens a list of peaks towards `count`, and keeps their signs alternating."""
    size = lambda index: abs(peaks[index][0])
    last = len(peaks) - 1
    least = min([0, last] if last == count else range(len(peaks)), key=size)
    if 0 < least < last:
        least = min(least - 1, least, key=lambda index: size(index) + size(index + 1))
        peaks.pop(least)
    peaks.pop(least)


def remez(points, powers):
    """The best coefficients for these powers, and their error. A point is (x, value, weight)."""
    count = len(powers) + 1
    reference = [points[(2 * i + 1) * len(points) // (2 * count)] for i in range(count)]
    for _ in range(40):
        rows = [
            [x**power for power in powers] + [(-1) ** i / (weight * mp.sign(x) ** powers[0])]
            for i, (x, _, weight) in enumerate(reference)
        ]
        *coefficients, level = lu_solve(matrix(rows), matrix([point[1] for point in reference]))
        peaks = []
        for point in points:
            x, value, weight = point
            error = mp.polyval(coefficients[::-1], x) * x ** powers[0] - value
            error *= weight * mp.sign(x) ** powers[0]
            if not peaks or error * peaks[-1][0] < 0:
                peaks.append((error, point))
            elif abs(error) > abs(peaks[-1][0]):
                peaks[-1] = (error, point)
        worst = max(abs(error) for error, _ in peaks)
        if worst < 1.01 * abs(level):
            break
        while len(peaks) > count:
            drop_least(peaks, count)
        reference = [point for _, point in peaks]
    return coefficients, worst


def fit(target, weight, low, high, count, digits):
    """Coefficients of `digits` bits for `target`, and their largest weighted error."""
    steps = 24 * count
    nodes = [low + (high - low) * (1 - cos(pi * (i + 0.5) / steps)) / 2 for i in range(steps)]
    exact = [(x, target(x), abs(weight(x))) for x in nodes]
    points, result = exact, []
    for power in range(min(count, 4)):
        first, *rest = remez(points, range(power, count))[0]
        result.append(rounded(first, digits))
        points = [(x, value - result[-1] * x**power, scale) for x, value, scale in points]
    result += [rounded(coefficient, digits) for coefficient in rest]
    return result, max(abs(mp.polyval(result[::-1], x) - y) * scale for x, y, scale in exact)


def ulp(x):
    """The spacing of floats at x, as a multiple of that from 1/2 to 1."""
    return mpf(2) ** mp.frexp(x)[1]


def odd(function, limit):
    """Fits P in function(x) = x + x^3 P(x^2), for x up to `limit`."""
    return (
        lambda z: (function(sqrt(z)) / sqrt(z) - 1) / z,
        lambda z: z * sqrt(z) / function(sqrt(z)),
        0,
        mpf(limit) ** 2,
    )


def even(function, limit):
    """Fits P in function(x) = 1 + x^2 P(x^2), for x up to `limit`."""
    target = lambda z: (function(sqrt(z)) - 1) / z
    return target, lambda z: z / function(sqrt(z)), 0, mpf(limit) ** 2


def double_atanh(u):
    return 2 * atanh(u / 2)


HALF_LN_2, QUARTER_PI = LN_2 / 2 * 1.0001, pi / 4 * 1.01
# The range of a mantissa less one, and of u = 2 (m - 1) / (m + 1).
LOW, HIGH = sqrt(0.5) - 1.000001, sqrt(2) - 0.999999
U = 2 * HIGH / (2 + HIGH)

# Each polynomial's name, its meaning, its number of terms in f32 and f64, and what to fit.
POLYNOMIALS = [
    (
        "EXP",
        "`2 exp(r) = 2 + r P(r)`, for `|r| <= ln(2) / 2`",
        5,
        11,
        (lambda r: 2 * expm1(r) / r, lambda r: r / ulp(2 * exp(r)), -HALF_LN_2, HALF_LN_2),
    ),
    (
        "EXP2",
        "`2 exp2(r) = 2 + r P(r)`, for `|r| <= 1 / 2`",
        6,
        11,
        (lambda r: 2 * expm1(r * LN_2) / r, lambda r: r / 2 ** (r + 1), -0.5, 0.5),
    ),
    (
        "EXP_M1",
        "`exp(r) = 1 + r + r² P(r)`, for `|r| <= 0.41`",
        6,
        11,
        (lambda r: (expm1(r) - r) / r**2, lambda r: r**2 / expm1(r), -0.41, 0.41),
    ),
    (
        "LN_1P",
        "`ln(1 + f) = f + f² P(f)`, for `1 + f` from `√½` to `√2`",
        9,
        0,
        (lambda f: (log1p(f) - f) / f**2, lambda f: f**2 / log1p(f), LOW, HIGH),
    ),
    ("LN_ODD", "`2 atanh(u / 2) = u + u³ P(u²)`, for `|u| <= 0.3432`", 0, 7, odd(double_atanh, U)),
    (
        "LN_TAIL",
        "`2 atanh(u / 2) = u + u³ / 12 + u⁵ P(u²)`, for `|u| <= 0.3432`",
        3,
        7,
        (lambda z: (double_atanh(sqrt(z)) / sqrt(z) - 1 - z / 12) / z**2, lambda z: z**2, 0, U**2),
    ),
    (
        "RECIPROCAL",
        "`1 / (1 + f / 2) = P(f)`, for `1 + f` from `√½` to `√2`",
        4,
        0,
        (lambda f: 1 / (1 + f / 2), lambda f: 1 + f / 2, LOW, HIGH),
    ),
    ("SIN", "`sin(r) = r + r³ P(r²)`, for `|r| <= π / 4`", 3, 6, odd(sin, QUARTER_PI)),
    ("COS", "`cos(r) = 1 + r² P(r²)`, for `|r| <= π / 4`", 4, 7, even(cos, QUARTER_PI)),
    ("TAN", "`tan(r) = r + r³ P(r²)`, for `|r| <= π / 4`", 7, 15, odd(tan, QUARTER_PI)),
    ("ASIN", "`asin(x) = x + x³ P(x²)`, for `|x| <= 1 / 2`", 5, 13, odd(asin, 0.5)),
    ("ATAN", "`atan(x) = x + x³ P(x²)`, for `|x| <= 1`", 9, 20, odd(atan, 1)),
    ("SINH", "`sinh(x) = x + x³ P(x²)`, for `|x| <= 1`", 4, 7, odd(mp.sinh, 1)),
    (
        "COTH",
        "`r coth(r) = 1 + r² P(r²)`, for `|r| <= 0.262`",
        2,
        6,
        even(lambda r: r / tanh(r), 0.262),
    ),
]

# Each constant's name, its meaning, and its parts for a type of so many bits.
SPLITS = [
    ("LN_2", "`ln(2)`, as a sum", lambda bits: parts(LN_2, bits, bits)),
    (
        "SHORT_LN_2",
        "`ln(2)`, as a sum whose first part times any exponent is exact",
        lambda bits: parts(LN_2, bits - (8 if bits == 24 else 11), bits),
    ),
    ("LOG2_E", "`log2(e)`, as a sum", lambda bits: parts(1 / LN_2, bits, bits)),
    ("LOG10_E", "`log10(e)`, as a sum", lambda bits: parts(1 / log(10), bits, bits)),
    ("LOG10_2", "`log10(2)`, as a sum", lambda bits: parts(LN_2 / log(10), bits, bits)),
    ("TWELFTH", "`1 / 12`, as a sum", lambda bits: parts(mpf(1) / 12, bits, bits)),
    (
        "HALF_PI",
        "`π / 2`, as a sum of positive parts",
        lambda bits: positive_parts(pi / 2, bits, 3),
    ),
    ("HALF_PI_FACTORS", "`π / 2`, as a product", lambda bits: factors(pi / 2, bits)),
]


def literal(x, digits):
    """The shortest decimal that reads back as x."""
    narrow = lambda value: struct.unpack("f", struct.pack("f", value))[0] if digits == 24 else value
    texts = (f"{float(x):.{places}e}" for places in range(17))
    return repr(float(next(text for text in texts if narrow(float(text)) == float(x))))


def array(values, digits):
    return "[" + ", ".join(literal(value, digits) for value in values) + "]"


def main():
    print("//! The bodies' coefficients, lowest power first. `fit.py` writes this file.\n")
    print("#![allow(clippy::approx_constant, clippy::excessive_precision)]\n")
    print("/// The constants that both widths have.\npub trait Constants: Sized + 'static {")
    for name, meaning, split in SPLITS:
        print(f"/// {meaning}.\nconst {name}: [Self; {len(split(24))}];")
    for name, meaning, *counts, _ in POLYNOMIALS:
        if all(counts):
            print(f"/// {meaning}.\nconst {name}: &[Self];")
    print("}")
    for width, (ty, digits) in enumerate([("f32", 24), ("f64", 53)]):
        own = ""
        print(f"\nimpl Constants for {ty} {{")
        for name, _, split in SPLITS:
            values = split(digits)
            print(f"const {name}: [{ty}; {len(values)}] = {array(values, digits)};")
        for name, meaning, *counts, problem in POLYNOMIALS:
            if counts[width]:
                values, error = fit(*problem, counts[width], digits)
                note = f"The error is at most 2^{float(log(error, 2)):.1f}."
                item = f"const {name}: &[{ty}] = &{array(values, digits)};"
                if all(counts):
                    print(f"// {note}\n{item}")
                else:
                    own += f"\n/// {meaning}. {note}\npub {item}\n"
        print("}\n" + own, end="")
    print("\n/// The bits of `2 / π`, highest first, after 128 zeros.")
    bits = lambda: int(mp.floor(2 / mp.pi * mpf(2) ** (64 * 19)))
    with workprec(2000):
        words = [f"{bits() >> 64 * i & (1 << 64) - 1:#018x}" for i in reversed(range(21))]
    print(f"pub static TWO_OVER_PI: [u64; {len(words)}] = [{', '.join(words)}];")
    print("\n/// `π / 4`, as a multiple of 2^-64.")
    print(f"pub const QUARTER_PI: u64 = {int(mp.nint(pi * 2**62)):#x};")


main()
