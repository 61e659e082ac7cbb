"""Rotations as unit quaternions: Hamilton's convention, scalar first, from the body frame to the world's.

A quaternion variable is four scalar variables. The model's functions see it normalized, and each step
normalizes it, so the Jacobians map its radial direction to zero. The covariance is thus an error-state
covariance P3 embedded in the tangent space, P4 = G P3 G' with G = dq/d(rotation vector).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from .variables import ModelError

_SERIES_THRESHOLD = 1e-6  # rad^2; below it, the series' first omitted term is under 1e-14
_REFERENCE_GAIN = 0.4  # below 1/2, so that one outlier cannot reverse the reference


@dataclass(frozen=True)
class Quaternion:
    """Of numbers or of a model's variables. `a * b` is the rotation `b`, then `a`."""

    w: Any
    x: Any
    y: Any
    z: Any

    __array_ufunc__: ClassVar[None] = None  # so that `variable * quaternion` calls `__rmul__`

    @classmethod
    def from_rotation_vector(cls, vector: Sequence[Any]) -> Quaternion:
        """The rotation by |vector| rad about `vector`. It is differentiable at zero."""
        x, y, z = _require_vector(vector)
        square = x * x + y * y + z * z
        is_small, angle = square < _SERIES_THRESHOLD, np.sqrt(np.maximum(square, _SERIES_THRESHOLD))
        scale = np.where(is_small, 1 / 2 - square / 48, np.sin(angle / 2) / angle)
        return cls(np.where(is_small, 1 - square / 8, np.cos(angle / 2)) * 1, scale * x, scale * y, scale * z)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.w, self.x, self.y, self.z))

    def __mul__(self, other: Any) -> Quaternion:
        if not isinstance(other, Quaternion):
            if np.ndim(other):
                raise ModelError("multiply a Quaternion by another or by a number; use .rotate(vector)")
            return Quaternion(*(component * other for component in self))
        (a, b, c, d), (w, x, y, z) = self, other
        return Quaternion(
            a * w - b * x - c * y - d * z,
            a * x + b * w + c * z - d * y,
            a * y - b * z + c * w + d * x,
            a * z + b * y - c * x + d * w,
        )

    __rmul__ = __mul__

    def conjugate(self) -> Quaternion:
        """The inverse rotation."""
        return Quaternion(self.w, -self.x, -self.y, -self.z)

    def to_matrix(self) -> np.ndarray:
        """The rotation matrix, whose columns are the body's axes in the world frame."""
        w, x, y, z = self
        return np.array(
            [
                [1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)],
                [2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)],
                [2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)],
            ]
        )

    def rotate(self, vector: Sequence[Any]) -> np.ndarray:
        """A vector of the body frame, in the world frame."""
        return self.to_matrix() @ np.array(_require_vector(vector))

    def compute_derivative(self, body_rates: Sequence[Any]) -> Quaternion:
        """dq/dt = q (0, omega) / 2, for the angular velocity omega (rad/s) in the body frame."""
        return self * Quaternion(0, *(rate / 2 for rate in _require_vector(body_rates)))


def align_quaternion_signs(rows: np.ndarray) -> np.ndarray:
    """A time series of rows (w, x, y, z), without sign flips. Rows that hold NaN are skipped."""
    aligned, reference = np.array(rows, dtype=float), np.array([1.0, 0.0, 0.0, 0.0])
    is_first = True
    for row in aligned:
        if np.isfinite(product := row @ reference):
            row *= -1 if product < 0 else 1
            reference += (1 if is_first else _REFERENCE_GAIN) * (row - reference)
            is_first = False
    return aligned


def _require_vector(vector: Sequence[Any]) -> list[Any]:
    if np.shape(vector) != (3,):
        raise ModelError(f"expected a vector of 3 values, not one of shape {np.shape(vector)}")
    return list(vector)
