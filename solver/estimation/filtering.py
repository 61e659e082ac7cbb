"""The joint EKF's loop over sample rows (Webb et al., Eqs. 8 to 12 and 18 to 22)."""

import math
from typing import NamedTuple

import numpy as np

from ..compiler.jit import call, compiled, copy, entry_point, fill, get_packed_index
from ..compiler.matrices import get_triangle_size
from ..compiler.native import compile_kernels
from ..modeling.equations import get_noise_variances
from ..modeling.model import Model
from .actuators import EFFORT, RESPONSE, WORKSPACE_ROW_COUNT, clip_gap_start, find_command, step_actuators
from .history import LEARNING, OUTPUTS, STATES_ONLY, STATUS, TIME, UNGATED, get_belief_offset
from .kernels import build_filter_kernels
from .sensors import align_quaternions, clip_magnitude, gate_sample, is_lost, unwrap_angle

# Why `filter_rows` returned. Except for DONE, the caller repairs the belief and the row runs again.
DONE, UNINITIALIZED, LOST, DIVERGED = range(4)

SCORE_WINDOWS = (8, 32, 128, 512)
"""Row counts over which the parameter scores are summed, for changes from abrupt to slight."""
_MAX_SCORED_SURPRISE = 3.0  # so that a few outliers do not look like a change


class Filter(NamedTuple):
    """A model's kernels, settings and workspace. Snapshots are laid out as in `History`."""

    predict: int
    expect: int
    correct: int
    state_count: int
    belief_offset: int
    max_step: float
    gate: float
    robust: bool
    noise: np.ndarray
    friction_noise: np.ndarray
    """Two rows, by state: the levels and widths of `FrictionNoise`."""
    max_variances: np.ndarray
    """Drift does not raise a parameter's variance above these."""
    limits: np.ndarray
    is_learned: np.ndarray
    """1 for each parameter that samples update, else 0."""
    bias: np.ndarray
    actuators: np.ndarray
    control_gains: np.ndarray
    """Factors on the efforts: 1, except under a failure hypothesis."""
    zeros: np.ndarray
    dt: np.ndarray
    scratch: np.ndarray
    expected: np.ndarray
    """Each output's prediction, then each one's standard deviation."""
    innovation: np.ndarray
    """Each output's innovation, then 1 or 0 for whether it is present."""
    last_innovations: np.ndarray
    """By output: the last new sample minus its prediction, whether or not the gate accepted it."""
    scores: np.ndarray
    """Each parameter's score for the last row, then each one's information."""
    peaks: np.ndarray
    """By score window: the largest test statistic since the caller cleared it."""


def create_filter(model: Model, step: float) -> Filter:
    """The paper's plain EKF. `step` (s) is the interval that the model's substeps divide."""
    predict, expect, correct = compile_kernels(build_filter_kernels, ("predict", "expect", "correct"), model)
    output_count, parameter_count = len(model.outputs), len(model.parameters)
    return Filter(
        predict=predict,
        expect=expect,
        correct=correct,
        state_count=len(model.states),
        belief_offset=get_belief_offset(model),
        max_step=float(model.step or step / model.count_substeps(step)),
        gate=math.inf,
        robust=False,
        **get_model_settings(model),
        friction_noise=np.outer([0.0, 1.0], np.ones(len(model.states))),
        is_learned=np.ones(parameter_count),
        bias=np.zeros(output_count),
        actuators=np.zeros((WORKSPACE_ROW_COUNT, len(model.controls))),
        control_gains=np.ones(len(model.controls)),
        zeros=np.zeros(parameter_count),
        dt=np.zeros(1),
        scratch=np.zeros(model.size + get_triangle_size(model.size)),
        expected=np.zeros(2 * output_count),
        innovation=np.zeros(2 * output_count),
        last_innovations=np.zeros(output_count),
        scores=np.zeros(2 * parameter_count),
        peaks=np.zeros(len(SCORE_WINDOWS)),
    )


def copy_filter(f: Filter) -> Filter:
    """With its own settings and workspace."""
    return Filter._make(field.copy() if isinstance(field, np.ndarray) else field for field in f)


def copy_nuisance(source: Filter, target: Filter) -> None:
    """The noise levels, biases, delays and lags."""
    target.noise[:], target.bias[:] = source.noise, source.bias
    target.actuators[:RESPONSE] = source.actuators[:RESPONSE]


def get_model_settings(model: Model) -> dict[str, np.ndarray]:
    """The fields of a Filter that follow from the model's variables."""
    return {
        "noise": get_noise_variances(model),
        "max_variances": np.square([parameter.coordinate_std for parameter in model.parameters], dtype=float),
        "limits": np.array([parameter.coordinate_limits for parameter in model.parameters], dtype=float),
    }


@entry_point(nogil=False)
def filter_rows(
    f: Filter,
    rows: np.ndarray,
    commands: np.ndarray,
    first: int,
    end: int,
    snapshots: np.ndarray,
    sensors: np.ndarray,
    scored_from: int,
) -> tuple[int, int]:
    """Run rows[first:end]. Returns the next row and the reason. Score windows start at `scored_from`."""
    output_count = len(sensors)
    for i in range(first, end):
        row, snapshot = rows[i], snapshots[(i + 1) % len(snapshots)]
        copy(snapshots[i % len(snapshots)], snapshot)
        predict_snapshot(f, commands, snapshot, row[TIME])
        belief = snapshot[f.belief_offset :]
        predict_outputs(f, belief)
        raw, accepted = row[OUTPUTS : OUTPUTS + output_count], row[OUTPUTS + output_count :]
        reason = _gate_row(f, row, raw, accepted, sensors) if row[STATUS] == UNGATED else DONE
        if reason != DONE:
            return i, reason
        correct_belief(f, accepted, f.is_learned if row[STATUS] == LEARNING else f.zeros, belief)
        if f.robust:
            if not math.isfinite(_sum_values(belief)):
                return i, DIVERGED
            _update_score_test(f, snapshots, i + 1, scored_from, sensors)
    return end, DONE


@entry_point(nogil=False)
def forecast_snapshot(f: Filter, commands: np.ndarray, snapshot: np.ndarray, time: float) -> None:
    """Advance a snapshot to `time`, and leave its predicted outputs in `f.expected`."""
    predict_snapshot(f, commands, snapshot, time)
    predict_outputs(f, snapshot[f.belief_offset :])


@compiled
def predict_snapshot(f: Filter, commands: np.ndarray, snapshot: np.ndarray, end: float) -> None:
    responses, belief = snapshot[1 : 1 + len(f.control_gains)], snapshot[f.belief_offset :]
    time, effort = clip_gap_start(snapshot[0], end, f.max_step), f.actuators[EFFORT]
    cursor = find_command(commands, time)
    copy(responses, f.actuators[RESPONSE])
    while time < end:
        start = time
        time, cursor = step_actuators(commands, cursor, f.actuators, start, end, f.max_step)
        f.dt[0] = time - start
        for j in range(len(effort)):
            effort[j] *= f.control_gains[j]
        call(f.predict, (belief, effort, f.dt, f.noise, f.friction_noise, f.max_variances, f.scratch))
        copy(f.scratch, belief)
    copy(f.actuators[RESPONSE], responses)
    snapshot[0] = end


@compiled
def predict_outputs(f: Filter, belief: np.ndarray) -> None:
    call(f.expect, (belief, f.noise, f.expected))
    for j in range(len(f.bias)):
        f.expected[j] += f.bias[j]


@compiled
def correct_belief(f: Filter, outputs: np.ndarray, is_learned: np.ndarray, belief: np.ndarray) -> None:
    """The measurement update for the finite `outputs`. `predict_outputs` must have run."""
    output_count, present_count = len(outputs), 0
    for j in range(output_count):
        is_present = math.isfinite(outputs[j])
        f.innovation[j] = outputs[j] - f.expected[j] if is_present else 0.0
        f.innovation[output_count + j] = is_present
        present_count += is_present
    if not present_count:
        fill(f.scores, 0.0)
        return
    call(f.correct, (belief, f.innovation, is_learned, f.noise, f.scratch, f.scores))
    copy(f.scratch, belief)
    if f.robust:
        _project_into_limits(f.limits, f.state_count, belief)


@compiled
def _gate_row(f: Filter, row: np.ndarray, raw: np.ndarray, accepted: np.ndarray, sensors: np.ndarray) -> int:
    """Unwrap the raw angles, and copy the outputs that pass the gate to `accepted`."""
    align_quaternions(sensors, raw, f.expected)
    output_count, is_noisy = len(sensors), False
    for j in range(output_count):
        sensor, expected, std = sensors[j], f.expected[j], f.expected[output_count + j]
        if math.isfinite(raw[j]):
            if not sensor.located:
                return UNINITIALIZED
            if f.robust and not math.isfinite(expected + std):
                return DIVERGED
            raw[j] = unwrap_angle(sensor, raw[j], expected, std if f.robust else 0.0)
            f.last_innovations[j] = raw[j] - expected
            gate_sample(sensor, f.last_innovations[j] / std, f.gate)
            if f.robust and is_lost(sensor, row[TIME]):
                return LOST
            is_noisy |= f.robust and sensor.noisy
    for j in range(output_count):
        if math.isfinite(raw[j]) and sensors[j].rejections == 0:
            accepted[j] = sensors[j].accepted = raw[j]
            sensors[j].accepted_at = row[TIME]
        elif sensors[j].jumped:
            raw[j] = math.nan
    row[STATUS] = STATES_ONLY if is_noisy else LEARNING
    return DONE


@compiled
def _update_score_test(f: Filter, snapshots: np.ndarray, index: int, first: int, sensors: np.ndarray) -> None:
    """Accumulate scores g and information I, and test each window's sums: g^2 / (I + I^2 P)."""
    parameter_count, offset = len(f.is_learned), 1 + len(f.control_gains)
    snapshot, noise_power = snapshots[index % len(snapshots)], 1.0
    max_surprise = _MAX_SCORED_SURPRISE
    P = snapshot[f.belief_offset + f.state_count + parameter_count :]
    for sensor in sensors:
        noise_power = max(noise_power, (sensor.power - sensor.lagged) / 3)
        max_surprise = max(max_surprise, _MAX_SCORED_SURPRISE + sensor.allowance)
    for i in range(parameter_count):
        g, I = offset + i, offset + parameter_count + i  # noqa: E741
        information = f.scores[parameter_count + i]
        if not information > 0:
            continue
        snapshot[g] += clip_magnitude(f.scores[i], max_surprise * math.sqrt(information))
        snapshot[I] += information
        variance = P[get_packed_index(f.state_count + i, f.state_count + i)]
        for level, length in enumerate(SCORE_WINDOWS):
            earlier = snapshots[max(index - length, min(first, index - 1)) % len(snapshots)]
            total = max(snapshot[I] - earlier[I], information)
            statistic = (snapshot[g] - earlier[g]) ** 2 / (total * (noise_power + total * variance))
            f.peaks[level] = max(f.peaks[level], statistic)


@compiled
def _project_into_limits(limits: np.ndarray, state_count: int, belief: np.ndarray) -> None:
    """Clip each parameter, and move the states with it according to their covariance."""
    size = state_count + len(limits)
    P = belief[size:]
    for i in range(state_count, size):
        clipped = min(max(belief[i], limits[i - state_count, 0]), limits[i - state_count, 1])
        if clipped != belief[i]:
            for j in range(state_count):
                belief[j] += (clipped - belief[i]) * P[get_packed_index(i, j)] / P[get_packed_index(i, i)]
            belief[i] = clipped


@compiled
def _sum_values(values: np.ndarray) -> float:
    total = 0.0
    for value in values:
        total += value
    return total
