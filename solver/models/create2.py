"""A Create 2: the Create's model, and wheel encoders whose scale is learned for each wheel.

The camera fixes the scale of the wheel speeds, so the two diameters and the wheel base are the ones with
which odometry from the encoders is correct.
"""

import dataclasses
from typing import Any

import numpy as np

from .. import Output, Parameter, State
from . import create

CONSTANTS = {
    "effective_base": 0.0,  # the encoders distinguish scrub from geometry
    "load": 0.3,  # noise on a wheel's speed, per m/s: under load it varies, and the encoders measure that
    "encoder_jolt": 0.04,  # like `jolt`: the miscount at reversals that the driver cannot correct
    "encoder_jitter": 0.006,  # s: sensor frames come every 15 ms and carry no time
}
TYPICAL_RADIUS = 0.036  # m


def _compute_rms_speed(x: Any) -> Any:
    return np.sqrt((x.speed_right**2 + x.speed_left**2) / 2 + 1e-12)


def dynamics(x: Any, u: Any, k: Any) -> dict[str, Any]:
    right, left = create.compute_wheels(x, u, k)
    return create.dynamics(x, u, k) | {
        "turned_right": 2 * right.speed / k.diameter_right,
        "turned_left": 2 * left.speed / k.diameter_left,
    }


def measure(x: Any, k: Any) -> dict[str, Any]:
    return create.measure(x, k) | {"encoder_right": x.turned_right, "encoder_left": x.turned_left}


def process_noise(x: Any, u: Any, k: Any) -> dict[str, Any]:
    right, left = create.compute_wheels(x, u, k)
    return create.process_noise(x, u, k) | {
        "speed_right": k.load * _compute_rms_speed(x),
        "speed_left": k.load * _compute_rms_speed(x),
        "turned_right": k.encoder_jolt * right.speed_error / TYPICAL_RADIUS,
        "turned_left": k.encoder_jolt * left.speed_error / TYPICAL_RADIUS,
    }


def sensor_noise(x: Any, k: Any) -> dict[str, Any]:
    jitter_std = k.encoder_jitter * _compute_rms_speed(x) / TYPICAL_RADIUS
    return create.sensor_noise(x, k) | {"encoder_right": jitter_std, "encoder_left": jitter_std}


_SIDES = "right", "left"
_wheel_base, *_other_parameters = create.model.parameters

model = dataclasses.replace(
    create.model,
    states=[*create.model.states, *(State(f"turned_{side}", "rad", noise=0.01) for side in _SIDES)],
    parameters=[
        dataclasses.replace(_wheel_base, guess=0.235),
        *(
            Parameter(
                f"diameter_{side}", "m", guess=0.072, std=0.01, limits=(0.04, 0.15), coordinate="inverse"
            )
            for side in _SIDES
        ),
        *_other_parameters,
    ],
    outputs=[*create.model.outputs, *(Output(f"encoder_{side}", "rad", noise=0.01) for side in _SIDES)],
    dynamics=dynamics,
    measure=measure,
    process_noise=process_noise,
    sensor_noise=sensor_noise,
    constants=create.CONSTANTS | CONSTANTS,
)
