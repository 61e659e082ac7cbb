"""The motion-capture message format and its pose geometry."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..streaming.messages import decode_message, encode_message, is_number

METRES_PER_UNIT = {"m": 1.0, "mm": 0.001}


class Pose(NamedTuple):
    position: tuple[float, float, float]
    quaternion_xyzw: tuple[float, float, float, float]

    @classmethod
    def from_heading(cls, x: float, y: float, z: float, heading: float) -> Pose:
        return cls((x, y, z), (0.0, 0.0, math.sin(heading / 2), math.cos(heading / 2)))

    @property
    def heading(self) -> float:
        x, y, z, w = self.quaternion_xyzw
        return math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)

    @property
    def is_identity(self) -> bool:
        return not any(self.position) and not any(self.quaternion_xyzw[:3])

    def to_metres_z_up(self, unit: str, up: str) -> Pose:
        scale = METRES_PER_UNIT[unit]
        (x, y, z), (qx, qy, qz, qw) = self
        if up == "y":  # a quarter turn about X; swapping y and z would mirror the world
            y, z, qy, qz = -z, y, -qz, qy
        return Pose((x * scale, y * scale, z * scale), (qx, qy, qz, qw))


class Frame(NamedTuple):
    number: int
    time: float | None
    bodies: Mapping[Any, Any]
    """Unchecked: `get_pose` validates the requested body."""

    def get_pose(self, name: str) -> Pose | None:
        """None if the body is absent, invalid, not finite, or has a quaternion that is not of unit length."""
        body = self.bodies.get(name)
        if not isinstance(body, dict) or body.get("valid", True) not in (True, 1):
            return None
        position, quaternion = body.get("position"), body.get("quaternion_xyzw")
        if not (_is_vector(position, 3) and _is_vector(quaternion, 4)):
            return None
        pose = Pose(tuple(body["position"]), tuple(body["quaternion_xyzw"]))
        return pose if abs(math.hypot(*pose.quaternion_xyzw) - 1) < 0.05 else None


def encode_frame(number: int, time: float | None, poses: Mapping[str, Pose]) -> bytes:
    bodies = {name: {**pose._asdict(), "valid": True} for name, pose in poses.items()}
    return encode_message(frame=number, **({} if time is None else {"time": time}), bodies=bodies)


def decode_frame(data: bytes) -> Frame | None:
    message = decode_message(data)
    if message is None or not is_number(message.get("frame")) or not isinstance(message.get("bodies"), dict):
        return None
    return Frame(message["frame"], message.get("time"), message["bodies"])


def _is_vector(value: Any, length: int) -> bool:
    return isinstance(value, list) and len(value) == length and all(map(is_number, value))
