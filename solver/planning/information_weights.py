"""From tolerances to weights: the cost of the variance of each parameter and each expression."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..compiler.matrices import pack_triangle
from ..modeling.belief import Belief
from ..modeling.expressions import linearize_expressions
from .layout import Layout
from .problem import DEFAULT_TOLERANCE, Problem

__all__ = ["DEFAULT_TOLERANCE", "InformationWeights", "get_tolerances"]

_HYSTERESIS = 1.2  # in tolerances; keeps slow drift from switching probing on and off at every step
_MAX_VARIANCE_RATIO = 10.0
_STALL_FRACTION = 0.2  # of the mean rate of learning
_MAX_BOOST = 32.0


class _ProbingState(NamedTuple):
    start_time: float
    review_time: float
    variance: float
    """At the last review."""
    boost: float


class InformationWeights:
    """Weights such that a variance P above its tolerance costs curiosity * min(P / tolerance^2, 10).

    Each further second of probing removes a smaller fraction of P, until effort outweighs it. So a weight
    whose learning has stalled is doubled, and doubled again, until the tolerance is met.
    """

    def __init__(self, layout: Layout, review_seconds: float) -> None:
        self._layout, self._review_seconds = layout, review_seconds
        self._met: set[int | str] = set()
        """Parameters by index, and expressions by name. It outlasts a restart and a change of the problem."""
        self._states: dict[int | str, _ProbingState] = {}

    def restart(self) -> None:
        self._states.clear()

    def compute_parameter_weights(self, problem: Problem, belief: Belief, probing: bool) -> list[float]:
        """By tracked parameter, on the variance of its coordinate."""
        weights, estimates = [], belief.parameters
        for i in self._layout.tracked_parameters:
            parameter = problem.model.parameters[i]
            value, std, _ = estimates[parameter.name]
            is_probed = probing and problem.fixed_weights[i] is None
            weight = self._compute_weight(i, belief.time, std, problem.tolerances[i], is_probed)
            weights.append(weight and problem.task.curiosity * weight / parameter.slope(value) ** 2)
        return weights

    def compute_expression_weights(self, problem: Problem, belief: Belief, probing: bool) -> np.ndarray:
        """The packed sum of weight * g g', for each expression's gradient g in the tracked parameters."""
        states, tolerances = self._layout.state_count, problem.expression_tolerances
        gradients = linearize_expressions(belief, names=list(tolerances))[1][:, states:]
        variances = np.sum(gradients @ belief.covariance[states:, states:] * gradients, axis=1)
        weights = [
            problem.task.curiosity
            * self._compute_weight(name, belief.time, abs(variance) ** 0.5, tolerance, probing)
            for (name, tolerance), variance in zip(tolerances.items(), variances.tolist(), strict=True)
        ]
        gradients = np.nan_to_num(gradients[:, self._layout.tracked_parameters], posinf=0.0, neginf=0.0)
        return pack_triangle(gradients.T * weights @ gradients)

    def get_ignored(self, problem: Problem) -> Sequence[int]:
        """Parameters whose fixed weight is switched off. Without a tolerance of its own, one never is."""
        return [i for i in problem.switched_parameters if i in self._met]

    def _compute_weight(
        self, key: int | str, time: float, std: float, tolerance: float, is_probed: bool
    ) -> float:
        """Per unit of curiosity. Also records whether the tolerance is met."""
        is_met = not std > tolerance * (_HYSTERESIS if key in self._met else 1)
        (self._met.add if is_met else self._met.discard)(key)
        if is_met or not is_probed:
            self._states.pop(key, None)
            return 0.0
        state = self._states[key] = self._update_state(self._states.get(key), time, std**2)
        return state.boost / max(tolerance**2, std**2 / _MAX_VARIANCE_RATIO)

    def _update_state(self, state: _ProbingState | None, time: float, variance: float) -> _ProbingState:
        """At a steady rate of learning, P falls as one over the time since probing began."""
        if state is None or variance > 2 * state.variance:  # new, or reopened
            return _ProbingState(time, time, variance, 1.0)
        if time - state.review_time < self._review_seconds:
            return state
        expected_reduction = (time - state.review_time) / (time - state.start_time)
        is_stalled = variance > state.variance * (1 - _STALL_FRACTION * expected_reduction)
        return _ProbingState(
            state.start_time, time, variance, min(state.boost * (1 + is_stalled), _MAX_BOOST)
        )


def get_tolerances(problem: Problem) -> list[float]:
    """By parameter, in its own unit. Infinity for one that is not probed for."""
    return list(problem.tolerances)
