"""What the wheeled bases share: a planar pose, measured at a frame that need not be the base's own."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import Control, Model, Output, Parameter, State

MAX_WHEEL_VELOCITY = 200.0  # rad/s

type BodyVelocity = Callable[[Any, Any], tuple[Any, Any, Any]]
"""(u, k) -> the base's forward speed, leftward speed (m/s) and turn rate (rad/s)."""


def build_mobile_base(
    compute_velocity: BodyVelocity, controls: Sequence[Control], parameters: Sequence[Parameter]
) -> Model:
    """The states are the pose of the measured frame, at (sensor_x, sensor_y, sensor_yaw) on the base."""

    def dynamics(x: Any, u: Any, k: Any) -> dict[str, Any]:
        forward, leftward, turn_rate = compute_velocity(u, k)
        forward, leftward = forward - turn_rate * k.sensor_y, leftward + turn_rate * k.sensor_x
        cos, sin = np.cos(x.heading - k.sensor_yaw), np.sin(x.heading - k.sensor_yaw)
        return {
            "x": forward * cos - leftward * sin,
            "y": forward * sin + leftward * cos,
            "heading": turn_rate,
        }

    return Model(
        states=[
            State("x", "m", noise=0.003),
            State("y", "m", noise=0.003),
            State("heading", "rad", noise=0.01, angle=True),
        ],
        controls=controls,
        parameters=[
            *parameters,
            Parameter("sensor_x", "m", guess=0.0, std=0.3),
            Parameter("sensor_y", "m", guess=0.0, std=0.3),
            Parameter("sensor_yaw", "rad", guess=0.0, std=1.0),
        ],
        outputs=[
            Output("x", "m", noise=0.005),
            Output("y", "m", noise=0.005),
            Output("heading", "rad", noise=0.01, angle=True),
        ],
        dynamics=dynamics,
        measure=lambda x, k: {"x": x.x, "y": x.y, "heading": x.heading},
    )


def create_wheel_controls(*wheels: str) -> list[Control]:
    limits = -MAX_WHEEL_VELOCITY, MAX_WHEEL_VELOCITY
    return [Control(f"{wheel}_wheel_velocity", "rad/s", limits=limits) for wheel in wheels]
