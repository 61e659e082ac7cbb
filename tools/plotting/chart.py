"""A chart as plain data. matplotlib draws it for files, and BokehJS in the browser."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

type Range = tuple[float, float]

_BLUE, _PURPLE, _GREEN, _RED, _ORANGE = "#1f66b3", "#9a3fc4", "#18864b", "#cf2a2a", "#d97a00"
_MAX_LIMIT_DISTANCE = 2.0  # in spans of the data; a more distant limit would flatten the curve


class Style(NamedTuple):
    kind: Literal["line", "area", "points"]
    color: str
    label: str = ""
    """For the legend."""
    width: float = 1.5
    """In pixels."""
    dash: tuple[int, ...] = ()
    alpha: float = 1.0


STYLES = {
    "ground": Style("line", "#d5d9de", width=1),
    "obstacle": Style("area", "#5b6470", "obstacle", alpha=0.45),
    "obstacle_edges": Style("line", "#5b6470", "obstacle", 1),
    "interval": Style("area", _BLUE, "95 % interval", alpha=0.22),
    "envelope": Style("area", _BLUE, alpha=0.35),
    "chance": Style("area", "#5b6470", "range of white noise", alpha=0.2),
    "plan_interval": Style("area", _PURPLE, "plan's 95 % interval", alpha=0.18),
    "now": Style("line", "#8a929c", width=1),
    "measured": Style("line", "#b4bac2", "measured", 3),
    "limit": Style("line", _RED, "limit", 1.2, (6, 3)),
    "fence": Style("line", _RED, "fence", 1.2, (6, 3)),
    "tolerance": Style("line", _GREEN, "interval at the tolerance", 1.2, (5, 3)),
    "truth": Style("line", "#20242a", "simulated truth", 1, (2, 2)),
    "goal": Style("line", _GREEN, "goal", 1.5, (5, 3)),
    "goal_pose": Style("line", _GREEN, "goal", 5, alpha=0.4),
    "plan_pose": Style("line", _PURPLE, "end of plan", 5, alpha=0.35),
    "value": Style("line", _BLUE),
    "predicted": Style("line", _BLUE, "predicted", 1),
    "error": Style("line", _BLUE, width=0.8),
    "path": Style("line", _BLUE, "path", 1.2, alpha=0.7),
    "plan": Style("line", _PURPLE, "plan", 2),
    "calibrated": Style("line", _GREEN, "calibrated", 1.5, (1, 3)),
    "change": Style("line", _ORANGE, "change", 1.5, (1, 3)),
    "mismatch": Style("line", _ORANGE, "mismatch", 1.5),
    "fault": Style("line", _RED, "fault", 1.5),
    "missed": Style("points", _RED, "missed ticks", 5),
    "goal_point": Style("points", _GREEN, "goal", 11),
    "links": Style("line", "#39424e", width=7),
    "joints": Style("points", "#f0a020", width=9),
    "heading": Style("line", "#20242a", width=2.5),
    "robot": Style("points", "#20242a", "robot", 11),
}
"""By layer name, in drawing order."""


@dataclass
class Chart:
    title: str
    caption: str = ""
    """The current or final value."""
    note: str = ""
    level: Literal["", "good", "warning"] = ""
    """Colors the note."""
    layers: dict[str, np.ndarray] = field(default_factory=dict)
    """By key of `STYLES`: rows of x, y and, in space, z. NaN separates lines and polygons."""
    x_range: Range = (0.0, 1.0)
    y_range: Range = (0.0, 1.0)
    x_label: str = "time (s)"
    y_label: str = ""
    projection: Literal["linear", "log", "plane", "space"] = "linear"
    """A `plane` has equal scales. So has `space`, whose ranges apply after `project_points`."""

    def add_line(self, layer: str, *coordinates: ArrayLike) -> None:
        points = np.array(coordinates, dtype=float)
        if layer in self.layers:
            points = np.hstack([self.layers[layer], np.full((len(points), 1), np.nan), points])
        self.layers[layer] = points

    def add_band(self, layer: str, x: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
        x, low, high = np.array([x, low, high])[:, np.isfinite(low + high)]
        self.add_line(layer, np.concatenate([x, x[::-1]]), np.concatenate([low, high[::-1]]))

    def add_horizontal_lines(self, layer: str, values: Iterable[float]) -> None:
        for value in values:
            if self.y_range[0] <= value <= self.y_range[1]:
                self.add_line(layer, self.x_range, (value, value))

    def add_vertical_line(self, layer: str, value: float) -> None:
        if self.x_range[0] <= value <= self.x_range[1]:
            self.add_line(layer, (value, value), self.y_range)

    def fit_y_range(self, *layers: str, limits: Sequence[float] = ()) -> None:
        values = [self.layers[layer][1] for layer in layers if layer in self.layers]
        self.y_range = compute_range(*values, limits=limits)


def compute_range(*arrays: ArrayLike, limits: Sequence[float] = ()) -> Range:
    """A padded range that holds all finite values, and those of `limits` that are near them."""
    values = np.concatenate([np.empty(0), *map(np.ravel, arrays)])
    values = values[np.abs(values) < 1e100]
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
    reach = _MAX_LIMIT_DISTANCE * (high - low) or math.inf
    bounds = [low, high, *(limit for limit in limits if low - reach < limit < high + reach)]
    low, high = min(bounds), max(bounds)
    padding = max(0.08 * (high - low), 1e-9 * abs(high)) if high > low else 0.1 * abs(high) or 0.1
    return low - padding, high + padding


def project_points(points: np.ndarray, azimuth: float = -1.1, elevation: float = 0.35) -> np.ndarray:
    """Orthographic, with z up. The angles are in radians."""
    x, y, z = points
    depth = x * math.cos(azimuth) + y * math.sin(azimuth)
    right = y * math.cos(azimuth) - x * math.sin(azimuth)
    return np.array([right, z * math.cos(elevation) - depth * math.sin(elevation)])


def format_label(name: str, unit: str) -> str:
    return f"{name} ({unit})" if unit else name
