"""Values and first-order standard deviations of a model's expressions."""

from collections.abc import Sequence
from functools import lru_cache

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from ..compiler.emit import Kernel
from ..compiler.jit import call, entry_point
from ..compiler.matrices import flatten_rows
from ..compiler.native import compile_kernels
from .belief import Belief, Estimate
from .model import Model, TracedExpressions


def build_expression_kernels(model: Model, expressions: TracedExpressions) -> dict[str, Kernel]:
    """`linearize(y, u) -> values, d values / d y`, which leaves structural zeros unwritten."""
    y, u = ca.SX.sym("y", model.size), ca.SX.sym("u", len(model.controls))
    values = expressions.function(y, u)
    jacobian = ca.sparsify(flatten_rows(ca.jacobian(values, y)))
    return {"linearize": Kernel([y, u], [], [values, jacobian], writes_zeros=False)}


def linearize_expressions(
    belief: Belief, controls: ArrayLike | None = None, names: Sequence[str] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The values at the belief's mean, and a row of derivatives with respect to that mean for each.

    `controls` default to the neutral ones, and `names` to all. The first call for some `names` compiles.
    """
    model = belief.model
    names = model.expression_names if names is None else tuple(names)
    values, jacobian = np.zeros(len(names)), np.zeros((len(names), model.size))
    if names:
        kernel, u = _compile_linearization(model, names)
        if controls is not None:
            u = np.array(controls, dtype=float).reshape(len(u))
        _linearize(kernel, belief.packed, u, values, jacobian)
    return values, jacobian


def evaluate_expressions(
    belief: Belief,
    controls: ArrayLike | None = None,
    names: Sequence[str] | None = None,
    *,
    parameters_only: bool = False,
) -> dict[str, Estimate]:
    """By name, with std = sqrt(g'P g) for the gradient g. `parameters_only` takes the states as exact."""
    model = belief.model
    names = model.expression_names if names is None else names
    if not names:
        return {}
    values, jacobian = linearize_expressions(belief, controls, names)
    stds = np.empty(len(names))
    _project_covariance(belief.packed, jacobian, len(model.states) if parameters_only else 0, stds)
    units = {expression.name: expression.unit for expression in model.expressions}
    return {
        name: Estimate(value, std, units[name])
        for name, value, std in zip(names, values.tolist(), stds.tolist(), strict=True)
    }


def get_expression_tolerances(model: Model) -> dict[str, float]:
    return {expression.name: expression.tolerance for expression in model.expressions if expression.tolerance}


def compute_tolerance_ratios(belief: Belief) -> dict[str, float]:
    """For each expression with a tolerance: the std that the parameters cause, divided by the tolerance."""
    if not (tolerances := get_expression_tolerances(belief.model)):
        return {}
    estimates = evaluate_expressions(belief, parameters_only=True)
    return {name: estimates[name].std / tolerance for name, tolerance in tolerances.items()}


def get_calibration_expression_names(model: Model) -> list[str]:
    """The expressions that depend on no state and no control, such as a center of mass."""
    dependencies = model.trace_expressions(model.expression_names).get_dependencies()
    dependencies[:, len(model.states) : model.size] = False
    return [name for name, row in zip(model.expression_names, dependencies, strict=True) if not row.any()]


@lru_cache(maxsize=64)
def _compile_linearization(model: Model, names: tuple[str, ...]) -> tuple[int, np.ndarray]:
    """The kernel's address, and the neutral controls."""
    (kernel,) = compile_kernels(
        build_expression_kernels, ("linearize",), model, model.trace_expressions(names)
    )
    return kernel, model.neutral_controls


@entry_point(nogil=False)
def _linearize(kernel: int, y: np.ndarray, u: np.ndarray, values: np.ndarray, jacobian: np.ndarray) -> None:
    call(kernel, (y, u, values, jacobian))


@entry_point(nogil=False)
def _project_covariance(packed: np.ndarray, jacobian: np.ndarray, first_index: int, stds: np.ndarray) -> None:
    """sqrt(g'P g) for each row g, over the entries from `first_index`. `packed` is as in `Belief`."""
    size = jacobian.shape[1]
    for row, g in enumerate(jacobian):
        variance = 0.0
        for i in range(first_index, size):
            if g[i] != 0:
                start = size + i * (i + 1) // 2
                total = g[i] * packed[start + i]
                for j in range(first_index, i):
                    total += 2 * g[j] * packed[start + j]
                variance += g[i] * total
        stds[row] = np.sqrt(abs(variance))
