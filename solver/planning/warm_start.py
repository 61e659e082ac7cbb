"""Prepares a solve: shifts the plans along the time grid, fills the stages, and seeds candidates."""

import math

import numpy as np

from ..compiler.jit import call, compiled, copy, fill
from ..modeling.angles import round_to_turns
from .blocks import FEEDBACK, LANES, OPEN_LOOP
from .candidate_selection import is_basin_hopping
from .candidates import PATTERN_ABOUT_BEST, PATTERN_ABOUT_TARGET, PATTERN_OPEN_LOOP
from .constraints import NO_QUANTITY, read_position
from .deviation import add_nominal_plan, get_nominal_plan, narrow_control_bounds
from .expressions import get_target_column, linearize_quantities, update_home_quantities
from .lanes import copy_entries, copy_lane
from .obstacle_waypoints import select_waypoint
from .workspace import Tuning, Workspace

_STEP_LENGTH_INCREMENT = 1e-6  # the spike in the cost that shortened a step may have passed
_ZERO_DURATION = 1e-30  # s of samples at the first knot, whose belief includes them all; zero would give NaN
_MIN_SEED_STEP_LENGTH = 0.1  # the best plan's may have collapsed on a spike that is far from the seed
_PERTURBATION_PROBABILITY, _MAX_PERTURBATION = 0.7, 0.5  # of a seed in basin hopping; of full effort
_RANDOM_MODULUS = 2**31 - 1

_round_to_turns = compiled(round_to_turns)


@compiled
def get_knot_index(time: float, origin: float, step: float, time_tolerance: float) -> int:
    """The index of the last knot at or before `time`."""
    return math.floor((time + time_tolerance - origin) / step)


@compiled
def prepare_solve(
    w: Workspace, tuning: Tuning, belief: np.ndarray, time: float, first_controls: np.ndarray
) -> bool:
    """Prepare the plans for a solve from `belief`. Returns whether it is a cold start."""
    progress, step = w.progress[0], tuning.step
    for i in range(len(w.home)):
        if not math.isfinite(w.home[i]):
            w.home[i], progress.origin = belief[i], time
    progress.origin = progress.origin if math.isfinite(progress.origin) else time
    index = get_knot_index(time, progress.origin, step, tuning.time_tolerance)
    knot_time = progress.origin + index * step
    first_dt = knot_time + step - time
    is_cold = not progress.planned_at <= time < progress.end
    if is_cold:
        _start_cold(w, tuning, belief, first_controls)
    else:
        elapsed = max(time - max(knot_time, progress.planned_at), 0.0)
        steps = index - get_knot_index(progress.planned_at, progress.origin, step, tuning.time_tolerance)
        _advance_plans(w, steps, elapsed / (elapsed + first_dt))
    if progress.is_budgeted:
        add_nominal_plan(w, 1.0)
        for i in range(w.size):  # the nominal state was chosen to put the belief on the best plan
            w.knots[progress.current, 0, i, progress.best] = belief[w.packed_indices[i]]
    progress.planned_at, progress.end = time, math.nan
    for t in range(len(w.gains)):
        fill(w.gains[t, : w.controls], 0.0)
    first, n, m = w.knots[1 - progress.current, 0], w.size, w.controls
    for i, index in enumerate(w.packed_indices):
        fill(first[i if i < n else i + m], float(belief[index]))
    copy(w.knots[progress.current, 0, n : n + m].flat, first[n : n + m].flat)
    _prepare_kernels(w, tuning, belief, first_dt)
    update_home_quantities(w, tuning)
    if progress.is_budgeted:  # the nominal solve has just filled the stages
        narrow_control_bounds(w, tuning)
    else:
        reference_start = progress.origin if math.isnan(tuning.reference_start) else tuning.reference_start
        _fill_stages(w, tuning, belief, time - reference_start)
    return is_cold


@compiled
def _start_cold(w: Workspace, tuning: Tuning, belief: np.ndarray, first_controls: np.ndarray) -> None:
    """The first lane runs `first_controls` open loop, and the others are marked for seeding."""
    progress, knots, n = w.progress[0], w.knots[0], w.size
    progress.best = progress.current = progress.pattern = 0
    for t in range(len(knots)):
        for i in range(n):
            fill(knots[t, i], float(belief[w.packed_indices[i]]))
        for i in range(w.controls):
            offset = w.holding_controls[i] if tuning.starts_at_equilibrium else 0.0
            fill(knots[t, n + i], offset + (first_controls[min(t, len(first_controls)) - 1, i] if t else 0.0))
    fill(w.plan_covariances, 0.0)
    fill(w.step_lengths, 1.0)
    fill(w.rollout_mode, OPEN_LOOP)
    for lane in range(LANES):
        w.lanes[lane].score = math.inf if lane else 0.0
        w.lanes[lane].age = 0


@compiled
def _advance_plans(w: Workspace, steps: int, fraction: float) -> None:
    """Drop `steps` knots and repeat the last; then move the first by `fraction` of the way to the second."""
    knots, n = w.knots[w.progress[0].current], w.size
    if steps:
        _shift_blocks(knots, steps, n + w.controls)
        _shift_blocks(w.gains, steps, w.gains.shape[1])
    fill(w.rollout_mode, FEEDBACK)
    for lane in range(LANES):
        for i in range(n):
            knots[0, i, lane] += fraction * (knots[1, i, lane] - knots[0, i, lane])
        for i in range(n, n + w.controls):
            knots[0, i, lane] = knots[0, i, w.progress[0].best]
        w.step_lengths[lane] = min(2 * w.step_lengths[lane] + _STEP_LENGTH_INCREMENT, 1.0)


@compiled
def _shift_blocks(blocks: np.ndarray, steps: int, entries: int) -> None:
    for t in range(len(blocks)):
        copy(blocks[min(t + steps, len(blocks) - 1), :entries].flat, blocks[t].flat)


@compiled
def _prepare_kernels(w: Workspace, tuning: Tuning, belief: np.ndarray, first_dt: float) -> None:
    """Evaluate the kernels' loop-invariant parts."""
    passes, step = tuning.passes, tuning.step
    for i, sampled_seconds in enumerate((_ZERO_DURATION, first_dt, step)):
        constants = w.step_constants[i]
        constants[0] = step if i else first_dt
        constants[1], constants[2] = constants[0] / step, sampled_seconds
        copy(belief[len(w.home) : len(w.home) + len(constants) - 3], constants[3:])
        call(passes.forward_prepare, (constants, tuning.settings, tuning.noise, passes.prepared[0, i]))
        call(passes.backward_prepare, (constants, tuning.settings, tuning.noise, passes.prepared[1, i]))


@compiled
def count_rows_before(reference: np.ndarray, time: float, count: int) -> int:
    """The number of rows before `time`, given that `count` are. `np.searchsorted` would load SciPy."""
    stride = 1
    while stride:
        if count + stride <= len(reference) and reference[count + stride - 1, 0] < time:
            count, stride = count + stride, 2 * stride
        else:
            stride //= 2
    return count


@compiled
def _fill_stages(w: Workspace, tuning: Tuning, belief: np.ndarray, time: float) -> None:
    """Fill the stages from the reference. `time` is the first knot's, on the reference's clock."""
    reference, states, m, home = tuning.reference, len(w.home), w.controls, tuning.quantities.home
    knots, best = w.knots[w.progress[0].current], w.progress[0].best
    row = 0
    for t, stage in enumerate(w.stages):
        row = count_rows_before(reference, time, row)
        before, after = reference[max(row - 1, 0)], reference[min(row, len(reference) - 1)]
        fraction = (time - before[0]) / (after[0] - before[0]) if after[0] > before[0] else 0.0
        for i in range(len(before) - 1):
            target = before[1 + i] + fraction * (after[1 + i] - before[1 + i])
            if i < states:
                stage[i] = home[i] if math.isnan(target) else target
            elif i < states + m:
                stage[i] = w.holding_controls[i - states] if math.isnan(target) else target
            else:
                stage[get_target_column(w, i - m)] = home[i - m] if math.isnan(target) else target
        time += w.step_constants[min(t, 1), 0]
        if len(tuning.waypoints):
            linearize_quantities(w, tuning, knots, t)
            point = read_position(tuning.quantities.values, *tuning.position, best)
            waypoint = tuning.waypoints[select_waypoint(tuning.constraints, tuning.waypoints, point)]
            for axis, quantity in enumerate(tuning.position):
                if quantity != NO_QUANTITY:
                    stage[get_target_column(w, quantity)] = waypoint[axis]
    stride = w.stages.shape[1]
    for i in range(2 * w.controls):
        bound = w.control_bounds.flat[i]
        for t in range(len(w.stages)):
            w.stages.flat[t * stride + states + w.controls + i] = bound
    _align_orientation_targets(w, tuning, belief)


@compiled
def _align_orientation_targets(w: Workspace, tuning: Tuning, belief: np.ndarray) -> None:
    """Of the equivalent targets for each angle and quaternion, choose those nearest to the belief."""
    for i in range(len(w.home)):
        if tuning.turning[i]:
            turns = _round_to_turns(belief[i] - w.stages[0, i])
            for stage in w.stages:
                stage[i] += turns
    for first in w.quaternion_indices:
        dot_product = 0.0
        for i in range(first, first + 4):
            dot_product += belief[i] * w.stages[0, i]
        for i in range(first, first + 4 if dot_product < 0 else first):
            for stage in w.stages:
                stage[i] = -stage[i]


@compiled
def seed_lane(w: Workspace, tuning: Tuning, lane: int, horizon: int) -> None:
    """Give a lane the next pattern, as a feed-forward step from its base plan."""
    progress, n, m, states = w.progress[0], w.size, w.controls, len(w.home)
    knots, best, pattern_index = w.knots[progress.current], progress.best, progress.pattern % len(w.patterns)
    pattern, mode = w.patterns[pattern_index], w.pattern_modes[pattern_index]
    if mode == PATTERN_OPEN_LOOP and tuning.starts_at_equilibrium:  # without feedback the robot would fall
        mode = PATTERN_ABOUT_BEST
    is_perturbation = is_basin_hopping(w) and _draw_uniform(w) < _PERTURBATION_PROBABILITY
    if is_perturbation:
        mode = PATTERN_ABOUT_BEST
    progress.pattern += 1
    progress.pending_pattern_count -= 1
    w.lanes[lane].age = 0
    w.step_lengths[lane] = max(w.step_lengths[best], _MIN_SEED_STEP_LENGTH)
    if progress.is_budgeted:
        _seed_within_budget(w, tuning, lane, pattern[:horizon], mode == PATTERN_ABOUT_BEST)
        return
    w.rollout_mode[lane] = OPEN_LOOP if mode == PATTERN_OPEN_LOOP else FEEDBACK
    if mode != PATTERN_OPEN_LOOP:
        copy_entries(knots, best, knots, lane, n + m)
        copy_lane(w.gains, best, w.gains, lane)
    for i in range(m):
        for t in range(horizon):
            w.gains[t, i, lane] = tuning.effort[i] * pattern[t, i]
            if mode != PATTERN_ABOUT_BEST:
                knots[t + 1, n + i, lane] = 0.0 if mode == PATTERN_OPEN_LOOP else w.stages[t, states + i]
    if mode == PATTERN_ABOUT_TARGET:
        for i in range(states):
            for t in range(horizon):
                knots[t, i, lane] = w.stages[t, i]
    if is_perturbation:
        amplitude, first_step = _MAX_PERTURBATION * _draw_uniform(w), _draw_uniform(w) * horizon
        for i in range(m):
            for t in range(horizon):
                noise = amplitude * tuning.effort[i] * (2 * _draw_uniform(w) - 1)
                w.gains[t, i, lane] = noise if t + 1 > first_step else 0.0


@compiled
def _draw_uniform(w: Workspace) -> float:
    """In [0, 1), by the MINSTD generator, whose state is the workspace's own."""
    progress = w.progress[0]
    progress.random_state = progress.random_state * 48271 % _RANDOM_MODULUS
    return progress.random_state / _RANDOM_MODULUS


@compiled
def _seed_within_budget(
    w: Workspace, tuning: Tuning, lane: int, pattern: np.ndarray, about_best: bool
) -> None:
    """The pattern is scaled to max_excitation, and runs under the nominal feedback.

    Once probing has ended, the seed is the nominal plan itself, which descent would reach too slowly.
    """
    knots = w.knots[w.progress[0].current]
    nominal, nominal_best = get_nominal_plan(w)
    is_settling = w.progress[0].is_settling
    if about_best and not is_settling:
        copy_entries(knots, w.progress[0].best, knots, lane, w.size + w.controls)
    else:
        copy_entries(nominal, nominal_best, knots, lane, w.size + w.controls)
    copy_lane(w.nominal_gains, nominal_best, w.gains, lane)
    w.rollout_mode[lane] = FEEDBACK
    for i in range(w.controls):
        amplitude = 0.0 if is_settling else min(tuning.effort[i], tuning.max_excitations[i])
        for t in range(len(pattern)):
            w.gains[t, i, lane] = amplitude * pattern[t, i]
