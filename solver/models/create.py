"""An iRobot Create with its wheel dynamics, tracked by a marker that is not on the axle.

    wheel speed' = (gain * (command - dead band) - scrub - wheel speed) / lag
    heading'     = (right speed - left speed) / wheel base

x, y and heading belong to the middle of the axle. The outputs of the same names are the marker's.
"""

from typing import Any, NamedTuple

import numpy as np

from .. import Control, Model, Output, Parameter, State

CONSTANTS = {
    "effective_base": 1.0,  # 1: the wheel base includes the scrub of a spin at _REFERENCE_SPIN; else 0
    "knee": 0.03,  # m/s: commands above this lose the whole dead band
    "slip": 0.002,  # m per square root of a second, for each m/s of wheel speed
    "jolt": 0.02,  # the same, for each m/s of speed error, since no real wheel has a first-order lag
    "jitter": 0.002,  # s: standard deviation of a camera frame's time
}
TYPICAL_WHEEL_BASE = 0.25  # m; accurate enough for noise levels
_REFERENCE_SPIN = 0.25  # m/s
_MIN_TIME_CONSTANT = 0.04  # s: one RK4 step of up to 0.1 s is stable


class Wheel(NamedTuple):
    speed: Any
    """Over the ground."""
    speed_error: Any
    """The target speed minus the speed state."""
    acceleration: Any
    """Of the speed state."""


def compute_wheels(x: Any, u: Any, k: Any) -> tuple[Wheel, Wheel]:
    """Right, then left.

    A lag near zero would be stiff. So the state's time constant stays above _MIN_TIME_CONSTANT, and
    enough of the command bypasses the state to keep the mean delay equal to `lag`.
    """
    time_constant = np.sqrt(np.sqrt(k.lag**4 + _MIN_TIME_CONSTANT**4))

    spin = (u.right - u.left) / 2
    scrub_loss = k.scrub * (np.clip(spin / k.knee, -1, 1) - k.effective_base * spin / _REFERENCE_SPIN)

    def compute_wheel(command: Any, gain: Any, scrub_loss: Any, state: Any) -> Wheel:
        target = gain * (command - k.dead_band * np.clip(command / k.knee, -1, 1)) - scrub_loss
        acceleration = (target - state) / time_constant
        return Wheel(target - k.lag * acceleration, target - state, acceleration)

    return (
        compute_wheel(u.right, k.gain_right, scrub_loss, x.speed_right),
        compute_wheel(u.left, k.gain_left, -scrub_loss, x.speed_left),
    )


def dynamics(x: Any, u: Any, k: Any) -> dict[str, Any]:
    right, left = compute_wheels(x, u, k)
    speed = (right.speed + left.speed) / 2
    return {
        "x": speed * np.cos(x.heading),
        "y": speed * np.sin(x.heading),
        "heading": (right.speed - left.speed) / k.wheel_base,
        "speed_right": right.acceleration,
        "speed_left": left.acceleration,
    }


def measure(x: Any, k: Any) -> dict[str, Any]:
    """The marker's pose `delay` seconds ago, to first order in the delay."""
    speed, turn_rate = (x.speed_right + x.speed_left) / 2, (x.speed_right - x.speed_left) / k.wheel_base
    heading, forward_offset = x.heading - k.delay * turn_rate, k.marker_x - k.delay * speed
    cos, sin = np.cos(heading), np.sin(heading)
    return {
        "x": x.x + cos * forward_offset - sin * k.marker_y,
        "y": x.y + sin * forward_offset + cos * k.marker_y,
        "heading": heading + k.marker_heading,
    }


def process_noise(x: Any, u: Any, k: Any) -> dict[str, Any]:
    """Each wheel slips on its own. The small constant keeps the root differentiable at rest."""
    rolling_variance = k.slip**2 * (x.speed_right**2 + x.speed_left**2)
    transient_variance = k.jolt**2 * sum(wheel.speed_error**2 for wheel in compute_wheels(x, u, k))
    slip_std = np.sqrt(rolling_variance + transient_variance + 1e-12)
    return {"x": slip_std / 2, "y": slip_std / 2, "heading": slip_std / TYPICAL_WHEEL_BASE}


def sensor_noise(x: Any, k: Any) -> dict[str, Any]:
    position_std = k.jitter * (x.speed_right + x.speed_left) / 2
    return {
        "x": position_std,
        "y": position_std,
        "heading": k.jitter * (x.speed_right - x.speed_left) / TYPICAL_WHEEL_BASE,
    }


model = Model(
    states=[
        State("x", "m", noise=0.001),
        State("y", "m", noise=0.001),
        State("heading", "rad", noise=0.005, angle=True),
        State("speed_right", "m/s", noise=0.002, initial=0.0),
        State("speed_left", "m/s", noise=0.002, initial=0.0),
    ],
    controls=[Control(name, "m/s", limits=(-0.25, 0.25)) for name in ("right", "left")],
    parameters=[
        Parameter("wheel_base", "m", guess=0.26, std=0.08, limits=(0.1, 1.0), coordinate="inverse"),
        Parameter("gain_right", guess=1.0, std=0.15, limits=(0.5, 1.5)),
        Parameter("gain_left", guess=1.0, std=0.15, limits=(0.5, 1.5)),
        Parameter("dead_band", "m/s", guess=0.0, std=0.015, limits=(-0.02, 0.04)),
        Parameter("scrub", "m/s", guess=0.0, std=0.015, limits=(-0.02, 0.05)),
        Parameter("lag", "s", guess=0.08, std=0.1, limits=(-0.05, 0.6)),
        Parameter("delay", "s", guess=0.0, std=0.02, limits=(-0.05, 0.15)),
        Parameter("marker_x", "m", guess=0.0, std=0.08, limits=(-0.4, 0.4)),
        Parameter("marker_y", "m", guess=0.0, std=0.08, limits=(-0.4, 0.4)),
        Parameter("marker_heading", "rad", guess=0.0, std=0.5),
    ],
    outputs=[
        Output("x", "m", noise=0.001),
        Output("y", "m", noise=0.001),
        Output("heading", "rad", noise=0.007, angle=True),
    ],
    dynamics=dynamics,
    measure=measure,
    process_noise=process_noise,
    sensor_noise=sensor_noise,
    constants=CONSTANTS,
)
