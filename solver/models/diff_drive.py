"""A differential drive, with the parameters of ROS 2's diff_drive_controller."""

from typing import Any

from .. import Parameter
from .mobile_base import build_mobile_base, create_wheel_controls


def compute_velocity(u: Any, k: Any) -> tuple[Any, Any, Any]:
    left, right = k.left_wheel_radius * u.left_wheel_velocity, k.right_wheel_radius * u.right_wheel_velocity
    return (left + right) / 2, 0.0, (right - left) / k.wheel_separation


model = build_mobile_base(
    compute_velocity,
    create_wheel_controls("left", "right"),
    [
        Parameter("wheel_separation", "m", guess=0.3, std=0.3, limits=(0.01, 10), coordinate="inverse"),
        Parameter("left_wheel_radius", "m", guess=0.06, std=0.1, limits=(0.002, 2)),
        Parameter("right_wheel_radius", "m", guess=0.06, std=0.1, limits=(0.002, 2)),
    ],
)
