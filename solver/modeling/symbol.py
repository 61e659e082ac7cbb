"""The symbolic scalar with which a model's functions are traced.

Raw CasADi symbols become NaN in `math`, fail obscurely in `if`, and cannot be elements of numpy arrays.
"""

import operator
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NoReturn

import casadi as ca
import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .variables import ModelError

_UFUNCS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "power": operator.pow,
    "negative": operator.neg,
    "positive": lambda x: x,
    "square": lambda x: x * x,
    "remainder": lambda x, y: x - y * ca.floor(x / y),
    "floor_divide": lambda x, y: ca.floor(x / y),
    "reciprocal": lambda x: 1 / x,
    "heaviside": lambda x, at_zero: (x > 0) + at_zero * (x == 0),
    **dict.fromkeys(("deg2rad", "radians"), lambda x: x * (np.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda x: x * (180 / np.pi)),
    **dict.fromkeys(("invert", "logical_not"), ca.logic_not),
    "hypot": lambda x, y: ca.sqrt(x * x + y * y),
    "absolute": ca.fabs,
    "maximum": ca.fmax,
    "minimum": ca.fmin,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "bitwise_and": ca.logic_and,
    "bitwise_or": ca.logic_or,
    "logical_and": ca.logic_and,
    "logical_or": ca.logic_or,
    "arctan2": ca.atan2,
    **{f"arc{name}": getattr(ca, f"a{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{name: getattr(ca, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "sqrt", "sign")},
    **{name: getattr(ca, name) for name in ("exp", "expm1", "log", "log1p", "log10", "floor", "ceil")},
    **{name: getattr(ca, name) for name in ("fabs", "fmin", "fmax", "copysign")},
}


class Symbol(NDArrayOperatorsMixin):
    def __init__(self, expression: ca.SX) -> None:
        self.expression = expression

    def __SX__(self) -> ca.SX:
        """CasADi's own functions accept a Symbol through this hook."""
        return self.expression

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **_: Any) -> Any:
        if method != "__call__" or ufunc.__name__ not in _UFUNCS:
            raise ModelError(f"np.{ufunc.__name__} cannot be differentiated; write it with simpler functions")
        return _apply_elementwise(_UFUNCS[ufunc.__name__], *inputs)

    def __array_function__(self, function: Any, _types: Any, args: Any, kwargs: Any) -> Any:
        if function is np.where:
            return _apply_elementwise(ca.if_else, *args)
        if function is np.clip:
            return _clip(*args, **kwargs)
        if function is np.interp:
            return _interpolate(*args, **kwargs)
        return function(*(np.asarray(arg) if isinstance(arg, Symbol) else arg for arg in args), **kwargs)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """On an array of objects, numpy looks for a method named like the function."""
        if name not in _UFUNCS:
            raise AttributeError(name)
        return lambda *others: _apply_elementwise(_UFUNCS[name], self, *others)

    def __float__(self) -> NoReturn:
        raise ModelError(
            "a model's variable is not a plain number here. Write np.sin for math.sin (and so on), "
            "and build arrays with np.array([...]) instead of filling np.zeros"
        )

    __int__ = __float__

    def __round__(self, _digits: int | None = None) -> NoReturn:
        raise ModelError("round() cannot work on a model's variable; write np.floor(value + 0.5)")

    def __xor__(self, _other: Any) -> NoReturn:
        raise ModelError("^ is not a power in Python; write **")

    def __bool__(self) -> NoReturn:
        raise ModelError(
            "`if`, `and`, `min` and `max` cannot depend on a model's variable. "
            "Write np.where(condition, a, b), np.minimum or np.maximum"
        )


def get_expression(value: Any) -> ca.SX:
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    return value.expression if isinstance(value, Symbol) else ca.SX(value)


def _apply_elementwise(function: Callable[..., Any], *inputs: Any) -> Any:
    def apply(*scalars: Any) -> Any:
        result = function(*map(get_expression, scalars))
        return Symbol(result) if result.is_scalar() else result

    if not any(isinstance(operand, np.ndarray | list | tuple) for operand in inputs):
        return apply(*inputs)
    return np.frompyfunc(apply, len(inputs), 1)(*(np.asarray(operand, dtype=object) for operand in inputs))


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for bound, function in ((a_min, ca.fmax), (min, ca.fmax), (a_max, ca.fmin), (max, ca.fmin)):
        a = a if bound is None else _apply_elementwise(function, a, bound)
    return a


def _interpolate(x: Any, xp: Any, fp: Any) -> Any:
    """np.interp as a sum of ramps, so that the table's values may be parameters."""
    pieces = zip(pairwise(xp), pairwise(fp), strict=True)
    return fp[0] + sum((f1 - f0) * _clip((x - x0) / (x1 - x0), 0, 1) for (x0, x1), (f0, f1) in pieces)


def solve(matrix: Any, right_side: Any) -> list[Any]:
    """x with `matrix @ x = right_side`, for a mass matrix or any other that needs no pivoting."""
    if any(len(row) != len(right_side) for row in [matrix, *matrix]):
        raise ModelError("solve needs a square matrix, as a list of rows, and one right-hand value per row")
    rows = [[*row, value] for row, value in zip(matrix, right_side, strict=True)]
    for i, pivot_row in enumerate(rows):
        if get_expression(pivot_row[i]).is_zero():
            raise ModelError(f"solve found a zero on the diagonal in row {i + 1}; reorder the equations")
        inverse = 1 / pivot_row[i]
        pivot_row[:] = [entry * inverse for entry in pivot_row]
        for row in rows[i + 1 :]:
            row[:] = [entry - row[i] * pivot for entry, pivot in zip(row, pivot_row, strict=True)]
    solution = [row[-1] for row in rows]
    for i in reversed(range(len(rows))):
        for j in range(i + 1, len(rows)):
            solution[i] = solution[i] - rows[i][j] * solution[j]
    return solution
