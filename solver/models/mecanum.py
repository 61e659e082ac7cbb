"""A base on four mecanum wheels, whose rollers form an X seen from above."""

from typing import Any

from .. import Parameter
from .mobile_base import build_mobile_base, create_wheel_controls


def compute_velocity(u: Any, k: Any) -> tuple[Any, Any, Any]:
    front_left, front_right = u.front_left_wheel_velocity, u.front_right_wheel_velocity
    rear_left, rear_right = u.rear_left_wheel_velocity, u.rear_right_wheel_velocity
    factor = k.wheel_radius / 4
    return (
        factor * (front_left + front_right + rear_left + rear_right),
        factor * (front_right + rear_left - front_left - rear_right) * k.lateral_gain,
        factor * (front_right + rear_right - front_left - rear_left) / k.wheel_offset_sum,
    )


model = build_mobile_base(
    compute_velocity,
    create_wheel_controls("front_left", "front_right", "rear_left", "rear_right"),
    [
        Parameter("wheel_radius", "m", guess=0.05, std=0.1, limits=(0.002, 2)),
        # Half the wheel base plus half the track.
        Parameter("wheel_offset_sum", "m", guess=0.3, std=0.3, limits=(0.01, 10), coordinate="inverse"),
        # Rollers slip more sideways than forward.
        Parameter("lateral_gain", guess=1.0, std=0.3, limits=(0.1, 2)),
    ],
)
