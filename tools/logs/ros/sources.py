"""The named columns that a bag's standard messages provide."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..poses import build_orientation_columns, is_unit_quaternion
from .decoding import Kind, Series, SeriesKey

JOINT_QUANTITIES = ("position", "velocity", "effort")
# Each column's names, in the order of a series' values.
COLUMN_NAMES: dict[Kind, list[tuple[str, ...]]] = {
    "pose": [("x",), ("y",), ("z",)],
    "twist": [
        ("linear_x", "vx", "speed"),
        ("linear_y", "vy"),
        ("linear_z", "vz"),
        ("angular_x",),
        ("angular_y",),
        ("angular_z", "yaw_rate", "turn_rate"),
    ],
    "imu": [
        ("angular_velocity_x", "gyro_x", "roll_rate"),
        ("angular_velocity_y", "gyro_y", "pitch_rate"),
        ("angular_velocity_z", "gyro_z", "yaw_rate", "turn_rate"),
        *((f"linear_acceleration_{axis}", f"accel_{axis}") for axis in "xyz"),
    ],
    "drive": [("speed",), ("steering_angle", "steering")],
    "joint": [(quantity,) for quantity in JOINT_QUANTITIES],
}
_ODOMETRY_NAME = re.compile(r"odom|wheel|encoder", re.IGNORECASE)
_INDEPENDENT_NAME = re.compile(
    r"truth|mocap|vicon|optitrack|qualisys|vrpn|slam|amcl|lidar|laser|scan|icp|visual|vio|camera|gps|gnss",
    re.IGNORECASE,
)


class Source(NamedTuple):
    label: str
    """The topic, or `/tf:PARENT:CHILD`."""
    kind: Kind
    times: np.ndarray
    columns: Mapping[str, np.ndarray]
    joint: str = ""
    is_wheel_odometry: bool = False
    """By ROS's conventions, a pose in the `odom` frame is integrated from the wheels."""
    is_stamped: bool = True


def is_odometry_frame(frame: str) -> bool:
    return bool(re.search(r"(^|[/_])odom", frame, re.IGNORECASE))


def get_times(series: Series, clock_offset: float) -> np.ndarray:
    """The header stamps or, if they are missing or never change, the arrival times plus `clock_offset`."""
    return series.stamps if has_stamps(series) else series.arrivals + clock_offset


def has_stamps(series: Series) -> bool:
    stamps = series.stamps[np.isfinite(series.stamps)]
    return 2 * len(stamps) > len(series.stamps) and bool(np.ptp(stamps))


def build_source(key: SeriesKey, series: Series, clock_offset: float) -> Source:
    times = get_times(series, clock_offset)
    is_valid = np.isfinite(times)
    times, values = times[is_valid], series.values[is_valid]
    source = Source(key.topic, key.kind, times, {}, is_stamped=has_stamps(series))
    if key.kind == "field":
        return source._replace(columns={key.part: values[:, 0]})
    if key.kind == "pose":
        is_odometry = is_odometry_frame(key.part) or (not key.part and bool(_ODOMETRY_NAME.search(key.topic)))
        is_odometry &= not _INDEPENDENT_NAME.search(f"{key.topic} {key.part}")
        return source._replace(columns=build_pose_columns(values), is_wheel_odometry=is_odometry)
    columns = _name_columns(key.kind, values)
    if key.kind == "imu":
        columns |= build_orientation_columns(values[:, 6:])
    columns = {name: column for name, column in columns.items() if not np.isnan(column).all()}
    return source._replace(columns=columns, joint=key.part)


def build_pose_columns(poses: np.ndarray) -> dict[str, np.ndarray]:
    """From rows of position and quaternion. A source of positions alone may leave the quaternion zero."""
    is_valid = is_unit_quaternion(poses[:, 3:])
    if not is_valid.any():
        return _name_columns("pose", poses)
    positions = np.where(is_valid[:, None], poses[:, :3], np.nan)
    return _name_columns("pose", positions) | build_orientation_columns(poses[:, 3:])


def _name_columns(kind: Kind, values: np.ndarray) -> dict[str, np.ndarray]:
    return {
        name: column for names, column in zip(COLUMN_NAMES[kind], values.T, strict=False) for name in names
    }
