"""Tests a healthy robot against one with a dead motor, a reversed motor or a reversed sensor.

Each hypothesis is a filter. The healthy ones may move their parameters anywhere in the prior's range, and
have several delays while the delay is unknown, so that neither a change nor a late response looks like a
failure. The failures keep the reference parameters. A rejected one restarts from the best healthy state, so
that it may begin at any time (Page's test).
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from ...solver import Belief, Estimator
from ...solver.estimation.filtering import copy_filter, copy_nuisance, forecast_snapshot
from ...solver.estimation.hypotheses import create_bank, run_bank
from ...solver.estimation.state_reset import reopen_belief, set_parameter_marginal
from .response import ResponseModel, get_plausible_range
from .signals import SignalTracker
from .thresholds import THRESHOLDS

_MEMORY_RESPONSE_TIMES = 3.0
_ADDED_DELAY_STEPS = 0.0, 0.6, 1.4, 2.5
_LOOKBACK_ROW_COUNT = 8


class Failure(NamedTuple):
    kind: Literal["dead_control", "reversed_control", "reversed_output"]
    variable_index: int
    severity: float
    """At 1, the evidence for it reaches its threshold."""


class FailureHypotheses:
    """The failures are ordered: dead controls, reversed controls, reversed outputs, and no failure."""

    def __init__(self, estimator: Estimator, response: ResponseModel, step: float) -> None:
        self._estimator, self._response, self._step = estimator, response, step
        model, history, is_angle = estimator.model, estimator.history, estimator.sensors["angle"]
        self._control_count = m = len(model.controls)
        self._healthy_filter, self._failure_filter = (
            copy_filter(estimator.filter)._replace(robust=True) for _ in range(2)
        )
        self._healthy = create_bank(len(_ADDED_DELAY_STEPS), history.snapshots.shape[1], m, is_angle)
        self._failures = create_bank(2 * m + len(is_angle) + 1, history.snapshots.shape[1], m, is_angle)
        self._healthy.is_active[:] = self._failures.is_active[:] = True
        np.fill_diagonal(self._failures.control_gains[:m], 0)
        np.fill_diagonal(self._failures.control_gains[m : 2 * m], -1)
        # No wiring error reverses one component of a quaternion, so its hypothesis is that of no failure.
        self._reversed_gains = np.array([1.0 if output.component_of else -1.0 for output in model.outputs])
        np.fill_diagonal(self._failures.output_gains[2 * m : -1], self._reversed_gains)
        self._costs = np.zeros(len(self._failures.costs))
        """Fading sums of squared surprises since each failure's restart."""
        self._null_costs = np.zeros((len(_ADDED_DELAY_STEPS) + 2, len(self._costs)))
        """On the same samples: of each healthy hypothesis, of no failure, and of the best dead one."""
        self._healthy_costs, self._is_suspected = (
            np.zeros(len(_ADDED_DELAY_STEPS)),
            np.zeros(len(self._costs), bool),
        )
        self.is_verified = np.zeros(m, bool)
        """By control: whether its dead hypothesis has been rejected."""
        self.is_unresponsive = np.zeros(m, bool)
        """By control: whether its dead hypothesis has reached the threshold, and not been rejected since."""
        run_bank(self._healthy_filter, self._healthy, history.rows[:0], history.commands)

    def start(self, reference: Belief, *, lookback: bool) -> None:
        """Start from the filter's state, which with `lookback` is that of a few samples ago."""
        estimator, history, model = self._estimator, self._estimator.history, self._estimator.model
        index = max(estimator.final_index - lookback * _LOOKBACK_ROW_COUNT, estimator.continuous_index)
        self._healthy.snapshots[0] = history.get_snapshot(min(index, history.filtered_count))
        belief = history.get_belief(self._healthy.snapshots[0])
        names = [parameter.name for parameter in model.parameters if parameter.may_jump]
        belief.packed[:] = reopen_belief(belief, names, 1.0).packed
        ranges, coordinates = (
            np.array([get_plausible_range(p) for p in model.parameters]),
            reference.mean[len(model.states) :],
        )
        for f in (self._healthy_filter, self._failure_filter):
            copy_nuisance(estimator.filter, f)
            f.is_learned[:] = 1
            f.limits[:] = np.column_stack(
                [np.minimum(ranges[:, 0], coordinates), np.maximum(ranges[:, 1], coordinates)]
            )
        self._healthy.snapshots[1:], self._healthy_costs[:] = self._healthy.snapshots[0], 0
        drifts = [
            parameter.may_jump * parameter.std**2 / THRESHOLDS.parameter_memory
            for parameter in model.parameters
        ]
        self._healthy_filter.noise[len(model.states) : model.size] = drifts
        self.is_unresponsive[:] = self._is_suspected[:] = False
        self._restart_failures(np.ones(len(self._costs), bool), reference)

    def update(self, signals: Sequence[SignalTracker], reference: Belief) -> tuple[Failure, Failure]:
        """The best supported dead motor, and the best supported reversal."""
        m, start_time = self._control_count, self._healthy.snapshots.item(0, 0)
        self._run_filters(signals, start_time)
        duration, costs = self._healthy.snapshots.item(0, 0) - start_time, self._failures.costs
        fading = (
            math.exp(-duration / (_MEMORY_RESPONSE_TIMES * self._response.response_time))
            if duration > 0
            else 1.0
        )
        best_dead = (self._costs - self._null_costs[0])[:m].argmin()
        self._costs = fading * self._costs + costs
        self._healthy_costs = fading * self._healthy_costs + self._healthy.costs
        self._null_costs *= fading
        self._null_costs += np.append(self._healthy.costs, costs[[-1, best_dead]])[:, None]
        healthy_costs = self._null_costs[:-1].min(axis=0)
        # Friction looks like a dead motor, so a reversal must beat that hypothesis too.
        null_costs = np.concatenate([healthy_costs[:m], np.minimum(healthy_costs, self._null_costs[-1])[m:]])
        margins = np.maximum(THRESHOLDS.failure_cost, (THRESHOLDS.failure_cost_ratio - 1) * self._costs)
        severities = (null_costs - self._costs) / margins
        is_rejected = self._costs - healthy_costs > THRESHOLDS.rejection_cost
        self.is_verified |= is_rejected[:m]
        self.is_unresponsive = (self.is_unresponsive | (severities[:m] > 1)) & ~is_rejected[:m]
        thresholds = np.full(len(severities), THRESHOLDS.suspicious_severity)
        thresholds[m : 2 * m][self.is_verified] = THRESHOLDS.verified_severity
        self._is_suspected = (self._is_suspected | (severities > thresholds)) & ~is_rejected
        if is_rejected.any():
            self._restart_failures(is_rejected, reference)

        dead, reversal = int(severities[:m].argmax()), int(severities[m:-1].argmax())
        kind = "reversed_control" if reversal < m else "reversed_output"
        return (
            Failure("dead_control", dead, severities.item(dead)),
            Failure(kind, reversal if reversal < m else reversal - m, severities.item(m + reversal)),
        )

    def find_suspected_reversals(self) -> np.ndarray:
        """By control: whether a reversal of it or of an output that it moves has had support, unrejected."""
        m = self._control_count
        return self._is_suspected[m : 2 * m] | (self._is_suspected[2 * m : -1] @ self._response.is_relevant)

    def _run_filters(self, signals: Sequence[SignalTracker], start_time: float) -> None:
        estimator, history, noise = self._estimator, self._estimator.history, self._estimator.filter.noise
        allowance = THRESHOLDS.disturbance if self.is_verified.all() else THRESHOLDS.initial_disturbance
        disturbance = (allowance * self._response.rate_responses) ** 2 * self._step
        self._healthy.added_delays[:] = estimator.is_delay_unknown * self._step * np.array(_ADDED_DELAY_STEPS)
        outputs = slice(estimator.model.size, estimator.model.size + len(signals))
        sensor_variances = np.maximum(noise[outputs], [signal.noise**2 for signal in signals])
        first = history.find_index(start_time, may_be_sealed=True) if math.isfinite(start_time) else 0
        for f, bank in ((self._healthy_filter, self._healthy), (self._failure_filter, self._failures)):
            f.noise[: f.state_count], f.noise[outputs] = (
                noise[: f.state_count] + disturbance,
                sensor_variances,
            )
            bank.costs[:] = 0
            run_bank(f, bank, history.rows[first : estimator.final_index], history.commands)

    def _restart_failures(self, is_restarted: np.ndarray, reference: Belief) -> None:
        history, f, snapshot = (
            self._estimator.history,
            self._healthy_filter,
            self._healthy.snapshots[self._healthy_costs.argmin()].copy(),
        )
        belief = history.get_belief(snapshot)
        belief.packed[:] = set_parameter_marginal(belief, reference).packed
        self._failures.snapshots[is_restarted] = snapshot
        self._costs[is_restarted] = self._null_costs[:, is_restarted] = 0
        if (indices := np.flatnonzero(is_restarted[2 * self._control_count : -1])).size:
            # A reversed sensor reads the true value reflected about its current one.
            forecast_snapshot(f, history.commands, snapshot, snapshot.item(0))
            self._failures.output_offsets[2 * self._control_count + indices, indices] = (
                1 - self._reversed_gains[indices]
            ) * f.expected[indices]
