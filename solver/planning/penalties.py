"""The penalties that enforce the chance constraints.

If the true y has covariance C about the plan, then d >= z sqrt(g'C g), with g = dd/dy, holds with the
probability of the normal quantile z. A quadratic penalty begins one buffer before that boundary, with a soft
layer and then a stiff one. An inactive penalty has no curvature, so with the stiff layer alone the line
search would collapse at the boundary.
"""

import math
from typing import Any

import numpy as np

from ..compiler.jit import compiled, get_packed_index
from .blocks import LANES
from .constraints import NO_QUANTITY, compute_clearance
from .expressions import linearize_quantities
from .workspace import Tuning, Workspace

_LAYERS = ((0.0, 0.01), (0.5, 1.0))
"""Each layer's onset, in buffers of violation, and its fraction of the stiffness."""


@compiled
def update_margins(w: Workspace, tuning: Tuning, knots: np.ndarray) -> None:
    """Set z sqrt(g'C g) by knot and constraint, along the best plan. It then stays fixed for the solve.

    A margin that the robot is already inside would demand a retreat at full effort. So each constraint has a
    ceiling, which starts at the current clearance and rises slowly; it never falls below a margin in use.
    """
    progress, margins, ceilings = w.progress[0], tuning.margins, tuning.margin_ceilings
    rise = tuning.margin_rise_per_step
    for t in range(len(knots)):
        linearize_quantities(w, tuning, knots, t)
        for index, c in enumerate(tuning.constraints):
            clearance = compute_clearance(c, tuning.quantities.values, progress.best, tuning.quantities.home)
            margin = tuning.quantile * math.sqrt(abs(_compute_variance(w, tuning, c, clearance, t)))
            margin = margin if margin < c.max_margin else c.max_margin
            ceiling = ceilings[index]
            if t == 0:
                elapsed_steps = max(progress.planned_at - ceiling.time, 0.0) / tuning.step
                risen = min(ceiling.value, ceiling.largest_margin) + rise * c.max_margin * elapsed_steps
                available = math.inf if c.uses_controls else clearance[0] - c.buffer
                ceiling.value = available if available > risen else risen
                ceiling.time, ceiling.largest_margin = progress.planned_at, 0.0
            ceiling.largest_margin = max(ceiling.largest_margin, margin)
            margins[t, index] = min(margin, ceiling.value + rise * c.max_margin * t)


@compiled
def _compute_variance(
    w: Workspace, tuning: Tuning, constraint: Any, clearance: tuple[float, ...], t: int
) -> float:
    """g'C g at knot `t` of the best plan."""
    C, g = w.plan_covariances[t], tuning.quantities.gradient
    if constraint.first < len(w.home) and constraint.second == NO_QUANTITY:
        return C[get_packed_index(constraint.first, constraint.first)]
    _chain_gradient(constraint, clearance, tuning, w.progress[0].best)
    variance = 0.0
    for i in range(w.size):
        for j in range(i + 1 if g[i] != 0 else 0):
            variance += (1 if i == j else 2) * g[i] * g[j] * C[get_packed_index(i, j)]
    return variance


@compiled
def add_constraint_penalties(w: Workspace, tuning: Tuning, knots: np.ndarray) -> None:
    """Add to the Penalty blocks by Gauss-Newton, and to each lane's running cost."""
    horizon, g, stiffness = len(knots) - 1, tuning.quantities.gradient, w.progress[0].stiffness
    values, home = tuning.quantities.values, tuning.quantities.home
    for t in range(horizon + 1):
        linearize_quantities(w, tuning, knots, t)
        for index, c in enumerate(tuning.constraints):
            if t == (horizon if c.uses_controls else 0):  # no control follows the last; none moves the first
                continue
            for lane in range(LANES):
                clearance = compute_clearance(c, values, lane, home)
                violation = c.buffer + tuning.margins[t, index] - clearance[0]
                if violation <= 0:
                    continue
                cost, slope, curvature = evaluate_penalty(violation, c.buffer)
                w.running_costs[lane] += stiffness * cost if violation > 0 else math.nan
                _chain_gradient(c, clearance, tuning, lane)
                penalty = w.control_penalties[t] if c.uses_controls else w.penalties[t]
                for i in range(len(g)):
                    if g[i] != 0:
                        penalty[i, lane] -= stiffness * slope * g[i]
                        for j in range(i + 1):
                            penalty[len(g) + get_packed_index(i, j), lane] += (
                                stiffness * curvature * g[i] * g[j]
                            )


@compiled
def _chain_gradient(constraint: Any, clearance: tuple[float, ...], tuning: Tuning, lane: int) -> None:
    """Set `quantities.gradient` to dd/d(y, u)."""
    c, jacobian, g = constraint, tuning.quantities.jacobian, tuning.quantities.gradient
    for i in range(len(g)):
        g[i] = clearance[1] * jacobian[c.first, i, lane]
        if c.second != NO_QUANTITY:
            g[i] += clearance[2] * jacobian[c.second, i, lane]
        if c.third != NO_QUANTITY:
            g[i] += clearance[3] * jacobian[c.third, i, lane]


@compiled
def evaluate_penalty(violation: float, buffer: float) -> tuple[float, float, float]:
    """The penalty at unit stiffness, and its first and second derivatives."""
    cost = slope = curvature = 0.0
    for onset, relative_stiffness in _LAYERS:
        depth, weight = violation - onset * buffer, relative_stiffness / buffer**2
        if depth > 0:
            cost += weight * depth**2
            slope += 2 * weight * depth
            curvature += 2 * weight
    return cost, slope, curvature
