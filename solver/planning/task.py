"""The control objective and constraints, by variable name."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..modeling.model import Model
from ..modeling.tracing import describe_unknown_name
from ..modeling.variables import COMPONENT_PER_RADIAN, ModelError, get_component_names

_MAX_NORM_ERROR = 0.05  # of a target quaternion, whose components may be rounded


class Obstacle(NamedTuple):
    """A disc or sphere, or an axis-aligned box of `size`, in the coordinates of `Task.position`.

    One with a 2D center has no end along the third coordinate.
    """

    center: Sequence[float]
    radius: float = 0.0
    size: Sequence[float] = (0.0, 0.0)

    def get_box(self) -> tuple[np.ndarray, np.ndarray]:
        """The center and half-sizes in 3D, of the box that `radius` inflates."""
        center, half_size, dimension = np.zeros(3), np.full(3, np.inf), len(self.center)
        center[:dimension], half_size[:dimension] = self.center, 0.0
        if any(self.size):
            half_size[:dimension] = np.divide(self.size, 2)
        return center, half_size


class Reference(NamedTuple):
    """A timed trajectory: linear between its rows, and constant before the first and after the last."""

    times: np.ndarray
    values: np.ndarray
    """A row for each time: states, feed-forward controls, expressions. A column not given holds NaN."""

    @classmethod
    def from_rows(cls, model: Model, rows: Sequence[Mapping[str, float]]) -> Reference:
        """Each row has `time` and any states, controls and expressions."""
        names = model.state_names + model.control_names + model.expression_names
        for name in {name for row in rows for name in row} - {"time", *names}:
            kind = "state, control or expression" if model.expressions else "state or control"
            raise ModelError(f"task.reference: {describe_unknown_name(kind, name, names)}")
        times = np.array([row.get("time", math.nan) for row in rows], dtype=float)
        is_out_of_order = ~np.isfinite(times) | (np.diff(times, prepend=-np.inf) <= 0)
        if is_out_of_order.any():
            row = is_out_of_order.argmax() + 1
            raise ModelError(f"task.reference, row {row}: give a `time` later than that of the row before")
        values, rows = (
            np.full((len(rows), len(names)), np.nan),
            _complete_quaternions(model, rows, "reference"),
        )
        wrapping_names = {state.name for state in model.states if state.turns_freely}
        for column, name in zip(values.T, names, strict=True):
            row_indices = [i for i, row in enumerate(rows) if name in row]
            if row_indices:
                points = np.array([rows[i][name] for i in row_indices], dtype=float)
                if not np.isfinite(points).all():
                    raise ModelError(f"task.reference: every value of {name} must be a finite number")
                column[:] = np.interp(
                    times, times[row_indices], np.unwrap(points) if name in wrapping_names else points
                )
        return cls(times, values)


@dataclass(frozen=True, kw_only=True)
class Task:
    """Weights are costs per planner step. A matrix, in the model's order, replaces the weights by name."""

    goal: Mapping[str, float] = field(default_factory=dict)
    """By state or expression. A state left out should stay as it was at the first plan."""
    reference: Reference | None = None
    """Replaces the goal in the columns that it gives."""
    reference_start: float | None = None
    """When the reference's time is zero, on the beliefs' clock. Default: at the first plan."""
    state_weights: Mapping[str, float] = field(default_factory=dict)
    """Default 1, or 0 for a state without a target on which an expression with a weight depends."""
    expression_weights: Mapping[str, float] = field(default_factory=dict)
    """Default 1 with a target, else 0. Without a target, it should stay as it was at the first plan."""
    control_weights: Mapping[str, float] = field(default_factory=dict)
    """By default, full effort costs 0.1."""
    change_weights: Mapping[str, float] = field(default_factory=dict)
    parameter_weights: Mapping[str, float] = field(default_factory=dict)
    """On the variance in the parameter's coordinate. By default it follows from the tolerance."""
    Q: ArrayLike | None = None
    R: ArrayLike | None = None
    S: ArrayLike | None = None
    T: ArrayLike | None = None
    final_Q: ArrayLike | None = None
    final_S: ArrayLike | None = None
    final_T: ArrayLike | None = None
    probing: bool = True
    curiosity: float = 100.0
    max_deviations: Mapping[str, float] = field(default_factory=dict)
    """By state: how far probing may depart from the task's own trajectory. `inf` lifts the default."""
    max_excitations: Mapping[str, float] = field(default_factory=dict)
    """By control: how far probing may depart from the task's own control. `inf` lifts the default."""
    stochastic: bool = True
    """False plans as if every measurement will be the most likely one (W = 0)."""
    sensor_periods: Mapping[str, float] = field(default_factory=dict)
    """Seconds between samples, by output. Default: the planner's step."""
    position: Sequence[str] = ("x", "y")
    """The two or three states or expressions that the fence and obstacles refer to."""
    fence: float | None = None
    """Radius around the position at the first plan."""
    obstacles: Sequence[Obstacle] = ()
    risk: float = 0.01
    """Accepted probability that one plan breaks a limit, the fence or an obstacle."""

    def build_targets(self, model: Model) -> Reference:
        """The goal merged into the reference. NaN in a state's or expression's column means no target."""
        goal_names = model.state_names + model.expression_names
        for name, value in self.goal.items():
            _require_state_or_expression(model, "task.goal", name)
            if not math.isfinite(value):
                raise ModelError(f"task.goal.{name}: the value must be a finite number")
        (named_goal,) = _complete_quaternions(model, [self.goal], "goal")
        goal = [named_goal.get(name, math.nan) for name in goal_names]
        goal[len(model.states) : len(model.states)] = [0.0] * len(model.controls)
        times, values = self.reference or (np.zeros(1), np.empty((1, 0)))
        values = np.pad(values, ((0, 0), (0, len(goal) - values.shape[1])), constant_values=np.nan)
        return Reference(times, np.where(np.isnan(values), goal, values))

    def get_expression_weights(self, model: Model) -> dict[str, float]:
        """The positive weights with their defaults, in the model's order."""
        for name, weight in self.expression_weights.items():
            if name not in model.expression_names:
                raise ModelError(f"task: {describe_unknown_name('expression', name, model.expression_names)}")
            if not 0 <= weight < math.inf:
                raise ModelError(f"expressions.{name}.weight: give a finite number, zero or more")
        targets = self.build_targets(model).values[0, len(model.states) + len(model.controls) :]
        weights = {
            name: self.expression_weights.get(name, float(not math.isnan(target)))
            for name, target in zip(model.expression_names, targets, strict=True)
        }
        return {name: weight for name, weight in weights.items() if weight > 0}

    def get_state_weights(self, model: Model) -> dict[str, float]:
        """`state_weights` by scalar state, and zero for those that an expression's target must move."""
        scale = COMPONENT_PER_RADIAN**-2
        weights = _split_quaternions(model, dict.fromkeys(model.state_quaternions, 1.0), scale)
        if names := list(self.get_expression_weights(model)):
            is_free = model.trace_expressions(names).get_dependencies().any(axis=0)[: len(model.states)]
            is_free &= np.isnan(self.build_targets(model).values[0, : len(model.states)])
            weights |= {model.state_names[i]: 0.0 for i in np.flatnonzero(is_free)}
        return weights | _split_quaternions(model, self.state_weights, scale)

    def get_max_deviations(self, model: Model) -> dict[str, float]:
        """`max_deviations` by scalar state."""
        return _split_quaternions(model, self.max_deviations, COMPONENT_PER_RADIAN)

    def validate_regions(self, model: Model) -> None:
        """Checks `position` and the obstacles' dimensions, if there is a fence or an obstacle."""
        if self.fence is None and not self.obstacles:
            return
        dimension = len(self.position)
        for name in self.position:
            _require_state_or_expression(model, "task.position", name)
        if dimension not in (2, 3) or len(set(self.position)) < dimension:
            raise ModelError("task.position: give two or three different names")
        for number, (center, _, size) in enumerate(self.obstacles, 1):
            if not 2 <= len(center) <= dimension:
                raise ModelError(
                    f"task.obstacles, entry {number}: center has {len(center)} coordinates and task.position "
                    f"has {dimension}; name a state or expression in task.position for each"
                )
            if any(size) and len(size) != len(center):
                raise ModelError(f"task.obstacles, entry {number}: give size as many numbers as center")


def _require_state_or_expression(model: Model, key: str, name: str) -> None:
    if name in model.state_quaternions:
        raise ModelError(f"{key}: give {name} by its components, {', '.join(get_component_names(name))}")
    if name not in (names := model.state_names + model.expression_names):
        kind = "state or expression" if model.expressions else "state"
        raise ModelError(f"{key}: {describe_unknown_name(kind, name, names)}")


def _split_quaternions(model: Model, values: Mapping[str, float], scale: float) -> dict[str, float]:
    """`values`, where a quaternion's entry is replaced by `scale` times it for each component."""
    result = dict(values)
    for name in model.state_quaternions.keys() & values:
        result |= dict.fromkeys(get_component_names(name), scale * result.pop(name))
    return result


def _complete_quaternions(
    model: Model, rows: Sequence[Mapping[str, float]], key: str
) -> Sequence[Mapping[str, float]]:
    """Each quaternion normalized, with zero for omitted components, and the previous row's sign."""
    for quaternion in model.state_quaternions:
        names, previous, rows = get_component_names(quaternion), np.zeros(4), list(rows)
        for i, row in enumerate(rows):
            if row.keys() & names:
                q = np.array([row.get(name, 0.0) for name in names], dtype=float)
                if not abs((norm := np.linalg.norm(q)) - 1) < _MAX_NORM_ERROR:
                    raise ModelError(
                        f"task.{key}{f', row {i + 1}' if len(rows) > 1 else ''}: {', '.join(names)} have the "
                        f"norm {norm:.3g}; give a unit quaternion. A component left out is zero"
                    )
                previous = q / (-norm if q @ previous < 0 else norm)
                rows[i] = {**row, **dict(zip(names, previous.tolist(), strict=True))}
    return rows
