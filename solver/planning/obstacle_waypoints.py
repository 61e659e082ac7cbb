"""A visibility-graph path around obstacles, which a local optimizer would not find."""

import math
from typing import Any

import numpy as np

from ..compiler.jit import compiled, entry_point
from .constraints import LIMIT, NO_QUANTITY, OBSTACLE, compute_obstacle_clearance

# In buffers. Corners keep more clearance than edges need, so the next is visible before arrival.
_CORNER_CLEARANCE = 8.0
_VISIBILITY_CLEARANCE = 2.0
_LENGTH = 3  # the table's column after x, y and z

type _Point = tuple[float, ...]


def build_waypoint_table(constraints: np.ndarray, goal: np.ndarray) -> np.ndarray:
    """Rows of x, y, z and the shortest path's length from there to `goal`. Empty if `goal` has a NaN."""
    if np.isnan(goal).any():
        return np.zeros((0, 4))
    points = [goal]
    for obstacle in constraints[constraints["kind"] == OBSTACLE]:
        corners = _generate_corners(obstacle, goal)
        for limit in constraints[constraints["kind"] == LIMIT]:
            for axis, field in enumerate(("first", "second", "third")):
                if obstacle[field] == limit["first"]:
                    corners = corners[limit["y"] * (corners[:, axis] - limit["x"]) > 0]
        points += list(corners)
    table = np.column_stack([points, np.full(len(points), np.inf)])
    table[0, _LENGTH] = 0
    _compute_path_lengths(constraints, table, np.zeros(len(table), bool))
    return table[np.isfinite(table[:, _LENGTH])]


def _generate_corners(obstacle: Any, goal: np.ndarray) -> np.ndarray:
    """An octagon around the obstacle in each coordinate plane, in the slice of it nearest to `goal`."""
    center, half_size = (np.array([obstacle[prefix + axis] for axis in "xyz"]) for prefix in ("", "half_"))
    is_planar = obstacle["third"] == NO_QUANTITY or math.isinf(half_size[2])
    distance = (obstacle["radius"] + _CORNER_CLEARANCE * obstacle["buffer"]) / math.cos(math.pi / 8)
    angles = (np.arange(8) + 0.5) * math.pi / 4
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    octagons = []
    for plane in [[0, 1]] if is_planar else [[0, 1], [0, 2], [1, 2]]:
        octagon = np.tile(np.clip(goal, center - half_size, center + half_size), (8, 1))
        octagon[:, plane] = center[plane] + np.sign(directions) * half_size[plane] + distance * directions
        octagons.append(octagon)
    return np.vstack(octagons)


@entry_point(nogil=True)
def _compute_path_lengths(constraints: np.ndarray, table: np.ndarray, visited: np.ndarray) -> None:
    """Dijkstra's algorithm, which tests visibility only for edges that would shorten a path."""
    for _ in range(len(table)):
        nearest = -1
        for i in range(len(table)):
            if not visited[i] and (nearest < 0 or table[i, _LENGTH] < table[nearest, _LENGTH]):
                nearest = i
        visited[nearest] = True
        for row in table:
            point = row[0], row[1], row[2]
            length = _get_distance(point, table[nearest]) + table[nearest, _LENGTH]
            if length < row[_LENGTH] and _is_visible(constraints, point, table[nearest]):
                row[_LENGTH] = length


@compiled
def select_waypoint(constraints: np.ndarray, waypoints: np.ndarray, point: _Point) -> int:
    """The index of the visible waypoint with the shortest path; 0, the goal, if none is visible."""
    best, shortest = 0, math.inf
    for i, waypoint in enumerate(waypoints):
        length = _get_distance(point, waypoint) + waypoint[_LENGTH] - 1e-6 * (len(waypoints) - i)
        if length < shortest and _is_visible(constraints, point, waypoint):
            best, shortest = i, length
    return best


@compiled
def _get_distance(point: _Point, end: np.ndarray) -> float:
    return math.sqrt((end[0] - point[0]) ** 2 + (end[1] - point[1]) ** 2 + (end[2] - point[2]) ** 2)


@compiled
def _is_visible(constraints: np.ndarray, point: _Point, end: np.ndarray) -> bool:
    blocked = False
    for c in constraints:
        blocked = blocked or (c.kind == OBSTACLE and _is_blocked_by(c, point, end))
    return not blocked


@compiled
def _is_blocked_by(obstacle: Any, point: _Point, end: np.ndarray) -> bool:
    """Sphere tracing along the segment. An endpoint may have less than the usual clearance."""
    length = _get_distance(point, end) + 1e-12
    end_clearance = min(_get_clearance(obstacle, point, end, 0.0), _get_clearance(obstacle, point, end, 1.0))
    min_clearance = max(min(_VISIBILITY_CLEARANCE * obstacle.buffer, 0.9 * end_clearance), 0.0)
    fraction = 0.0
    while fraction < 1:
        d = _get_clearance(obstacle, point, end, fraction)
        if not d >= min_clearance:
            return True
        fraction += max(d - min_clearance, obstacle.buffer / 2) / length
    return False


@compiled
def _get_clearance(obstacle: Any, point: _Point, end: np.ndarray, fraction: float) -> float:
    """At `fraction` of the way from `point` to `end`."""
    x, y, z = point
    return compute_obstacle_clearance(
        obstacle, x + fraction * (end[0] - x), y + fraction * (end[1] - y), z + fraction * (end[2] - z)
    )[0]
