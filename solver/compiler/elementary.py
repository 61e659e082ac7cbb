"""Elementary functions as plain arithmetic, good to a few units in the last place. libm has no SIMD form."""

import math
from collections.abc import Callable, Sequence
from functools import cache

import casadi as ca
from numpy.polynomial import Chebyshev, Polynomial

POWER_OF_TWO = ca.OP_CONSTPOW
"""In these functions only: 2^n for an integer n within 1022 of zero."""


@cache
def get_expansion(operation: int, lanes: int) -> ca.Function | None:
    """None where libm is to be called. On one number it is faster, but for a sine with its cosine."""
    if operation not in (_FORMULAS if lanes > 1 else (ca.OP_SIN, ca.OP_COS)):
        return None
    x = ca.SX.sym("x")
    return ca.Function("expansion", [x], [_FORMULAS[operation](x)])


def _expand_sine_or_cosine(x: ca.SX, power: int) -> ca.SX:
    """With x = n pi + r: (-1)^n times the series in r, which begins at r^power."""
    n, r = _reduce_range(x, math.pi, math.sin(math.pi))
    sign = 1 - 2 * n + 4 * ca.floor(0.5 * n)
    series = [(-1) ** i / math.factorial(2 * i + power) for i in range(12)]
    return (sign * r if power else sign) * _evaluate_polynomial(
        _economize_series(series, math.pi / 2, 9), r * r
    )


def _expand_exp(x: ca.SX) -> ca.SX:
    """2^n comes in two halves, so that it overflows and underflows as exp does."""
    n, excess = _split_exponential(x, 750)
    half = ca.floor(0.5 * n)
    return (1 + excess) * ca.constpow(2, half) * ca.constpow(2, n - half)


def _expand_tanh(x: ca.SX) -> ca.SX:
    """(exp(2x) - 1) / (exp(2x) + 1), without cancellation near zero."""
    n, excess = _split_exponential(2 * x, 40)
    scale = ca.constpow(2, n)
    expm1 = scale * excess + (scale - 1)
    return expm1 / (expm1 + 2)


def _expand_atan(x: ca.SX) -> ca.SX:
    """The nearest of 0, pi / 4 and pi / 2, plus the Taylor series in the tangent r of the remainder."""
    magnitude = ca.fmin(ca.fabs(x), 1e300)
    rise, run = magnitude > math.tan(math.pi / 8), magnitude < math.tan(3 * math.pi / 8)
    r = (magnitude * run - rise) / (run + magnitude * rise)
    series = _economize_series([(-1) ** i / (2 * i + 1) for i in range(22)], math.tan(math.pi / 8), 12)
    return ca.copysign(math.pi / 4 * (1 + rise - run) + r * _evaluate_polynomial(series, r * r), x)


def _split_exponential(x: ca.SX, limit: float) -> tuple[ca.SX, ca.SX]:
    """n and e with exp(x) = 2^n (1 + e), for x clamped to the limit."""
    n, r = _reduce_range(ca.fmin(ca.fmax(x, -limit), limit), math.log(2), 2.3190468138462996e-17)
    return n, r * _evaluate_polynomial([1 / math.factorial(i + 1) for i in range(13)], r)


def _reduce_range(x: ca.SX, unit: float, rounding_error: float) -> tuple[ca.SX, ca.SX]:
    """The nearest integer n, and x - n unit. `rounding_error` is the exact unit minus `unit`."""
    n = ca.floor(x * (1 / unit) + 0.5)
    high = round(unit * 2**30) / 2**30  # few bits, so that integer multiples are exact
    return n, x - n * high - n * (unit - high + rounding_error)


def _economize_series(series: Sequence[float], radius: float, term_count: int) -> list[float]:
    """A Taylor series in r^2, truncated as a Chebyshev series for |r| <= radius. It stays exact at zero."""
    tail = Polynomial(series[1:]).convert(domain=[0, radius**2], kind=Chebyshev)
    return [series[0], *tail.truncate(term_count - 1).convert(kind=Polynomial).coef]


def _evaluate_polynomial(coefficients: Sequence[float], x: ca.SX) -> ca.SX:
    """Horner's rule on the even and the odd terms, which are independent chains."""
    even, odd = (ca.polyval(ca.SX(coefficients[first::2][::-1]), x * x) for first in (0, 1))
    return even + x * odd


_FORMULAS: dict[int, Callable[[ca.SX], ca.SX]] = {
    ca.OP_SIN: lambda x: _expand_sine_or_cosine(x, 1),
    ca.OP_COS: lambda x: _expand_sine_or_cosine(x, 0),
    ca.OP_EXP: _expand_exp,
    ca.OP_TANH: _expand_tanh,
    ca.OP_ATAN: _expand_atan,
}
