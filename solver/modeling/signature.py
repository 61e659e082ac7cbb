"""A model's values at sample points, by which a stored calibration or policy recognizes its equations.

Unlike a hash, they survive an edit that changes no value, and a CasADi upgrade.
"""

import sys
from collections.abc import Sequence

import numpy as np

from .model import Model

_POINT_COUNT = 4
_NONFINITE_MAGNITUDES = 0.0, sys.float_info.max  # how JSON files store NaN and infinity

type Point = tuple[list[float], list[float]]
"""y = (states, parameters in their coordinates), and the controls u."""


def draw_sample_points(model: Model) -> list[Point]:
    """Seeded points that avoid special values such as zero, and stay inside the parameters' limits."""
    generator, points = np.random.default_rng(0), []
    for _ in range(_POINT_COUNT):
        y = generator.uniform(0.1, 0.9, len(model.states)).tolist()
        for parameter in model.parameters:
            value = min(parameter.guess + generator.uniform(0.1, 0.5) * parameter.std, parameter.limits[1])
            y.append(float(parameter.to_coordinate(value)))
        points.append((y, generator.uniform(*model.finite_control_limits).tolist()))
    return points


def evaluate_signature(model: Model, point: Point, *, dynamics_only: bool = False) -> list[float]:
    """The dynamics, outputs, parameter values and discrete step at `point`, as finite numbers."""
    return np.nan_to_num(_evaluate(model, point, dynamics_only)).tolist()


def matches_signature(
    model: Model, point: Point, stored: Sequence[float], *, dynamics_only: bool = False
) -> bool:
    """Whether `evaluate_signature` gave `stored` for equivalent equations."""
    if (len(point[0]), len(point[1])) != (model.size, len(model.controls)):
        return False
    values = _evaluate(model, point, dynamics_only)
    if len(values) != len(stored):
        return False
    both_nonfinite = ~np.isfinite(values) & np.isin(np.abs(stored), _NONFINITE_MAGNITUDES)
    return bool(np.all(np.isclose(values, stored, rtol=1e-8, atol=1e-11) | both_nonfinite))


def _evaluate(model: Model, point: Point, dynamics_only: bool) -> np.ndarray:
    dynamics, outputs, _, _, parameters, *_ = model.traced.call(list(point))
    others = [] if dynamics_only else [*outputs.elements(), *parameters.elements(), model.step or 0.0]
    return np.array([*dynamics.elements(), *others])
