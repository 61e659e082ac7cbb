"""Beliefs from which the filter can restart after a discontinuity in the state or the parameters."""

import math
from collections.abc import Iterable

import numpy as np

from ..modeling.belief import Belief
from .filtering import Filter, filter_rows
from .history import UNGATED

WIDE_VARIANCE = 100.0
"""Of a state that the measurements are to decide."""
_FIT_ITERATIONS = 8


def fit_states(
    f: Filter, belief: Belief, outputs: np.ndarray, is_free: np.ndarray, sensors: np.ndarray
) -> Belief:
    """`belief` with its free states fitted to `outputs`, by Gauss-Newton through the filter."""
    model, count = belief.model, f.state_count
    plain = f._replace(robust=False, gate=math.inf, is_learned=f.zeros)
    mean = belief.mean.copy()
    covariance = np.diag([*(WIDE_VARIANCE * is_free + 1e-12), *np.full(model.size - count, 1e-12)])
    commands, prefix = np.zeros((1, 1 + len(model.controls))), f.belief_offset
    sensors = sensors.copy()
    sensors["located"] = True
    for _ in range(_FIT_ITERATIONS):
        packed = Belief.from_moments(model, 0.0, mean, covariance).packed
        snapshots = np.tile(np.concatenate([np.zeros(prefix), packed]), (2, 1))
        rows = np.array([[0.0, 0.0, UNGATED, *outputs, *outputs]])
        filter_rows(plain, rows, commands, 0, 1, snapshots, sensors, 0)
        fitted = snapshots[1, prefix : prefix + count]
        mean[:count] = np.where(is_free & np.isfinite(fitted), fitted, mean[:count])
        for indices in model.state_quaternions.values():
            mean[indices] /= np.linalg.norm(mean[indices])
    shift = np.minimum(np.abs(mean - belief.mean), WIDE_VARIANCE**0.5)
    return Belief.from_moments(model, belief.time, mean, belief.covariance + np.diag(shift**2))


def reopen_belief(belief: Belief, names: Iterable[str], state_inflation: float) -> Belief:
    """With the named parameters' variances back at their priors', and the states' multiplied."""
    model, covariance, first = belief.model, belief.covariance, len(belief.model.states)
    covariance[:first, :first] *= state_inflation
    for name in names:
        i = model.parameter_names.index(name)
        covariance[first + i, first + i] = max(
            covariance[first + i, first + i], model.parameters[i].coordinate_std ** 2
        )
    return Belief.from_moments(model, belief.time, belief.mean, covariance)


def set_parameter_marginal(
    belief: Belief, source: Belief, added_variances: np.ndarray | float = 0.0
) -> Belief:
    """The states of `belief`, with `added_variances`, and independent of them the parameters of `source`."""
    first = len(belief.model.states)
    mean, covariance = source.mean.copy(), source.covariance
    mean[:first], covariance[:first], covariance[:, :first] = belief.mean[:first], 0, 0
    covariance[:first, :first] = belief.covariance[:first, :first] + added_variances * np.eye(first)
    return Belief.from_moments(belief.model, belief.time, mean, covariance)


def replace_parameters(latest: Belief, source: Belief) -> Belief:
    """With the parameters of `source`, and the states left for the next measurements to decide."""
    return set_parameter_marginal(latest, source, latest.model.initial_stds[: len(latest.model.states)] ** 2)
