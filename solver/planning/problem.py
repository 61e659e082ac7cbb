"""A task, checked against a model and laid out for the compiled planner."""

import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..compiler.matrices import get_triangle_size, pack_triangle
from ..modeling.equations import get_noise_variances
from ..modeling.model import Model
from ..modeling.tracing import describe_unknown_name
from ..modeling.variables import ModelError
from .blocks import Terms
from .budget import build_budget
from .constraints import (
    NO_QUANTITY,
    build_constraint_table,
    get_constrained_expression_names,
    get_position_indices,
)
from .expression_kernels import UsedExpressions
from .layout import Layout
from .obstacle_waypoints import build_waypoint_table
from .task import Task

DEFAULT_TOLERANCE = 0.02  # of the prior's standard deviation
_FULL_EFFORT_COST = 0.1


class Problem:
    """Immutable, so that one thread can pass it to another."""

    def __init__(self, model: Model, task: Task, step: float) -> None:
        if not model.controls:
            raise ModelError("the planner needs a model with at least one control")
        task.validate_regions(model)
        self.model, self.task = model, task
        states, controls, parameters = model.state_names, model.control_names, model.parameter_names
        limits = model.control_limits
        self.effort = np.nan_to_num(np.abs(limits).max(axis=0), posinf=1.0)
        """The magnitude of each control at full effort."""
        self.noise = get_noise_variances(model)

        self.Q = _validate_matrix(
            "Q", task.Q, np.diag(_order_by_name("state", task.get_state_weights(model), states, 1.0))
        )
        efforts = _order_by_name(
            "control", task.control_weights, controls, _FULL_EFFORT_COST / self.effort**2
        )
        self.R = _validate_matrix("R", task.R, np.diag(efforts))
        if np.linalg.eigvalsh(self.R)[0] <= 0:
            raise ModelError("planner.R: the matrix must be positive definite; raise its diagonal")
        T = _validate_matrix(
            "T", task.T, np.diag(_order_by_name("parameter", task.parameter_weights, parameters, 0.0))
        )
        S = _validate_matrix("S", task.S, self.Q)
        final_Q = _validate_matrix("final_Q", task.final_Q, self.Q)
        final_S = _validate_matrix("final_S", task.final_S, S if task.final_Q is None else final_Q)
        self._weights = (self.Q, S, T), (final_Q, final_S, _validate_matrix("final_T", task.final_T, T))
        self.fixed_weights = [
            weight if task.T is not None or name in task.parameter_weights else None
            for name, weight in zip(parameters, T.diagonal().tolist(), strict=True)
        ]
        """Each parameter's, or None where its tolerance decides."""
        self.has_fixed_weight = [bool(weight) for weight in T.diagonal() + self._weights[1][2].diagonal()]
        """By parameter: whether T or final_T rewards probing for it."""
        self.expression_tolerances = {
            item.name: item.tolerance for item in model.expressions if item.tolerance
        }
        # With a tolerance on an expression, only what was asked for is probed for.
        self.tolerances = [
            parameter.tolerance
            or (math.inf if weight == 0 or self.expression_tolerances else DEFAULT_TOLERANCE * parameter.std)
            for parameter, weight in zip(model.parameters, self.fixed_weights, strict=True)
        ]
        self.switched_parameters = [
            i
            for i, parameter in enumerate(model.parameters)
            if parameter.tolerance and self.has_fixed_weight[i]
        ]
        """Those whose fixed weight applies only until their tolerance is met."""
        has_automatic_weights = None in self.fixed_weights or bool(self.expression_tolerances)
        self.has_tolerances = has_automatic_weights or bool(self.switched_parameters)

        goal_weights, constrained_names = (
            task.get_expression_weights(model),
            get_constrained_expression_names(model, task),
        )
        used_names = [
            name for name in model.expression_names if name in goal_weights or name in constrained_names
        ]
        self.expressions = _classify_expressions(model, used_names, goal_weights, constrained_names)
        self.expression_weights = [goal_weights.get(name, 0.0) for name in used_names]
        is_weighted = (self.Q.diagonal() != 0) | _get_dependencies(model, list(goal_weights))[: len(states)]
        self.budget = build_budget(
            model, task, is_weighted, use_defaults=task.probing and has_automatic_weights
        )
        self._constant_settings = [
            _order_by_name("output", task.sensor_periods, model.output_names, step),
            _order_by_name("control", task.change_weights, controls, 0.0),
            pack_triangle(self.R),
        ]

        self.reference = _build_reference(model, task, used_names)
        """Rows of time, states, feed-forward controls and used expressions.

        NaN stands for the value at `home`, or for the holding control.
        """
        self.turning = np.array([state.turns_freely for state in model.states])
        self.position = get_position_indices(task, [*states, *used_names])
        self.constraints = build_constraint_table(model, task, used_names)
        goals = [task.goal.get(name, math.nan) for name in (*states, *used_names)]
        goal_position = np.array([0.0 if i == NO_QUANTITY else goals[i] for i in self.position])
        has_waypoints = task.obstacles and not task.reference
        self.waypoints = build_waypoint_table(
            self.constraints, goal_position if has_waypoints else np.full(3, np.nan)
        )
        matrices = self.R, *self._weights[0], *self._weights[1]
        self.terms = Terms(
            cross_weights=any(
                np.count_nonzero(matrix) > np.count_nonzero(matrix.diagonal()) for matrix in matrices
            ),
            change_weights=any(task.change_weights.values()),
            jumps=task.stochastic and task.probing,
            penalties=len(self.constraints) > 0 or bool(used_names),
            deviations=len(self.constraints) > 0 or bool(used_names) or self.budget.bounds_states,
            covariance=task.probing,
            cross_information=task.probing and bool(self.expression_tolerances),
            expressions=bool(used_names),
            control_expressions=bool(_get_dependencies(model, used_names)[model.size :].any()),
        )

    def find_probed_parameters(self) -> list[int]:
        """The indices of those whose variance has a weight, or can get one from a tolerance."""
        states = len(self.model.states)
        is_probed = _get_dependencies(self.model, list(self.expression_tolerances))[states : self.model.size]
        is_probed |= np.isfinite(self.tolerances) & [weight is None for weight in self.fixed_weights]
        return np.flatnonzero(is_probed | self.has_fixed_weight).tolist()

    def find_constrained_parameters(self) -> list[int]:
        """The indices of those on which a constrained expression depends."""
        dependencies = _get_dependencies(self.model, get_constrained_expression_names(self.model, self.task))
        return np.flatnonzero(dependencies[len(self.model.states) : self.model.size]).tolist()

    def compute_targets(self, times: ArrayLike, start_time: float, home: np.ndarray) -> np.ndarray:
        """The target states and feed-forward controls, for a run from the states `home` at `start_time`."""
        start = start_time if self.task.reference_start is None else self.task.reference_start
        reference_times, *columns = self.reference.T
        targets = np.transpose(
            [
                np.interp(np.subtract(times, start), reference_times, column)
                for column in columns[: len(home) + len(self.effort)]
            ]
        )
        return np.where(np.isnan(targets), np.concatenate([home, np.zeros(len(self.effort))]), targets)

    def build_settings(
        self, layout: Layout, ignored: Sequence[int], *, probing: bool, jumps: bool
    ) -> np.ndarray:
        """The values of a Settings block, with no weight on the `ignored` parameters."""
        tracked = list(layout.tracked_parameters)
        mask = np.array([probing and i not in ignored for i in tracked], dtype=float)
        weights = [
            pack_triangle(matrix)
            for Q, S, T in self._weights
            for matrix in (Q, S * probing, T[np.ix_(tracked, tracked)] * np.outer(mask, mask))
        ]
        leading = (
            np.zeros(len(tracked) + get_triangle_size(len(tracked))),
            math.tau * self.turning[list(layout.angle_states)],
            [0.5 * (self.task.stochastic and probing and jumps)],
        )
        return np.concatenate([*leading, *self._constant_settings, *weights], dtype=float)


def _get_dependencies(model: Model, expression_names: Sequence[str]) -> np.ndarray:
    """By entry of (y, u): whether any of the expressions depends on it."""
    if not expression_names:
        return np.zeros(model.size + len(model.controls), bool)
    return model.trace_expressions(expression_names).get_dependencies().any(axis=0)


def _classify_expressions(
    model: Model, names: Sequence[str], weighted: Collection[str], constrained: Collection[str]
) -> UsedExpressions | None:
    if not names:
        return None
    traced = model.trace_expressions(names)
    uses_controls = traced.get_dependencies()[:, model.size :].any(axis=1)
    return UsedExpressions(
        traced,
        state_goals=tuple(i for i, name in enumerate(names) if name in weighted and not uses_controls[i]),
        control_goals=tuple(i for i, name in enumerate(names) if name in weighted and uses_controls[i]),
        constrained=tuple(i for i, name in enumerate(names) if name in constrained),
    )


def _build_reference(model: Model, task: Task, expression_names: Sequence[str]) -> np.ndarray:
    times, targets = task.build_targets(model)
    controls = slice(len(model.states), len(model.states) + len(model.controls))
    if model.holding_controls:
        targets[:, controls] = task.reference.values[:, controls] if task.reference else np.nan
    columns = [
        *range(controls.stop),
        *(controls.stop + model.expression_names.index(name) for name in expression_names),
    ]
    return np.ascontiguousarray(np.column_stack([times, targets[:, columns]]))


def _order_by_name(
    kind: str, overrides: Mapping[str, float], names: Sequence[str], default: ArrayLike
) -> np.ndarray:
    values = np.full(len(names), default, dtype=float)
    for name, value in overrides.items():
        if name not in names:
            raise ModelError(f"task: {describe_unknown_name(kind, name, names)}")
        if not np.isfinite(value):
            raise ModelError(f"task: the value for the {kind} {name} must be a finite number")
        values[names.index(name)] = value
    return values


def _validate_matrix(key: str, overrides: ArrayLike | None, default: np.ndarray) -> np.ndarray:
    size = len(default)
    matrix = np.array(default if overrides is None else overrides, dtype=object)
    if matrix.shape != default.shape:
        raise ModelError(f"planner.{key}: give {size} rows of {size} numbers, in the model's order")
    matrix = matrix.astype(float)
    is_symmetric = np.isfinite(matrix).all() and np.allclose(matrix, matrix.T)
    if not is_symmetric or np.linalg.eigvalsh(matrix)[0] < -1e-12 * np.abs(matrix).max():
        raise ModelError(f"planner.{key}: the matrix must be symmetric and positive semidefinite")
    return matrix
