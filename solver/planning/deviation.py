"""Compiled terms that hold a plan within the probing budget of the nominal plan."""

import math

import numpy as np

from ..compiler.jit import call, compiled, entry_point, get_packed_index
from .blocks import LANES
from .penalties import evaluate_penalty
from .workspace import Tuning, Workspace

_BUFFER = 0.2  # of max_deviation; wide, because a probing plan presses against this constraint throughout


@compiled
def get_nominal_plan(w: Workspace) -> tuple[np.ndarray, int]:
    """The knots of the nominal solve, and its best lane."""
    progress = w.nominal_progress[0]
    return w.nominal_knots[progress.current], progress.best


@compiled
def add_nominal_plan(w: Workspace, factor: float) -> None:
    """Add `factor` times the nominal means and controls to every lane's plan."""
    (nominal, best), knots = get_nominal_plan(w), w.knots[w.progress[0].current]
    for t in range(len(knots)):
        for i in range(w.size + w.controls):
            offset = factor * nominal[t, i, best]
            for lane in range(LANES):
                knots[t, i, lane] += offset


@entry_point(nogil=False)
def subtract_nominal_plan(w: Workspace) -> None:
    """The next budgeted solve adds the new nominal plan, so its warm start already rejects disturbances."""
    add_nominal_plan(w, -1.0)


@compiled
def narrow_control_bounds(w: Workspace, tuning: Tuning) -> None:
    """Intersect each stage's bounds with the nominal control +- max_excitation."""
    nominal, best = get_nominal_plan(w)
    m, first = w.controls, len(w.home) + w.controls
    for t in range(len(nominal) - 1):
        stage = w.stages[t]
        for i in range(m):
            control, excitation = nominal[t + 1, w.size + i, best], tuning.max_excitations[i]
            stage[first + i] = max(stage[first + i], control - excitation)
            stage[first + m + i] = min(stage[first + m + i], control + excitation)


@compiled
def penalize_deviations(w: Workspace, tuning: Tuning, knots: np.ndarray) -> None:
    """Add the penalty on |x - nominal x| near max_deviation to the Penalty blocks and running costs."""
    nominal, best = get_nominal_plan(w)
    state_count, stiffness = len(w.home), w.progress[0].stiffness
    for i in range(state_count):
        buffer = _BUFFER * tuning.max_deviations[i]
        if buffer == math.inf:
            continue
        onset, diagonal = tuning.max_deviations[i] - buffer, w.size + w.controls + get_packed_index(i, i)
        for t in range(1, len(knots)):
            for lane in range(LANES):
                deviation = knots[t, i, lane] - nominal[t, i, best]
                if abs(deviation) > onset:
                    cost, slope, curvature = evaluate_penalty(abs(deviation) - onset, buffer)
                    w.running_costs[lane] += stiffness * cost
                    w.penalties[t, i, lane] += math.copysign(stiffness * slope, deviation)
                    w.penalties[t, diagonal, lane] += stiffness * curvature


@entry_point(nogil=False)
def subtract_deviation(
    advance_kernel: int,
    table: np.ndarray,
    nominal_table: np.ndarray,
    time: float,
    fraction: float,
    mean: np.ndarray,
    state_count: int,
    scratch: np.ndarray,
) -> None:
    """Subtract from the states in `mean` a `fraction` of the difference at `time` between two policy tables.

    Both are integrated from the knot before: the error of interpolating would act as a disturbance.
    `scratch` has three rows of the length of the tables' y.
    """
    t, size = 0, scratch.shape[1]
    while t < len(table) - 2 and table[t + 1, 0] <= time:
        t += 1
    probing, nominal, seconds = scratch[0], scratch[1], scratch[2]
    seconds[0] = time - table[t, 0]
    call(advance_kernel, (table[t, 1:], table[t, 1 + size :], seconds, mean, probing))
    call(advance_kernel, (nominal_table[t, 1:], nominal_table[t, 1 + size :], seconds, mean, nominal))
    for i in range(state_count):
        mean[i] -= fraction * (probing[i] - nominal[i])


@entry_point(nogil=False)
def get_peak_usage(table: np.ndarray, nominal_table: np.ndarray, column: int, bounds: np.ndarray) -> float:
    """The largest |table - nominal_table| / bounds, over all rows and the columns from `column` on."""
    peak = 0.0
    for t in range(len(table)):
        for i in range(len(bounds)):
            peak = max(peak, abs(table[t, column + i] - nominal_table[t, column + i]) / bounds[i])
    return peak
