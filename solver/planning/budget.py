"""The probing budget of each state and control: the task's own value, or else a default."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..modeling.model import Model
from ..modeling.tracing import describe_unknown_name
from ..modeling.variables import COMPONENT_PER_RADIAN, ModelError, State
from .task import Task

_DEVIATION_FRACTION = 0.4  # of half the range between a state's limits, or of the fence's radius
_EXCITATION_FRACTION = 0.4  # of half the range between a control's limits
_DEVIATION_BY_UNIT = {"rad": 0.3, "m": 0.3, "rad/s": 1.0, "m/s": 0.75}
_UNLIMITED_CONTROL_EXCITATION = 1.0  # in its unit; the default R takes this for its full effort
_MIN_SIGNAL_TO_NOISE = 30.0  # a smaller motion would be hard to measure


class ProbingBudget(NamedTuple):
    """Bounds on the difference between the plan and the nominal plan. Infinity is no bound."""

    max_deviations: np.ndarray
    """By state, in its unit."""
    max_excitations: np.ndarray
    """By control, in its unit."""

    @property
    def bounds_states(self) -> bool:
        return bool(np.isfinite(self.max_deviations).any())

    @property
    def is_bounded(self) -> bool:
        return self.bounds_states or bool(np.isfinite(self.max_excitations).any())


def build_budget(model: Model, task: Task, is_weighted: np.ndarray, *, use_defaults: bool) -> ProbingBudget:
    """`is_weighted` is by state. Without `use_defaults`, only the task's own values apply."""
    deviations, excitations = np.full(len(model.states), math.inf), np.full(len(model.controls), math.inf)
    if use_defaults:
        deviations[:] = [
            _get_default_deviation(model, task, state, has_weight)
            for state, has_weight in zip(model.states, is_weighted, strict=True)
        ]
        low, high = model.control_limits
        excitations[:] = _EXCITATION_FRACTION * (high - low) / 2
        if np.isinf(deviations).all():  # else the states' bounds also confine a control without limits
            excitations[np.isinf(excitations)] = _UNLIMITED_CONTROL_EXCITATION
    _override(deviations, task.get_max_deviations(model), "state", model.state_names, "max_deviation")
    _override(excitations, task.max_excitations, "control", model.control_names, "max_excitation")
    return ProbingBudget(deviations, excitations)


def _get_default_deviation(model: Model, task: Task, state: State, has_weight: bool) -> float:
    if state.component_of:
        return COMPONENT_PER_RADIAN * _DEVIATION_BY_UNIT["rad"] if has_weight else math.inf
    half_range = (state.limits[1] - state.limits[0]) / 2
    if task.fence is not None and state.name in task.position:
        half_range = min(half_range, task.fence)
    by_limits, unit = _DEVIATION_FRACTION * half_range, "rad" if state.angle else state.unit
    # A joint's range says nothing about how far its links sweep, so an angle is capped even with limits.
    if math.isfinite(by_limits) and unit != "rad":
        return by_limits
    if not (has_weight or math.isfinite(by_limits)):  # the task leaves this state free
        return math.inf
    noise = min((output.noise for output in model.outputs if output.unit == unit), default=0.0)
    return min(by_limits, max(_DEVIATION_BY_UNIT.get(unit, math.inf), _MIN_SIGNAL_TO_NOISE * noise))


def _override(
    values: np.ndarray, overrides: Mapping[str, float], kind: str, names: Sequence[str], key: str
) -> None:
    for name, value in overrides.items():
        if name not in names:
            raise ModelError(f"task.{key}s: {describe_unknown_name(kind, name, names)}")
        if not value > 0:
            raise ModelError(
                f"{kind}s.{name}.{key}: give a positive number, or inf for no bound, not {value}"
            )
        values[names.index(name)] = value
