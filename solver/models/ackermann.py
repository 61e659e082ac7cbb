"""A car-like base, as a kinematic bicycle about the middle of its rear axle."""

from typing import Any

import numpy as np

from .. import Control, Parameter
from .mobile_base import build_mobile_base


def compute_velocity(u: Any, k: Any) -> tuple[Any, Any, Any]:
    speed = k.speed_gain * u.speed
    return speed, 0.0, speed * np.tan(u.steering_angle + k.steering_offset) / k.wheel_base


model = build_mobile_base(
    compute_velocity,
    [Control("speed", "m/s", limits=(-50, 50)), Control("steering_angle", "rad", limits=(-1, 1))],
    [
        Parameter("wheel_base", "m", guess=0.5, std=0.75, limits=(0.02, 20), coordinate="inverse"),
        Parameter("speed_gain", guess=1.0, std=0.5),
        Parameter("steering_offset", "rad", guess=0.0, std=0.1, limits=(-0.5, 0.5)),
    ],
)
