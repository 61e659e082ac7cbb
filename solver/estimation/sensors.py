"""Per-output statistics of the innovations: angle unwrapping, outlier gating and noise monitoring.

A surprise is an innovation divided by its predicted standard deviation.
"""

import math
from typing import Any

import numpy as np

from ..compiler.jit import compiled
from ..modeling.angles import round_to_turns
from ..modeling.model import Model

SENSOR = np.dtype(
    [
        ("angle", bool),
        ("quaternion", bool),  # whether this output and the next three are a quaternion
        ("located", bool),  # whether the states have been initialized from this output
        ("jumped", bool),  # whether the current run of rejections began with a discontinuity
        ("noisy", bool),
        ("rejections", int),  # consecutive
        ("accepted_at", float),
        ("accepted", float),
        ("surprise", float),
        ("allowance", float),  # by which the last sample's gate was widened
        ("power", float),  # moving average of surprise^2
        ("lagged", float),  # moving average of the product of consecutive surprises
    ],
    align=True,
)

MAX_NORM_ERROR = 0.05
"""Of a measured quaternion."""
_MAX_UNWRAP_STD = 0.5  # rad; a less certain prediction cannot select the turn
_JUMP_GATES = 4.0
_LOST_SAMPLE_COUNT, _LOST_DURATION = 5, 0.1  # s
_AVERAGING_GAIN = 0.07
_NOISY_POWER, _QUIET_POWER = 9.0, 3.0  # of the white part of the surprises, with hysteresis


round_to_whole_turns = compiled(round_to_turns)


def create_sensors(model: Model) -> np.ndarray:
    sensors = np.zeros(len(model.outputs), SENSOR)
    sensors["angle"] = [output.angle for output in model.outputs]
    sensors["quaternion"][[indices.start for indices in model.output_quaternions.values()]] = True
    sensors["located"] = model.has_initial_value.all()
    sensors["accepted"], sensors["accepted_at"], sensors["power"] = np.nan, -np.inf, 1
    return sensors


@compiled
def align_quaternions(sensors: np.ndarray, values: np.ndarray, expected: np.ndarray) -> None:
    """Give each quaternion in `values` unit norm and the sign nearest `expected`.

    One that is incomplete or far from unit norm is marked absent. Trackers send zeros for a lost body.
    """
    for first in range(len(sensors)):
        if sensors[first].quaternion:
            product = squared_norm = 0.0
            for j in range(first, first + 4):
                product += values[j] * expected[j]
                squared_norm += values[j] ** 2
            norm = math.sqrt(squared_norm)
            scale = (-1 if product < 0 else 1) / norm if abs(norm - 1) < MAX_NORM_ERROR else math.nan
            for j in range(first, first + 4):
                values[j] *= scale


@compiled
def unwrap_angle(sensor: Any, value: float, expected: float, std: float) -> float:
    """The turn nearest the prediction or, if `std` is too large, nearest the last accepted sample."""
    if not sensor.angle:
        return value
    reference = sensor.accepted if std > _MAX_UNWRAP_STD and math.isfinite(sensor.accepted) else expected
    return value - round_to_whole_turns(value - reference)


@compiled
def gate_sample(sensor: Any, surprise: float, gate: float) -> None:
    """Update the sensor's statistics; `rejections` is then zero if the sample is accepted.

    An error that grows over consecutive samples is the model's and not the sensor's, so it widens the gate.
    """
    is_growing = sensor.rejections == 0 and surprise * sensor.surprise > 0
    allowance = abs(sensor.surprise) if is_growing else 0.0
    sensor.allowance = allowance
    if abs(surprise) <= gate + allowance:
        sensor.rejections, sensor.jumped = 0, False
    else:
        is_jump = not abs(surprise) - allowance <= _JUMP_GATES * gate
        sensor.jumped |= sensor.rejections == 0 and is_jump
        sensor.rejections += 1
    clipped, previous = clip_magnitude(surprise, gate), clip_magnitude(sensor.surprise, gate)
    sensor.surprise = surprise
    sensor.power += _AVERAGING_GAIN * (clipped**2 - sensor.power)
    sensor.lagged += _AVERAGING_GAIN * (clipped * previous - sensor.lagged)
    sensor.noisy = sensor.power - sensor.lagged > (_QUIET_POWER if sensor.noisy else _NOISY_POWER)


@compiled
def is_lost(sensor: Any, time: float) -> bool:
    """Whether the gate has rejected a sensor for so long that the state estimate must be wrong."""
    return sensor.rejections >= _LOST_SAMPLE_COUNT and time - sensor.accepted_at >= _LOST_DURATION


@compiled
def clip_magnitude(value: float, bound: float) -> float:
    return max(-bound, min(bound, value))
