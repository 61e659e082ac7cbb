"""The table of chance constraints: limits on states and expressions, the fence and obstacles.

Each has a clearance d(p) that must stay positive, where p is one to three quantities: states or expressions.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

import numpy as np

from ..compiler.jit import compiled
from ..modeling.geometry import compute_box_distance
from ..modeling.model import Model
from .task import Task

LIMIT, FENCE, OBSTACLE = range(3)
NO_QUANTITY = -1

CONSTRAINT = np.dtype(
    [
        ("kind", int),
        ("uses_controls", int),
        ("first", int),  # the quantities that it reads
        ("second", int),
        ("third", int),
        ("x", float),  # an obstacle's center, or a limit's value
        ("y", float),  # or, for a limit, 1 if it is a lower one and else -1
        ("z", float),
        ("half_x", float),
        ("half_y", float),
        ("half_z", float),
        ("radius", float),
        ("buffer", float),
        ("max_margin", float),  # so that an uncertain belief still leaves a feasible region
    ]
)
_BUFFER = 0.05  # of the constraint's size
_MAX_INTERIOR_MARGIN, _MAX_OBSTACLE_MARGIN = 0.7, 2.0  # of the constraint's size
# With holding controls, as an arm has: a margin of most of a joint's range would drive it from its pose.
_MAX_HELD_MARGIN = 0.1

_compute_box_distance = compiled(compute_box_distance)


def get_constrained_expression_names(model: Model, task: Task) -> list[str]:
    coordinates = task.position if task.fence is not None or task.obstacles else ()
    return [
        expression.name
        for expression in model.expressions
        if expression.name in coordinates or any(map(math.isfinite, expression.limits))
    ]


def get_position_indices(task: Task, quantity_names: Sequence[str]) -> tuple[int, int, int]:
    has_regions = task.fence is not None or task.obstacles
    indices = [quantity_names.index(name) for name in task.position] if has_regions else []
    first, second, third = [*indices, *3 * [NO_QUANTITY]][:3]
    return first, second, third


def build_constraint_table(model: Model, task: Task, expression_names: Sequence[str] = ()) -> np.ndarray:
    """The quantities are the states, then `expression_names`, which must include every constrained one."""
    variables: list[Any] = [*model.states]
    uses_controls, travels = [False] * len(variables), [0.0] * len(variables)
    if expression_names:
        traced = model.trace_expressions(expression_names)
        variables += [model.expressions[model.expression_names.index(name)] for name in expression_names]
        uses_controls += traced.get_dependencies()[:, model.size :].any(axis=1).tolist()
        initial_values = traced.function(model.initial_mean, model.neutral_controls).elements()
        travels += [
            min(abs(value - limit) for limit in variable.limits) if math.isfinite(value) else 0.0
            for variable, value in zip(variables[len(travels) :], initial_values, strict=True)
        ]

    table = []
    for i, variable in enumerate(variables):
        span, head = variable.limits[1] - variable.limits[0], (LIMIT, uses_controls[i], i, *2 * [NO_QUANTITY])
        max_margin = (
            _MAX_HELD_MARGIN if model.holding_controls and i < len(model.states) else _MAX_INTERIOR_MARGIN
        )
        for limit, side in zip(variable.limits, (1, -1), strict=True):
            if math.isfinite(limit):
                size = span / 2 if math.isfinite(span) else max(abs(limit), travels[i] / 2) or 1.0
                table.append((*head, limit, side, 0, 0, 0, 0, 0, _BUFFER * size, max_margin * size))
    position = get_position_indices(task, [variable.name for variable in variables])
    head = any(uses_controls[i] for i in position if i != NO_QUANTITY), *position
    if (size := task.fence) is not None:
        table.append((FENCE, *head, 0, 0, 0, 0, 0, 0, size, _BUFFER * size, _MAX_INTERIOR_MARGIN * size))
    for obstacle in task.obstacles:
        center, half_size = obstacle.get_box()
        size = obstacle.radius + half_size[: len(obstacle.center)].mean()
        shape = *center, *half_size, obstacle.radius
        table.append((OBSTACLE, *head, *shape, _BUFFER * size, _MAX_OBSTACLE_MARGIN * size))
    return np.array(table, CONSTRAINT)


def compute_quantile(risk: float, count: int) -> float:
    """z such that `count` events, each beyond z standard deviations, together stay under `risk` (Boole)."""
    return -NormalDist().inv_cdf(risk / max(count, 1))


@compiled
def read_position(values: np.ndarray, first: int, second: int, third: int, lane: int) -> tuple[float, ...]:
    """From values by quantity and lane. A coordinate without a quantity is zero."""
    y = 0.0 if second == NO_QUANTITY else values[second, lane]
    return values[first, lane], y, 0.0 if third == NO_QUANTITY else values[third, lane]


@compiled
def compute_obstacle_clearance(obstacle: Any, x: float, y: float, z: float) -> tuple[float, ...]:
    """d and its gradient."""
    c = obstacle
    d, n_x, n_y, n_z = _compute_box_distance(x - c.x, y - c.y, z - c.z, c.half_x, c.half_y, c.half_z)
    return d - c.radius, n_x, n_y, n_z


@compiled
def compute_clearance(constraint: Any, values: np.ndarray, lane: int, home: np.ndarray) -> tuple[float, ...]:
    """d and its gradient in the constraint's three quantities. `home` is by quantity."""
    c = constraint
    if c.kind == LIMIT:
        return c.y * (values[c.first, lane] - c.x), c.y, 0.0, 0.0
    x, y, z = read_position(values, c.first, c.second, c.third, lane)
    if c.kind == OBSTACLE:
        return compute_obstacle_clearance(c, x, y, z)
    dx, dy = x - float(home[c.first]), y - float(home[c.second])
    dz = 0.0 if c.third == NO_QUANTITY else z - float(home[c.third])
    distance = math.sqrt(dx * dx + dy * dy + dz * dz) + 1e-12
    return c.radius - distance, -dx / distance, -dy / distance, -dz / distance
