"""Error reports for user code, and tracing of a model's functions into CasADi expressions."""

import difflib
import math
import numbers
import sys
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import casadi as ca
import numpy as np

from .quaternions import Quaternion
from .symbol import Symbol, get_expression
from .variables import COMPONENT_PER_RADIAN, ModelError, get_component_names

USER_PACKAGE_PREFIX = "_dualctl_model_"
"""Begins the `__name__` of a model file and of the modules beside it."""

# Substrings of other libraries' error messages, and the hint that replaces each.
_HINTS = {
    "truth value of a CasADi": "`if` cannot depend on a CasADi result; write casadi.if_else(condition, a, b)",
    "'Function_call'": "give a CasADi function one argument per input; for a vector, casadi.vertcat(a, b)",
    "loop of ufunc does not support": "this array mixes variables and numbers; take its entries one by one",
    "not supported for the input types": "this function needs plain numbers; write it with simpler ones",
}


class Namespace:
    """The `x`, `u` or `k` that a model's function receives."""

    def __init__(self, kind: str, values: Mapping[str, Any]) -> None:
        self.__dict__.update(values, _kind=kind)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        raise ModelError(describe_unknown_name(self._kind, name, self._list_names()))

    def __getitem__(self, _key: Any) -> Any:
        """Also reached by unpacking and by `for`."""
        raise ModelError(f"take each {self._kind} by name, with a dot: .{', .'.join(self._list_names())}")

    def _list_names(self) -> list[str]:
        return [name for name in vars(self) if name != "_kind"]


def describe_unknown_name(kind: str, name: str, known_names: Sequence[str]) -> str:
    by_lower_case = {candidate.lower(): candidate for candidate in known_names}
    matches = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1)
    hint = (
        f"did you mean {by_lower_case[matches[0]]}?"
        if matches
        else f"the model has {', '.join(known_names) or 'none'}"
    )
    return f"there is no {kind} named {name}; {hint}"


@contextmanager
def report_user_errors(filename: str, line: int = 1) -> Iterator[None]:
    """Convert any exception to a ModelError that names the deepest line of user code."""
    try:
        with redirect_stdout(sys.stderr):  # a print() in user code must not corrupt --json output
            yield
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        module_names = [
            frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)
        ]
        user_frames = [
            frame
            for frame, module_name in zip(frames, module_names, strict=True)
            if frame.filename == filename or module_name.startswith(USER_PACKAGE_PREFIX)
        ]
        if isinstance(error, SyntaxError) and error.filename and Path(error.filename).is_file():
            filename, line, user_frames = error.filename, error.lineno or line, []
        elif user_frames:
            filename, line = user_frames[-1].filename, user_frames[-1].lineno or line
        cause = error if isinstance(error, ModelError) else error.__cause__
        text = str(cause) if isinstance(cause, ModelError) else f"{type(error).__name__}: {error}"
        text = next((hint for pattern, hint in _HINTS.items() if pattern in text), text)
        if any("linalg" in frame.filename for frame in frames):
            text = "np.linalg cannot work on a model's variables; write dualctl.solver.solve(matrix, vector)"
        source = f"\n    {user_frames[-1].line}" if user_frames and user_frames[-1].line else ""
        raise ModelError(f"{filename}, line {line}: {text}{source}") from None


def trace_function(
    function: Callable[..., Any],
    arguments: Sequence[Namespace],
    kind: str,
    names: Sequence[str],
    *,
    quaternions: Collection[str],
    is_noise: bool = False,
) -> ca.SX:
    """A column of the function's results in the order of `names`, with `quaternions` split into components.

    If `is_noise`, missing results are zero, and a quaternion's result is one number in rad.
    """
    with _call_user_function(function, arguments) as result:
        if not isinstance(result, Mapping):
            raise ModelError(f"return a dict by {kind} name, such as {{{names[0]!r}: ...}}")
        owners = {component: name for name in quaternions for component in get_component_names(name)}
        declared_names = list(dict.fromkeys(owners.get(name, name) for name in names))
        for name in result:
            if name not in declared_names:
                raise ModelError(describe_unknown_name(kind, name, declared_names))
        missing = [name for name in declared_names if name not in result]
        if missing and not is_noise:
            raise ModelError(f"the returned dict lacks the {kind} {', '.join(missing)}; add it")
        result = dict(result)
        for name in result.keys() & set(quaternions):
            components = [COMPONENT_PER_RADIAN * result[name]] * 4 if is_noise else result[name]
            if not isinstance(components, Quaternion) and np.shape(components) != (4,):
                raise ModelError(f"{name} must be a Quaternion, or its four components (w, x, y, z)")
            result.update(zip(get_component_names(name), components, strict=True))
        return ca.densify(ca.vertcat(*(_require_scalar(name, result.get(name, 0.0)) for name in names)))


def trace_scalar(function: Callable[..., Any], arguments: Sequence[Namespace], name: str) -> ca.SX:
    """The single result of the function of the expression `name`."""
    with _call_user_function(function, arguments) as result:
        return ca.densify(_require_scalar(name, result))


@contextmanager
def _call_user_function(function: Callable[..., Any], arguments: Sequence[Namespace]) -> Iterator[Any]:
    """Yields the result, so that an error in its validation also names the function's file and line."""
    code = getattr(function, "__code__", None)
    with report_user_errors(code.co_filename if code else "model", code.co_firstlineno if code else 1):
        numpy_mode = ca.GlobalOptions.getNumpyMode()
        ca.GlobalOptions.setNumpyMode(-1)  # numpy calls on raw CasADi results work, without a warning
        try:
            result = function(*arguments)
        finally:
            ca.GlobalOptions.setNumpyMode(numpy_mode)
        yield result


def _require_scalar(name: str, value: Any) -> ca.SX:
    if not isinstance(value, Symbol | ca.SX | ca.DM | np.ndarray | numbers.Real):
        raise ModelError(f"{name} must be one number, not a {type(value).__name__}")
    expression = get_expression(value)
    if not expression.is_scalar():
        raise ModelError(f"{name} must be one number, not an array of {expression.numel()}")
    function = ca.Function("entry", ca.symvar(expression), [expression])
    constant_indices = [
        i for i in range(function.n_instructions()) if function.instruction_id(i) == ca.OP_CONST
    ]
    if any(math.isnan(function.instruction_constant(i)) for i in constant_indices):
        raise ModelError(
            f"{name} holds a NaN. Look for a division by zero; write np.sin for math.sin (and so on)"
        )
    return expression
