"""Finds where a model has smoothed dry friction, which needs process noise of its own.

A model smooths dry friction, as c tanh(v / w), so it creeps where a real joint sticks. Within w of rest its
error is as large as the friction itself, and it repeats at every reversal. Without the added
noise, those samples would bias the parameters.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..modeling.model import Model
from .linearization import find_rate_states, get_generic_coordinates, linearize_model

_SCANNED_SPEEDS = np.geomspace(1e-5, 3.0, 32)
_SLOPE_AT_WIDTH = 0.42  # sech(1)^2


class SmoothedFriction(NamedTuple):
    """By state."""

    widths: np.ndarray
    accelerations: np.ndarray
    """The friction's effect on the state's derivative. Zero where the model has none."""


@lru_cache(maxsize=4)
def find_smoothed_friction(model: Model) -> SmoothedFriction:
    """Finds each velocity whose damping, -d(dv/dt)/dv, peaks at rest.

    A model with its own `integrator`, or its own `process_noise` for that state, is left to that.
    """
    widths, accelerations = np.ones(len(model.states)), np.zeros(len(model.states))
    indices, y = [] if model.integrator else find_rate_states(model), model.initial_mean.copy()
    y[len(model.states) :] = get_generic_coordinates(model, np.random.default_rng(0))
    dampings = []
    for speed in _SCANNED_SPEEDS if indices else ():
        y[indices] = speed
        dampings.append(-linearize_model(model, y).A.diagonal())
    own_noise = model.traced.call(model.traced.sx_in())[2]
    for i in indices:
        damping = np.array(dampings)[:, i]
        excess = damping - damping.min()
        if excess[0] > damping[0] / 2 > 0 and own_noise[i].is_zero():
            index = int(np.argmax(excess < _SLOPE_AT_WIDTH * excess[0]))
            widths[i] = np.interp(
                _SLOPE_AT_WIDTH * excess[0], excess[[index, index - 1]], _SCANNED_SPEEDS[[index, index - 1]]
            )
            accelerations[i] = excess[0] * widths[i]
    return SmoothedFriction(widths, accelerations)
