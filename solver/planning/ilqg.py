"""The anytime solver: iLQG on several candidates at once, until convergence or the deadline."""

import math
from enum import IntEnum

import numpy as np

from ..compiler.jit import compiled, entry_point, fill, monotonic
from .blocks import FEEDBACK, LANES
from .candidate_selection import (
    accept_trials,
    are_all_exhausted,
    compute_switch_threshold,
    has_converged,
    is_exhausted,
    select_best_lane,
)
from .constraints import LIMIT
from .lanes import read_lane
from .passes import restore_rejected_lanes, run_backward_pass, run_forward_pass, score_plans
from .penalties import update_margins
from .warm_start import prepare_solve, seed_lane
from .workspace import Tuning, Workspace


class Status(IntEnum):
    CONVERGED = 0
    ITERATION_LIMIT = 1
    DEADLINE = 2
    NOT_FINITE = 3
    """No plan had a finite cost, or the best diverged. There is no policy; the next solve starts cold."""


_CONVERGED, _ITERATION_LIMIT, _DEADLINE, _NOT_FINITE = map(int, Status)
_STIFFNESS = 0.3  # of the plan's cost, for one knot that violates a constraint by one buffer
_MIN_COLD_PATTERNS, _ITERATIONS_PER_COLD_PATTERN = 9, 3  # a higher iteration limit buys a wider search
_MAX_STATE_GROWTH = 1e6  # of 1 + the first value + the target, in magnitude
_MAX_VIOLATION = 2000.0  # in buffers, which is 50 times the range between two limits


@entry_point(nogil=True)
def solve(
    w: Workspace,
    tuning: Tuning,
    belief: np.ndarray,
    time: float,
    first_controls: np.ndarray,
    iterations: int,
    deadline: float,
    policy: np.ndarray,
) -> int:
    """Improve the plans from `belief`, and write the best into `policy`, whose length sets the horizon.

    One iteration is always done.
    """
    progress, horizon = w.progress[0], len(policy) - 1
    progress.iterations = 0
    is_cold = prepare_solve(w, tuning, belief, time, first_controls)
    if is_cold:
        progress.pending_pattern_count = max(_MIN_COLD_PATTERNS, iterations // _ITERATIONS_PER_COLD_PATTERN)
    if is_cold and tuning.starts_at_equilibrium:
        _stabilize_first_plan(w, tuning, horizon)
    for lane in range(LANES):
        if is_exhausted(w, lane):
            seed_lane(w, tuning, lane, horizon)

    run_forward_pass(w, tuning, horizon, False)
    if len(tuning.constraints):
        update_margins(w, tuning, w.knots[progress.current, : horizon + 1])
    cost = w.knots[progress.current, horizon, -2, progress.best]
    progress.stiffness = _STIFFNESS * max(horizon * tuning.effort_cost, cost if cost < math.inf else 0.0)
    progress.switch_threshold = compute_switch_threshold(w, horizon, tuning.has_covariance and not is_cold)
    score_plans(w, tuning, horizon)

    status, start_time, rejected_lanes = _ITERATION_LIMIT, monotonic(), 0
    for iteration in range(1, iterations + 1):
        if rejected_lanes:
            restore_rejected_lanes(w, tuning, horizon, rejected_lanes)
        run_backward_pass(w, tuning, horizon)
        if not select_best_lane(w):
            return _NOT_FINITE
        is_converged = has_converged(w) and progress.pending_pattern_count <= 0
        for lane in range(LANES):
            if 1 < iteration < iterations and not is_converged and is_exhausted(w, lane):
                seed_lane(w, tuning, lane, horizon)
        # Only a further iteration could need the old tape, and the other tape may no longer be cached.
        if iteration < iterations and (is_cold or not is_converged):
            progress.tape = 1 - progress.tape
        run_forward_pass(w, tuning, horizon, False)
        score_plans(w, tuning, horizon)
        rejected_lanes = accept_trials(w, horizon)
        select_best_lane(w)
        now = monotonic()
        progress.iterations, progress.iteration_seconds = iteration, (now - start_time) / iteration
        # Candidates persist between warm solves, so only a cold solve waits for them.
        if is_converged and (not is_cold or are_all_exhausted(w)):
            status = _CONVERGED
            break
        if now + progress.iteration_seconds > deadline:
            status = _DEADLINE
            break
    if _has_diverged(w, tuning, horizon):
        return _NOT_FINITE
    return status if _export_policy(w, time, policy) else _NOT_FINITE


@compiled
def _stabilize_first_plan(w: Workspace, tuning: Tuning, horizon: int) -> None:
    """Give the first lane the feedback that holds the current state, from a backward pass about it."""
    run_forward_pass(w, tuning, horizon, True)
    fill(tuning.margins, 0.0)
    w.progress[0].stiffness = _STIFFNESS * horizon * tuning.effort_cost
    score_plans(w, tuning, horizon)
    run_backward_pass(w, tuning, horizon)
    for t in range(horizon):
        fill(w.gains[t, : w.controls], 0.0)
    fill(w.rollout_mode, FEEDBACK)
    for lane in range(LANES):
        w.lanes[lane].score = math.inf if lane else 0.0


@compiled
def _has_diverged(w: Workspace, tuning: Tuning, horizon: int) -> bool:
    """Whether the best plan's states explode, as with an unstable estimate. Its controls are useless."""
    knots, best, has_diverged = w.knots[w.progress[0].current], w.progress[0].best, False
    for i in range(len(w.home)):
        scale = 1 + abs(knots[0, i, best]) + abs(w.stages[horizon, i])
        has_diverged |= abs(knots[horizon, i, best]) > _MAX_STATE_GROWTH * scale
    for c in tuning.constraints:
        if c.kind == LIMIT and c.first < len(w.home):
            first_violation = max(c.y * (c.x - knots[0, c.first, best]), 0.0)
            for t in range(1, horizon + 1):
                violation = c.y * (c.x - knots[t, c.first, best])
                has_diverged |= violation > first_violation + _MAX_VIOLATION * c.buffer
    return has_diverged


@compiled
def _export_policy(w: Workspace, time: float, policy: np.ndarray) -> bool:
    """Write the best plan as a Policy's table. Returns whether it is finite."""
    knots, best, n, m = w.knots[w.progress[0].current], w.progress[0].best, w.size, w.controls
    horizon = len(policy) - 1
    for t in range(horizon + 1):
        policy[t, 0], time = time, time + w.step_constants[min(t, 1), 0]
    read_lane(knots, best, 0, policy, 1, n)
    read_lane(knots[1:], best, n, policy[:horizon], 1 + n, m)
    gains = w.gains
    if w.progress[0].is_budgeted:  # a disturbance is the task's to answer, and the budget must not limit that
        gains, best = w.nominal_gains, w.nominal_progress[0].best
    for i in range(m):
        read_lane(gains, best, m + i * (n + m), policy[:horizon], 1 + n + m + i * n, n)
    fill(policy[horizon, 1 + n :], 0.0)
    is_finite = True
    for value in policy.flat:
        is_finite &= abs(value) < math.inf
    w.progress[0].end = policy[horizon, 0] if is_finite else math.nan
    return is_finite
