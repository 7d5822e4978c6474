"""Fits the polynomials of the CPU's math functions: python fit.py > coefficients.hpp"""

import math
import struct
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal, getcontext
from itertools import groupby

getcontext().prec = 400
Function = Callable[[Decimal], Decimal]


def series(first: Decimal, ratio: Callable[[int], Decimal]) -> Decimal:
    """The sum of terms of which number k is ratio(k) times the one before."""
    total, term, k = first, first, 0
    while abs(term) > abs(total).scaleb(-getcontext().prec):
        k += 1
        term *= ratio(k)
        total += term
    return total


PI = series(Decimal(2), lambda k: Decimal(k) / (2 * k + 1))
TWO_OVER_PI = [int(2 ** (24 * j + 1) / PI) % 2**24 for j in range(1, 50)]
getcontext().prec = 80
LN2 = Decimal(2).ln()


def erf(x: Decimal) -> Decimal:
    return 2 / PI.sqrt() * (-x * x).exp() * series(x, lambda k: 2 * x * x / (2 * k + 1))


def solve(rows: list[list[Decimal]]) -> list[Decimal]:
    for i in range(len(rows)):
        rows[i:] = sorted(rows[i:], key=lambda row: -abs(row[i]))
        pivot = [value / rows[i][i] for value in rows[i]]
        rows = [[a - row[i] * b for a, b in zip(row, pivot, strict=True)] for row in rows]
        rows[i] = pivot
    return [row[-1] for row in rows]


def evaluate(coefficients: list[Decimal], x: Decimal) -> Decimal:
    total = Decimal(0)
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


@dataclass
class Fit:
    """A polynomial P that comes near `exact`. `weight` turns its error into the result's relative error."""

    name: str
    formula: str
    low: float
    high: float
    exact: Function
    weight: Function
    singles: int
    doubles: int

    def remez(self, count: int) -> tuple[list[Decimal], Decimal]:
        size = 40 * count
        middle, radius = (self.low + self.high) / 2, (self.high - self.low) / 2
        xs = [Decimal(middle - radius * math.cos(math.pi * (i + 0.5) / size)) for i in range(size)]
        points = [(x, self.exact(x), abs(self.weight(x))) for x in xs]
        chosen = [int((i + 0.4) * size / (count + 1)) for i in range(count + 1)]
        for _ in range(20):
            rows = [
                [x**k for k in range(count)] + [(-1) ** i / weight, exact]
                for i, (x, exact, weight) in enumerate(points[at] for at in chosen)
            ]
            coefficients = solve(rows)[:-1]
            errors = [(evaluate(coefficients, x) - exact) * weight for x, exact, weight in points]
            runs = groupby(enumerate(errors), key=lambda entry: entry[1] > 0)
            peaks = [max((abs(error), at) for at, error in run) for _, run in runs]
            while len(peaks) > count + 1:
                peaks.pop(0 if peaks[0] < peaks[-1] else -1)
            chosen = [at for _, at in peaks]
        return coefficients, max(peaks)[0]


def log_ratio(z: Decimal) -> Decimal:
    """log((1 + s) / (1 - s)) / s, where z is the square of s."""
    return series(Decimal(2), lambda k: z * (2 * k - 1) / (2 * k + 1))


def sinc(z: Decimal) -> Decimal:
    return series(Decimal(1), lambda k: -z / (2 * k * (2 * k + 1)))


def cos(z: Decimal) -> Decimal:
    return series(Decimal(1), lambda k: -z / (2 * k * (2 * k - 1)))


def erfc_fit(high: float, floor: str, singles: int, doubles: int) -> Fit:
    """The weight's floor keeps the fit falling where erf has rounded to 1."""
    return Fit("erfc", "1 - erf(a) = 2^(a P(a))", 0, high, lambda a: (1 - erf(a)).ln() / LN2 / a,
               lambda a: max(1 - erf(a), Decimal(floor)) * LN2 * a / erf(a), singles, doubles)  # fmt: skip


# fmt: off
FITS = [
    Fit("exp", "exp(r) = 1 + r P(r)", -0.3467, 0.3467,
        lambda r: (r.exp() - 1) / r, lambda r: max(abs(r), Decimal("0.05")) / r.exp(), 5, 11),
    Fit("exp2", "2^r = 1 + r P(r)", -0.5, 0.5,
        lambda r: ((r * LN2).exp() - 1) / r, lambda r: r / ((r * LN2).exp() - 1), 6, 12),
    Fit("expm1", "(exp(2r) - 1) / 2 = r (1 + r P(r))", -0.1734, 0.1734,
        lambda r: (((2 * r).exp() - 1) / (2 * r) - 1) / r, lambda r: max(abs(r), Decimal("0.03")), 5, 11),
    erfc_fit(4, "1e-6", 8, 0),
    erfc_fit(6, "1e-15", 0, 24),
    Fit("log", "log(1 + f) = f + f^2 P(f)", -0.2929, 0.4143,
        lambda f: ((1 + f).ln() - f) / (f * f), lambda f: max(abs(f), Decimal("0.03")), 8, 21),
    Fit("log2Ratio", "log2((1 + s) / (1 - s)) = s P(s^2)", 0, 0.02944,
        lambda z: log_ratio(z) / LN2, lambda _: LN2 / 2, 0, 5),
    Fit("logRatio", "log((1 + s) / (1 - s)) = 2 s + 2/3 s^3 + s^5 P(s^2)", 0, 0.02944,
        lambda z: (log_ratio(z) - 2 - 2 * z / 3) / (z * z), lambda z: z * z / 2, 0, 8),
    Fit("sin", "sin(r) = r + r^3 P(r^2)", 0, 0.63, lambda z: (sinc(z) - 1) / z, lambda z: z / sinc(z), 3, 6),
    Fit("cos", "cos(r) = 1 + r^2 P(r^2)", 0, 0.63, lambda z: (cos(z) - 1) / z, lambda z: z / cos(z), 4, 7),
]
# fmt: on


def print_array(comment: str, name: str, values: list[str]) -> None:
    print(f"\n/// {comment}\ninline constexpr std::array {name}{{")
    print(textwrap.fill(", ".join(values) + "};", 110, initial_indent="    ", subsequent_indent="    "))


def single(value: Decimal) -> str:
    return f"{struct.unpack('f', struct.pack('f', float(value)))[0]:.9e}"


def main() -> None:
    print("// Written by fit.py. Coefficients start at the constant term.\n// clang-format off")
    print("#pragma once\n\n#include <array>\n\nnamespace warpweld::cpu::fitted {")
    print("// NOLINTBEGIN(modernize-use-std-numbers): some are near such a number, but must not equal it.")
    for fit in FITS:
        for bits, count in ((32, fit.singles), (64, fit.doubles)):
            if count:
                coefficients, error = fit.remez(count)
                comment = f"{fit.formula} on [{fit.low}, {fit.high}], to {error:.1e}."
                values = [single(c) if bits == 32 else f"{float(c):.17e}" for c in coefficients]
                print_array(comment, f"{fit.name}F{bits}", values)
    print_array("The digits of 2 / pi in base 2^24.", "twoOverPi", [f"{digit}.0" for digit in TWO_OVER_PI])
    print("\n// NOLINTEND(modernize-use-std-numbers)\n}  // namespace warpweld::cpu::fitted")


if __name__ == "__main__":
    main()
