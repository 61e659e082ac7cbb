"""The expressions of a task along a plan: their values, gradients and goal costs.

A *quantity* is a state or a used expression, indexed in that order.
"""

import numpy as np

from ..compiler.jit import call, compiled, copy, fill
from .blocks import LANES
from .workspace import Tuning, Workspace


@compiled
def linearize_quantities(w: Workspace, tuning: Tuning, knots: np.ndarray, t: int) -> None:
    """Set `values` and `jacobian` of `tuning.quantities` at knot `t`, for what the constraints read."""
    quantities = tuning.quantities
    if quantities.has_constrained_expressions:
        inputs = knots[t], knots[min(t + 1, len(knots) - 1), w.size :], w.step_constants[1]
        call(quantities.linearize, (*inputs, quantities.values, quantities.jacobian))
    else:
        copy(knots[t, : len(w.home)].flat, quantities.values.flat)


@compiled
def update_home_quantities(w: Workspace, tuning: Tuning) -> None:
    """At the home states, with the current parameters: so a better estimate does not move the robot."""
    quantities, n = tuning.quantities, w.size
    point = quantities.home_point
    for i in range(len(w.home)):
        quantities.home[i] = w.home[i]
    if len(quantities.home) > len(w.home):
        for i in range(len(w.home)):
            fill(point[i], w.home[i])
        for i in range(w.controls):
            fill(point[n + i], w.holding_controls[i])
        call(
            quantities.linearize,
            (point, point[n:], w.step_constants[1], quantities.values, quantities.jacobian),
        )
        for i in range(len(w.home), len(quantities.home)):
            quantities.home[i] = quantities.values[i, 0]


@compiled
def get_target_column(w: Workspace, quantity: int) -> int:
    """In a row of `stages`."""
    return quantity if quantity < len(w.home) else quantity + 3 * w.controls


@compiled
def write_goal_costs(w: Workspace, tuning: Tuning, knots: np.ndarray) -> None:
    """Write the goals' Penalty blocks, which must be zero before, and add their costs to `running_costs`."""
    quantities, horizon = tuning.quantities, len(knots) - 1
    cost = quantities.values[0]
    for t in range(horizon + 1):
        controls = knots[min(t + 1, horizon), w.size :]
        inputs = knots[t], controls, w.stages[t], w.step_constants[min(t, 2)], tuning.goal_settings
        if quantities.state_goals and t > 0:
            call(quantities.state_goals, (*inputs, cost, w.penalties[t], quantities.goal_weights[t]))
            for lane in range(LANES):
                w.running_costs[lane] += cost[lane]
        if quantities.control_goals and t < horizon:
            results = cost, w.control_penalties[t], quantities.goal_weights[t]
            call(quantities.control_goals, (*inputs, *results))
            for lane in range(LANES):
                w.running_costs[lane] += cost[lane]
