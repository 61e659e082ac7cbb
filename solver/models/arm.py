"""The paper's two-link arm for real hardware: with limits, sensor offsets and unknown friction."""

import dataclasses
from types import SimpleNamespace
from typing import Any

import numpy as np

from .. import Control, Output, Parameter, State
from . import paper_arm

HANGING = -np.pi / 2
FRICTION = "viscous_friction", "coulomb_friction"
CONSTANTS = {name: value for name, value in paper_arm.CONSTANTS.items() if name not in FRICTION} | {
    "sticking": 1.0,  # rad/s per square root of a second: additional noise on a joint that stands still
    "jitter": 0.003,  # s: standard deviation of a camera frame's time
    "encoder_jitter": 0.002,  # s: the same for an encoder, which is read over USB
}
_ANGLE_LIMITS = HANGING - 1.6, HANGING + 1.6
_TYPICAL_LENGTH = 0.15  # m
_STUCK_RATE = 0.1  # rad/s, where the model's smoothed friction fades


def measure(x: Any, k: Any) -> dict[str, Any]:
    """The camera measures the tip `delay` seconds late, and both sensors have a zero offset."""
    delayed_state = SimpleNamespace(angle1=x.angle1 - k.delay * x.rate1, angle2=x.angle2 - k.delay * x.rate2)
    tip = paper_arm.measure(delayed_state, k)
    return {
        "tip_x": tip["tip_x"] + k.origin_x,
        "tip_y": tip["tip_y"] + k.origin_y,
        "angle1": x.angle1 - k.home1,
        "angle2": x.angle2 - k.home2,
    }


def process_noise(x: Any, u: Any, k: Any) -> dict[str, Any]:
    """Static friction can hold any small torque, so a still joint says little about the masses."""
    return {name: k.sticking / (1 + (getattr(x, name) / _STUCK_RATE) ** 2) for name in ("rate1", "rate2")}


def sensor_noise(x: Any, k: Any) -> dict[str, Any]:
    tip_std = k.jitter * _TYPICAL_LENGTH * np.sqrt(x.rate1**2 + x.rate2**2 + 1e-12)
    encoders = {"angle1": k.encoder_jitter * x.rate1, "angle2": k.encoder_jitter * x.rate2}
    return {"tip_x": tip_std, "tip_y": tip_std, **encoders}


model = dataclasses.replace(
    paper_arm.model,
    states=[
        *(
            State(f"angle{i}", "rad", noise=0.001, initial=HANGING, std=0.1, limits=_ANGLE_LIMITS)
            for i in (1, 2)
        ),
        *(State(f"rate{i}", "rad/s", noise=0.35, initial=0.0, std=0.3, limits=(-5, 5)) for i in (1, 2)),
    ],
    controls=[Control(f"current{i}", "A", limits=(-0.6, 0.6)) for i in (1, 2)],
    parameters=[
        Parameter("a1", "m", guess=0.12, std=0.1, limits=(0.03, 0.5)),
        Parameter("a2", "m", guess=0.12, std=0.1, limits=(0.03, 0.5)),
        Parameter("m1", "kg", guess=0.1, std=0.1, limits=(0.005, 0.5)),
        Parameter("m2", "kg", guess=0.1, std=0.1, limits=(0.005, 0.5)),
        Parameter("viscous_friction", "N m s/rad", guess=3e-6, std=3e-6, limits=(0, 3e-5)),
        Parameter("coulomb_friction", "N m", guess=1e-4, std=1e-4, limits=(0, 5e-4)),
        Parameter("delay", "s", guess=0.0, std=0.02, limits=(-0.05, 0.1)),
        *(Parameter(name, "m", guess=0.0, std=0.01, limits=(-0.2, 0.2)) for name in ("origin_x", "origin_y")),
        # Static friction lets a link hang this far from straight down when the encoders are zeroed.
        Parameter("home1", "rad", guess=0.0, std=0.03, limits=(-0.5, 0.5), may_jump=False),
        Parameter("home2", "rad", guess=0.0, std=0.1, limits=(-0.5, 0.5), may_jump=False),
    ],
    outputs=[
        *(Output(name, "m", noise=0.001) for name in ("tip_x", "tip_y")),
        *(Output(f"angle{i}", "rad", noise=0.001) for i in (1, 2)),
    ],
    measure=measure,
    process_noise=process_noise,
    sensor_noise=sensor_noise,
    constants=CONSTANTS,
)
