"""The three parts of an iteration, each over all knots and lanes."""

import math

from ..compiler.jit import call, compiled, copy, fill
from .blocks import DESCENT, LANES
from .deviation import penalize_deviations
from .expressions import write_goal_costs
from .lanes import copy_lane
from .penalties import add_constraint_penalties
from .workspace import Tuning, Workspace

_ROUNDING_TOLERANCE = 1e-6  # of the cost of one step at full effort
_KNOT_COST_FRACTION = 0.025  # of the cost: the change through one knot's information that a step trusts


@compiled
def _has_penalties(w: Workspace, tuning: Tuning) -> bool:
    return len(tuning.constraints) > 0 or tuning.quantities.linearize != 0 or w.progress[0].is_budgeted != 0


@compiled
def _validate_score(running_cost: float, total: float, tuning: Tuning) -> float:
    """`total`, or infinity if the plan has diverged.

    The running cost and the remainder are both expectations of squares. Either is negative only where
    cancellation along a diverging rollout has left the covariance or the value's Hessian indefinite.
    """
    tolerance = _ROUNDING_TOLERANCE * tuning.effort_cost
    is_valid = running_cost >= -tolerance and total >= running_cost * (1 - _ROUNDING_TOLERANCE) - tolerance
    return max(total, 0.0) if is_valid else math.inf


@compiled
def run_forward_pass(w: Workspace, tuning: Tuning, horizon: int, holds_states: bool) -> None:
    """Roll out the gains from the first knot. The trials become the current plans.

    With `holds_states`, every step starts from the first knot's states, which gives a trajectory to linearize
    about where an open-loop rollout would fall.
    """
    progress, passes = w.progress[0], tuning.passes
    old = w.knots[progress.current]
    progress.current = 1 - progress.current
    new, tape = w.knots[progress.current], passes.tapes[progress.tape]
    for t in range(horizon):
        plan = (
            new[t],
            old[t],
            old[t + 1],
            w.gains[t],
            w.control_quadratics[t],
            w.curvatures[t],
            w.rollout_mode,
        )
        call(passes.forward, (*plan, w.stages[t], passes.prepared[0, min(t, 2)], new[t + 1], tape[t]))
        if holds_states:
            copy(new[0, : len(w.home)].flat, new[t + 1].flat)
    copy(new[0].flat, old[0].flat)  # the next trials start from the belief, whatever their base plan was


@compiled
def score_plans(w: Workspace, tuning: Tuning, horizon: int) -> None:
    """Sum each plan's cost with the S of its last backward pass, and set the terminal value."""
    knots, value = w.knots[w.progress[0].current, : horizon + 1], w.values[horizon % 2]
    for lane in range(LANES):
        w.running_costs[lane] = knots[horizon, -2, lane]
    if _has_penalties(w, tuning):
        for t in range(horizon + 1):
            fill(w.penalties[t, : tuning.quantities.penalty_size], 0.0)
        if tuning.quantities.has_control_expressions:
            fill(w.control_penalties, 0.0)
        if tuning.quantities.linearize:
            write_goal_costs(w, tuning, knots)
        if len(tuning.constraints):
            add_constraint_penalties(w, tuning, knots)
        if w.progress[0].is_budgeted:
            penalize_deviations(w, tuning, knots)
    shared = w.stages[horizon], w.step_constants[min(horizon, 2)], tuning.settings, tuning.noise
    call(tuning.passes.final, (knots[horizon], *shared, value, w.curvatures[horizon]))
    for lane in range(LANES):
        total = w.running_costs[lane] + knots[horizon, -1, lane] + value[0, lane]
        w.lanes[lane].trial_score = _validate_score(w.running_costs[lane], total, tuning)


@compiled
def restore_rejected_lanes(w: Workspace, tuning: Tuning, horizon: int, rejected_lanes: int) -> None:
    """Restore the tapes of the lanes in this bit mask. Most solves end without needing it."""
    tapes, current = tuning.passes.tapes, w.progress[0].tape
    for lane in range(LANES):
        if rejected_lanes >> lane & 1:
            copy_lane(tapes[1 - current], lane, tapes[current], lane)
    score_plans(w, tuning, horizon)


@compiled
def run_backward_pass(w: Workspace, tuning: Tuning, horizon: int) -> None:
    """Compute the gains, and score each plan with its own S. Call `score_plans` first."""
    progress, passes = w.progress[0], tuning.passes
    knots, tape = w.knots[progress.current], passes.tapes[progress.tape]
    next_value, value = w.values[horizon % 2], w.values[1 - horizon % 2]
    for lane in range(LANES):
        cost = max(float(w.running_costs[lane]), _ROUNDING_TOLERANCE * tuning.effort_cost)
        w.information_curvatures[lane] = min(float(w.step_lengths[lane]), 1.0) / (_KNOT_COST_FRACTION * cost)
    has_penalties, quantities = _has_penalties(w, tuning), tuning.quantities
    for i in range(len(w.home)):
        for lane in range(LANES):
            next_value[2 + i, lane] *= w.step_lengths[lane]
    for t in range(horizon - 1, -1, -1):
        penalty = w.penalties[t + 1 if has_penalties else 0]  # the first stays zero
        control_penalty = w.control_penalties[t] if quantities.has_control_expressions else w.penalties[0]
        goal_weight = quantities.goal_weights[t + 1 if quantities.state_goals else 0]
        terms = penalty, control_penalty, goal_weight, w.step_lengths, w.information_curvatures
        plan = knots[t], knots[t + 1], next_value, w.curvatures[t + 1], *terms
        results = value, w.curvatures[t], w.gains[t], w.control_quadratics[t], tape[t]
        call(passes.backward, (*plan, w.stages[t], passes.prepared[1, min(t, 2)], *results))
        next_value, value = value, next_value
    fill(w.rollout_mode, DESCENT)
    for i in range(LANES):
        lane = w.lanes[i]
        lane.score = _validate_score(w.running_costs[i], w.running_costs[i] + next_value[0, i], tuning)
        lane.predicted_decrease = -next_value[1, i] / w.step_lengths[i]
        if not math.isfinite(lane.score + lane.predicted_decrease):
            lane.score = math.inf
