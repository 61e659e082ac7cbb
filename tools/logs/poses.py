"""The columns that a rigid body's pose provides, whatever file it comes from."""

import numpy as np

HEADING_NAMES = ("heading", "theta", "yaw")
_MAX_NORM_ERROR = 0.1


def is_unit_quaternion(quaternions: np.ndarray) -> np.ndarray:
    """By row. A tracker writes zeros or NaN for a body that it has lost."""
    return np.abs(np.linalg.norm(quaternions, axis=1) - 1) < _MAX_NORM_ERROR


def build_orientation_columns(quaternions: np.ndarray) -> dict[str, np.ndarray]:
    """Z-Y-X Euler angles (rad) and the unit quaternion, from rows of (x, y, z, w). NaN where invalid."""
    norms = np.where(is_unit_quaternion(quaternions), np.linalg.norm(quaternions, axis=1), np.nan)
    x, y, z, w = quaternions.T / norms
    heading = np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
    return {
        **dict.fromkeys(HEADING_NAMES, np.asarray(heading)),
        "pitch": np.arcsin(np.clip(2 * (w * y - z * x), -1, 1)),
        "roll": np.arctan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y)),
        "orientation_w": w,
        "orientation_x": x,
        "orientation_y": y,
        "orientation_z": z,
    }
