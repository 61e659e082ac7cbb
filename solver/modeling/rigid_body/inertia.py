"""A body's ten inertial parameters: mass m, first moment h = m c, and inertia I about the frame's origin."""

import numpy as np

INERTIAL_NAMES = (
    "mass",
    *(f"moment_{axis}" for axis in "xyz"),
    *(f"inertia_{axes}" for axes in ("xx", "yy", "zz", "xy", "xz", "yz")),
)
INERTIAL_UNITS = ("kg", *["kg m"] * 3, *["kg m^2"] * 6)
_ROWS, _COLUMNS = [0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]


def pack_tensor(tensor: np.ndarray) -> np.ndarray:
    """xx, yy, zz, xy, xz, yz."""
    return tensor[_ROWS, _COLUMNS]


def unpack_tensor(entries: np.ndarray) -> np.ndarray:
    tensor = np.empty((3, 3))
    tensor[_ROWS, _COLUMNS] = tensor[_COLUMNS, _ROWS] = entries
    return tensor


def to_pseudo_inertia(parameters: np.ndarray) -> np.ndarray:
    """J = integral of [x, 1][x, 1]' dm. A body is physically consistent if J is positive semidefinite."""
    tensor, J = unpack_tensor(parameters[4:]), np.empty((4, 4))
    J[:3, :3] = np.trace(tensor) / 2 * np.eye(3) - tensor
    J[:3, 3] = J[3, :3] = parameters[1:4]
    J[3, 3] = parameters[0]
    return J


def from_pseudo_inertia(J: np.ndarray) -> np.ndarray:
    return np.array([J[3, 3], *J[:3, 3], *pack_tensor(np.trace(J[:3, :3]) * np.eye(3) - J[:3, :3])])


def transform_inertia(parameters: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """The same body, from a frame in which its own frame has the homogeneous `pose`."""
    return from_pseudo_inertia(pose @ to_pseudo_inertia(parameters) @ pose.T)


def build_transform_matrix(pose: np.ndarray) -> np.ndarray:
    """`transform_inertia` as a 10 x 10 matrix."""
    return np.column_stack([transform_inertia(unit, pose) for unit in np.eye(10)])


def from_centroidal(mass: float, center: np.ndarray, tensor: np.ndarray) -> np.ndarray:
    """`tensor` is about the center of mass."""
    pose = np.eye(4)
    pose[:3, 3] = center
    return transform_inertia(np.array([mass, 0, 0, 0, *pack_tensor(tensor)]), pose)


def to_centroidal(parameters: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The mass, the center of mass, and the inertia tensor about it. The mass must be positive."""
    center, pose = parameters[1:4] / parameters[0], np.eye(4)
    pose[:3, 3] = -center
    return float(parameters[0]), center, unpack_tensor(transform_inertia(parameters, pose)[4:])


def repair_tensor(tensor: np.ndarray) -> np.ndarray:
    """An inertia tensor that satisfies the triangle inequalities: negative second moments become zero."""
    moments, axes = np.linalg.eigh(np.trace(tensor) / 2 * np.eye(3) - tensor)
    if moments[0] >= 0:
        return tensor
    second_moment = axes @ np.diag(np.maximum(moments, 1e-6 * np.abs(moments).max())) @ axes.T
    return np.trace(second_moment) * np.eye(3) - second_moment
