"""The compiled pass that gives prediction errors and their sensitivities to the unknowns.

With V = d states / d unknowns, a step does V <- A V + df/d unknowns. A sample gives
E = H V + dh/d unknowns, and does V <- V - K E. The gain's dependence on the unknowns is neglected.
"""

import math
from typing import NamedTuple

import numpy as np

from ..compiler.jit import call, compiled, copy, entry_point, fill, get_packed_index
from ..estimation.actuators import (
    EFFORT,
    EFFORT_BY_DELAY,
    EFFORT_BY_LAG,
    clip_gap_start,
    find_command,
    step_actuators,
)
from .layout import Layout

PREDICTION, VARIANCE, ERROR, RATE = range(4)
"""Fields of a residual: ERROR is whitened, and RATE is the prediction's time derivative."""

_BACKLASH_WIDTH = 2.0  # standard deviations of motion that count as a reversal


class PassInputs(NamedTuple):
    propagate: int
    update: int
    layout: Layout
    max_step: float
    start_time: float
    middle_time: float
    events: np.ndarray
    """Rows of (time, outputs), in time order."""
    sample_indices: np.ndarray
    """By event: the row of the results."""
    is_withheld: np.ndarray
    """By sample: whether it is only predicted."""
    commands: np.ndarray
    control_ranges: np.ndarray
    """Two rows: each control's midpoint and half range."""
    noise: np.ndarray
    colored_noise: np.ndarray
    friction_noise: np.ndarray
    offsets: np.ndarray
    columns: np.ndarray
    """By `Layout` index: the column of V, or -1. Indices that share a column are one unknown."""


class Workspace(NamedTuple):
    moments: np.ndarray
    scratch: np.ndarray
    actuators: np.ndarray
    V: np.ndarray
    V_next: np.ndarray
    E: np.ndarray
    jacobian: np.ndarray
    """d next states / d (states, parameters, controls)."""
    decay: np.ndarray
    dt: np.ndarray
    residual: np.ndarray
    H: np.ndarray
    K: np.ndarray
    whitening: np.ndarray
    directions: np.ndarray
    """Two rows, by output: the direction of motion in [-1, 1], and the last prediction."""


@entry_point(nogil=True)
def run_pass(inputs: PassInputs, w: Workspace, residuals: np.ndarray, sensitivities: np.ndarray) -> None:
    """Fill residuals[sample, output, field] and whitened sensitivities[sample, output, column]."""
    time, effort = inputs.start_time, w.actuators[EFFORT]
    cursor = find_command(inputs.commands, time)
    for i in range(len(inputs.events)):
        end, z, sample = inputs.events[i, 0], inputs.events[i, 1:], inputs.sample_indices[i]
        time = clip_gap_start(time, end, inputs.max_step)
        while time < end:
            start = time
            time, cursor = step_actuators(inputs.commands, cursor, w.actuators, start, end, inputs.max_step)
            w.dt[0] = time - start
            arguments = w.moments, effort, w.dt, inputs.noise, inputs.colored_noise, inputs.friction_noise
            call(inputs.propagate, (*arguments, w.scratch, w.jacobian, w.decay))
            if w.V.shape[1]:
                _propagate_sensitivities(inputs, w, time)
            copy(w.scratch, w.moments)
        results = w.scratch, w.residual, w.H, w.K, w.whitening
        call(inputs.update, (w.moments, z, effort, inputs.noise, inputs.offsets, *results))
        if w.V.shape[1]:
            _compute_output_sensitivities(inputs, w, z)
        for j in range(len(z)):
            if math.isfinite(z[j]):
                copy(w.residual[j], residuals[sample, j])
                _add_product(w.whitening[j], w.E, 1.0, sensitivities[sample, j])
        if not inputs.is_withheld[sample]:
            copy(w.scratch, w.moments)
            for row in range(len(w.V)):
                _add_product(w.K[row], w.E, -1.0, w.V[row])


@compiled
def _propagate_sensitivities(inputs: PassInputs, w: Workspace, time: float) -> None:
    layout, columns, actuators = inputs.layout, inputs.columns, w.actuators
    state_count, parameter_count = len(w.jacobian), layout.delay
    P = w.moments[state_count + parameter_count + len(w.decay) :]
    fill(w.V_next, 0.0)
    for i in range(state_count):
        row, jacobian = w.V_next[i], w.jacobian[i]
        _add_product(jacobian[:state_count], w.V, 1.0, row)
        for k in range(parameter_count):
            _add_entry(row, columns[k], jacobian[state_count + k])
        for j in range(actuators.shape[1]):
            B = jacobian[state_count + parameter_count + j]
            midpoint, half_range = inputs.control_ranges[0, j], inputs.control_ranges[1, j]
            by_delay, excursion = B * actuators[EFFORT_BY_DELAY, j], actuators[EFFORT, j] - midpoint
            _add_entry(row, columns[layout.delay + j], by_delay)
            _add_entry(row, columns[layout.stretch], by_delay * (time - inputs.middle_time))
            _add_entry(row, columns[layout.lag + j], B * actuators[EFFORT_BY_LAG, j])
            _add_entry(row, columns[layout.saturation + j], -B * excursion * abs(excursion) / half_range)
    for i in range(state_count):
        column = columns[layout.friction + i]
        if column >= 0:
            # The sign of state i, smoothed by its uncertainty, acts for half the step on the other states.
            sign = w.moments[i] / math.sqrt(w.moments[i] ** 2 + abs(P[get_packed_index(i, i)]) + 1e-300)
            for k in range(state_count):
                w.V_next[k, column] -= sign * w.dt[0] * (w.jacobian[k, i] + (k == i)) / 2
    copy(w.V_next.flat, w.V.flat)
    for j in range(len(w.decay)):
        for k in range(w.V.shape[1]):
            w.V[state_count + j, k] *= w.decay[j]


@compiled
def _compute_output_sensitivities(inputs: PassInputs, w: Workspace, z: np.ndarray) -> None:
    layout, columns, state_count = inputs.layout, inputs.columns, len(w.jacobian)
    for j in range(len(z)):
        row, residual = w.E[j], w.residual[j]
        if not math.isfinite(z[j]):
            fill(row, 0.0)
            continue
        copy(w.V[state_count + j], row)
        _add_product(w.H[j, :state_count], w.V, 1.0, row)
        for k in range(layout.delay):
            _add_entry(row, columns[k], w.H[j, state_count + k])
        _add_entry(row, columns[layout.latency + j], -residual[RATE])
        _add_entry(row, columns[layout.bias + j], 1.0)
        motion = (residual[PREDICTION] - w.directions[1, j]) / (_BACKLASH_WIDTH * residual[VARIANCE] ** 0.5)
        w.directions[0, j] = min(max(w.directions[0, j] + motion, -1.0), 1.0) if motion == motion else 0.0
        w.directions[1, j] = residual[PREDICTION]
        _add_entry(row, columns[layout.backlash + j], -w.directions[0, j])


@compiled
def _add_product(weights: np.ndarray, matrix: np.ndarray, factor: float, result: np.ndarray) -> None:
    """result += factor * weights @ matrix[:len(weights)]."""
    for i in range(len(weights)):
        if weights[i] != 0:
            weight, row = factor * weights[i], matrix[i]
            for column in range(len(result)):
                result[column] += weight * row[column]


@compiled
def _add_entry(row: np.ndarray, column: int, value: float) -> None:
    if column >= 0:
        row[column] += value
