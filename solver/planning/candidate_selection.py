"""Line-search acceptance, best-candidate selection and candidate replacement."""

import math

from ..compiler.jit import compiled, get_packed_index
from .blocks import DESCENT, LANES
from .lanes import copy_lane
from .workspace import Workspace

_CONVERGENCE_TOLERANCE = 1e-4  # of the score
_SWITCH_MARGIN = 0.1  # of the score, for a plan that removes all of a parameter's variance
_LOOKAHEAD_STEPS = 4.0  # a candidate is kept while this many predicted decreases would make it the best
_MAX_TRUSTED_DECREASE = 0.1  # of the score
_MAX_CANDIDATE_INCREASE = 1.0  # of the score
_STALLED_STEP_LENGTH = 0.01
_MIN_STEP_LENGTH, _MAX_STEP_LENGTH = 1e-10, 3.0  # above 1 helps where the cost is concave
_BASIN_HOPPING_START, _BASIN_HOPPING_AGE = 24, 7  # iterations: of the solve, and of each candidate


@compiled
def accept_trials(w: Workspace, horizon: int) -> int:
    """Keep each trial that scores lower. The step length moves to a fitted parabola's minimum.

    A candidate other than the best also keeps a somewhat worse trial, which saves a copy.
    Returns a bit mask of the lanes whose trial was rejected.
    """
    progress, rejected_lanes = w.progress[0], 0
    old, new = 1 - progress.current, progress.current
    for i in range(LANES):
        lane = w.lanes[i]
        if w.rollout_mode[i] != DESCENT:  # just seeded
            lane.score = math.inf  # until its own backward pass
            continue
        lane.age += 1
        decrease = lane.score - lane.trial_score
        overshoot = 2 - decrease / lane.predicted_decrease
        overshoot = min(max(overshoot, 0.3), 10.0) if math.isfinite(overshoot) else 10.0
        if not decrease > 0:  # a step that reaches the bounds shortens only at a far smaller length
            overshoot *= max(lane.predicted_decrease / (_MAX_TRUSTED_DECREASE * lane.score), 1.0)
        rounding_level = 1e-3 * _CONVERGENCE_TOLERANCE * lane.score
        if lane.predicted_decrease > rounding_level:
            w.step_lengths[i] = min(max(w.step_lengths[i] / overshoot, _MIN_STEP_LENGTH), _MAX_STEP_LENGTH)
        elif lane.predicted_decrease < 0:
            w.step_lengths[i] = max(w.step_lengths[i] / 4, _MIN_STEP_LENGTH)
        if decrease > -(1e-12 if i == progress.best else _MAX_CANDIDATE_INCREASE) * lane.score:
            lane.score = lane.trial_score
        else:
            copy_lane(w.knots[old], i, w.knots[new, : horizon + 1], i)
            rejected_lanes |= 1 << i
    return rejected_lanes


@compiled
def select_best_lane(w: Workspace) -> bool:
    progress = w.progress[0]
    for lane in range(LANES):
        if w.lanes[lane].score < w.lanes[progress.best].score * progress.switch_threshold:
            progress.best = lane
    return w.lanes[progress.best].score < math.inf


@compiled
def compute_switch_threshold(w: Workspace, horizon: int, has_hysteresis: bool) -> float:
    """The fraction of the best score below which another candidate replaces it."""
    margin = _SWITCH_MARGIN * _get_variance_reduction(w, horizon) if has_hysteresis else 0.0
    return 1 - _CONVERGENCE_TOLERANCE - margin


@compiled
def _get_variance_reduction(w: Workspace, horizon: int) -> float:
    """The largest fraction of a parameter's variance that the best plan removes.

    The larger it is, the more all scores are about to change, and the less a small lead justifies a switch.
    """
    knots, best, fraction = w.knots[w.progress[0].current], w.progress[0].best, 0.0
    for i in range(len(w.home), w.size):
        entry = w.size + w.controls + get_packed_index(i, i)
        removed = 1 - knots[horizon, entry, best] / knots[0, entry, best]
        fraction = removed if removed > fraction else fraction
    return fraction


@compiled
def has_converged(w: Workspace) -> bool:
    """Tests the best plan. A step shortened by a spike in the cost does not count as convergence."""
    best = w.progress[0].best
    scale = min(float(w.step_lengths[best]) / _STALLED_STEP_LENGTH, 1.0)
    return _is_decrease_below(w, best, scale * _CONVERGENCE_TOLERANCE)


@compiled
def is_basin_hopping(w: Workspace) -> bool:
    """A solve this long has tried the basic patterns, so it also searches about its best plan."""
    return w.progress[0].iterations >= _BASIN_HOPPING_START


@compiled
def is_exhausted(w: Workspace, i: int) -> bool:
    """Whether a candidate other than the best should be replaced by a new seed."""
    lane, best = w.lanes[i], int(w.progress[0].best)
    if i == best or lane.score == math.inf:
        return i != best
    is_dominated = (
        lane.score - _LOOKAHEAD_STEPS * lane.predicted_decrease
        > w.lanes[best].score * w.progress[0].switch_threshold
    )
    min_age = _BASIN_HOPPING_AGE if is_basin_hopping(w) else 1
    return lane.age >= min_age and (is_dominated or _is_decrease_below(w, i, _CONVERGENCE_TOLERANCE))


@compiled
def are_all_exhausted(w: Workspace) -> bool:
    count = 0
    for lane in range(LANES):
        count += is_exhausted(w, lane)
    return count == LANES - 1


@compiled
def _is_decrease_below(w: Workspace, lane: int, fraction: float) -> bool:
    return abs(w.lanes[lane].predicted_decrease) <= fraction * w.lanes[lane].score
