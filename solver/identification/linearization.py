"""A model's values and Jacobians at one point, outside the compiled loops."""

from functools import lru_cache
from typing import NamedTuple

import casadi as ca
import numpy as np

from ..modeling.model import Model


class LinearModel(NamedTuple):
    outputs: np.ndarray
    A: np.ndarray
    """d (dx/dt) / dx."""
    H: np.ndarray
    """d outputs / dx."""


def linearize_model(model: Model, y: np.ndarray) -> LinearModel:
    """At y = (states, parameter coordinates) and the control nearest zero."""
    results = _build_jacobians(model.traced, len(model.states)).call([y, model.neutral_controls])
    outputs, A, H = (np.nan_to_num(result.full(), posinf=0, neginf=0) for result in results)
    return LinearModel(outputs[:, 0], (A - np.eye(len(A))) / model.step if model.step else A, H)


def get_generic_coordinates(model: Model, random: np.random.Generator) -> list[float]:
    """The parameters' coordinates near their guesses, since a guess such as zero can be a special point."""
    coordinates = []
    for parameter in model.parameters:
        offset = random.uniform(0.1, 0.2) * (min(parameter.std, abs(parameter.guess)) or parameter.std)
        coordinates.append(parameter.to_coordinate(min(parameter.guess + offset, parameter.limits[1])))
    return coordinates


def find_driven_states(model: Model) -> list[int]:
    """Indices of the states whose dynamics contain a control."""
    return sorted(set(model.traced.jac_sparsity(0, 1).row()))


def find_rate_states(model: Model) -> list[int]:
    """Indices of the driven states that are velocities: by their unit, or as another state's derivative."""
    y, u = model.traced.sx_in()
    rates = ca.vertsplit(model.traced.call([y, u])[0])
    return [
        i
        for i in find_driven_states(model)
        if model.states[i].unit.endswith("/s") or any(ca.is_equal(rate, y[i]) for rate in rates)
    ]


def find_non_finite_result(model: Model, y: np.ndarray, u: np.ndarray) -> str | None:
    """Names the first function of the model that is not finite at (y, u), and its variable."""
    functions = ("dynamics", model.state_names), ("measure", model.output_names)
    functions += ("process_noise", model.state_names), ("sensor_noise", model.output_names)
    for (function, names), values in zip(functions, model.traced.call([y, u]), strict=False):
        if not (is_finite := np.isfinite(values.full()[:, 0])).all():
            return f"`{function}` gives NaN or infinity for {names[is_finite.argmin()]}"
    return None


@lru_cache(maxsize=4)
def _build_jacobians(traced: ca.Function, state_count: int) -> ca.Function:
    y, u = traced.sx_in()
    dynamics, outputs = traced.call([y, u])[:2]
    x = y[:state_count]
    return ca.Function("jacobians", [y, u], [outputs, ca.jacobian(dynamics, x), ca.jacobian(outputs, x)])
