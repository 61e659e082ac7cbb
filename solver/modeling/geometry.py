"""The distance to an obstacle, for the planner and the supervisor. numba can compile it."""

import math


def compute_box_distance(
    x: float, y: float, z: float, half_x: float, half_y: float, half_z: float
) -> tuple[float, float, float, float]:
    """The signed distance from (x, y, z) to an axis-aligned box about the origin, and its gradient.

    Negative inside. Half-sizes may be zero, which gives the distance to a point, or infinite.
    """
    side_x, side_y, side_z = math.copysign(1.0, x), math.copysign(1.0, y), math.copysign(1.0, z)
    dx, dy, dz = abs(x) - half_x, abs(y) - half_y, abs(z) - half_z
    outside_x, outside_y, outside_z = max(dx, 0.0), max(dy, 0.0), max(dz, 0.0)
    distance = math.sqrt(outside_x**2 + outside_y**2 + outside_z**2)
    if distance > 0:
        scale = 1 / distance
        return distance, side_x * outside_x * scale, side_y * outside_y * scale, side_z * outside_z * scale
    if dx > dy and dx >= dz:
        return dx, side_x, 0.0, 0.0
    return (dy, 0.0, side_y, 0.0) if dy >= dz else (dz, 0.0, 0.0, side_z)
