"""Lets the estimator learn only while the robot moves under its own controls, and rolls back on a fault."""

import math
from collections import deque

import numpy as np

from ...drivers.interface import Fault
from ...drivers.wiring.interface import ParameterMeasurement
from ...solver import Belief, Estimator
from ...solver.estimation.estimator import Checkpoint, Event

_BAD_DATA_CAUSES = "sensor", "stray", "clock", "model"
_DETECTION_MARGIN = 0.3  # s, for which the outlier gate can hide a jump
_CHECKPOINT_INTERVAL, _CHECKPOINT_COUNT = 0.25, 8  # s


class LearningGate:
    def __init__(self, estimator: Estimator, *, is_open: bool) -> None:
        self._estimator, self.is_open = estimator, is_open
        self._checkpoints: deque[Checkpoint] = deque(maxlen=_CHECKPOINT_COUNT)

    def open(self, belief: Belief, measurement: ParameterMeasurement | None) -> Event | None:
        """Start learning from `belief` and a wiring test's `measurement`. Returns any disagreement."""
        belief, event = _apply_measurement(belief, measurement) if measurement else (belief, None)
        checkpoint, self.is_open = self._estimator.create_checkpoint(belief), True
        self._estimator.restore(checkpoint)
        self._checkpoints.clear()
        self._checkpoints.append(checkpoint)
        return event

    def close(self) -> None:
        self.is_open = False

    def roll_back(self, fault: Fault, fault_start_time: float) -> None:
        """Return to the last checkpoint well before `fault_start_time`, or else to the oldest.

        A change since that checkpoint still counts, unless the `fault` shows that bad data caused it.
        """
        estimator, end_time = self._estimator, fault_start_time - _DETECTION_MARGIN
        earlier = [checkpoint for checkpoint in self._checkpoints if checkpoint.belief.time <= end_time]
        checkpoint = earlier[-1] if earlier else self._checkpoints[0]
        estimator.restore(checkpoint)
        if checkpoint.reopen_count < estimator.reopen_count and fault.cause not in _BAD_DATA_CAUSES:
            estimator.reopen(parameter.name for parameter in estimator.model.parameters if parameter.may_jump)

    def add_checkpoint(self, belief: Belief) -> None:
        """Call it on ticks with nothing suspicious."""
        if belief.time - self._checkpoints[-1].belief.time >= _CHECKPOINT_INTERVAL:
            self._checkpoints.append(self._estimator.create_checkpoint(belief))


def _apply_measurement(belief: Belief, measurement: ParameterMeasurement) -> tuple[Belief, Event | None]:
    """With the measured value, unless `belief` has a more precise one that agrees."""
    model, estimates, event = belief.model, belief.parameters, None
    if measurement.name not in estimates:
        return belief, None
    value, std, _ = estimates[measurement.name]
    replacements = {measurement.name: (measurement.value, measurement.std)}
    if std < measurement.std:
        if abs(math.remainder(measurement.value - value, math.tau)) < 3 * measurement.std:
            return belief, None
        replacements |= {
            p.name: (p.guess, p.std) for p in model.parameters if p.name in measurement.related_names
        }
        event = Event(belief.time, measurement.event_kind, measurement.event_message)
    values, covariance = (
        np.array([estimate.value for estimate in estimates.values()]),
        belief.parameter_covariance,
    )
    for name, (value, std) in replacements.items():
        i = model.parameter_names.index(name)
        covariance[i] = covariance[:, i] = 0
        values[i], covariance[i, i] = value, std**2
    return belief.with_parameters(values, covariance), event
