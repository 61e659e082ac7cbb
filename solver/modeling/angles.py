"""Angle wrapping, in radians. For one float, `math.remainder(angle, math.tau)` is equivalent."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def wrap_angle(angle: Any) -> Any:
    """The equivalent angle in [-pi, pi), for a float or an array."""
    return (angle + math.pi) % math.tau - math.pi


def wrap_angles(differences: np.ndarray, is_angle: ArrayLike) -> np.ndarray:
    """Wraps the entries of the last axis that `is_angle` selects."""
    return np.where(is_angle, wrap_angle(differences), differences)


def round_to_turns(angle: Any) -> Any:
    """The nearest multiple of 2 pi. Compiled code calls it as `compiled(round_to_turns)`."""
    return math.tau * np.rint(angle / math.tau)
