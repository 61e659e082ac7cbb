"""Decides when probing cannot meet the tolerances because the model differs from the robot."""

import math
from typing import NamedTuple

import numpy as np

from ..modeling.model import Model
from .nuisance import get_declared_noise

_MIN_STEP_COUNT = 60
_MAX_STEP_COUNT = 600  # of probing with an inadequate model, however slowly the intervals still narrow
_UNREACHABLE_RATIO = 1.5  # of a systematic error to the tolerance, since that error is itself uncertain
_EXCESS_NOISE_RATIO = 1.5
_DISTANT_STD_RATIO = 2.0  # to the tolerance, which then takes four times the learning time so far


class _Rule(NamedTuple):
    time_factor: float
    """The learning time must grow by this factor while the rule's condition holds."""
    std_factor: float
    """Intervals have stopped narrowing if they shrink by less than this meanwhile."""


class _Observation(NamedTuple):
    duration: float
    std_ratio: float


# Random errors shrink as the root of the time: by 0.79 and 0.58 over these factors.
_UNREACHABLE_RULE, _SIGNIFICANT_RULE = _Rule(1.6, 0.85), _Rule(3.0, 0.75)


def has_excess_noise(model: Model, noise: np.ndarray) -> bool:
    """Whether a level in the `noise` vector is well above the declared one."""
    declared_noise = get_declared_noise(model)
    return bool((noise > _EXCESS_NOISE_RATIO * declared_noise)[declared_noise > 0].any())


class MismatchTest:
    """For one period of learning, from `start_time` (s) until the tolerances are met."""

    def __init__(self, start_time: float, step: float) -> None:
        self._start_time, self._step = start_time, step
        self._first_observations: dict[_Rule, _Observation] = {}

    def is_overdue(self, time: float, std_ratio: float) -> bool:
        """Whether long probing has left a tolerance far out of reach."""
        return time - self._start_time >= _MAX_STEP_COUNT * self._step and std_ratio > _DISTANT_STD_RATIO

    def update(self, time: float, std_ratio: float, systematic_ratio: float, *, is_significant: bool) -> bool:
        """The ratios are the largest of any parameter's total and systematic error to its tolerance."""
        current, is_stalled = _Observation(time - self._start_time, std_ratio), False
        for rule, applies in (
            (_UNREACHABLE_RULE, systematic_ratio > _UNREACHABLE_RATIO),
            (_SIGNIFICANT_RULE, True),
        ):
            first = self._first_observations.setdefault(rule, current)
            if not (is_significant and applies):
                del self._first_observations[rule]
            elif std_ratio < rule.std_factor * first.std_ratio:
                self._first_observations[rule] = current
            else:
                is_stalled |= current.duration >= rule.time_factor * first.duration
        step_count = current.duration / self._step if is_significant else -math.inf
        if is_stalled:
            return step_count >= _MIN_STEP_COUNT
        return step_count >= _MAX_STEP_COUNT and std_ratio > _UNREACHABLE_RATIO
