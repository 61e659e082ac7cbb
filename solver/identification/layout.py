"""The order of the quantities to which predictions are sensitive, and of the noise levels."""

import itertools
from typing import NamedTuple

import numpy as np

from ..modeling.model import Model


class Layout(NamedTuple):
    """Offsets into a vector of values. The parameters' coordinates come first."""

    delay: int
    """s, by control."""
    lag: int
    """s, by control."""
    latency: int
    """s, by output."""
    bias: int
    """By output, in its unit."""
    stretch: int
    """One value: a command stamped t acts at t + delay + stretch (t - the middle of the run)."""
    friction: int
    """By state. This and the rest are diagnostics: they have sensitivities at zero, and no values."""
    saturation: int
    """By control."""
    backlash: int
    """By output."""
    size: int

    @property
    def value_count(self) -> int:
        return self.friction

    def get_slice(self, field: str) -> slice:
        index = self._fields.index(field)
        return slice(self[index], self[index + 1])

    def split_timing(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The delays and latencies, shifted together so that the quickest output has no latency."""
        delay, latency = values[self.get_slice("delay")], values[self.get_slice("latency")]
        return delay + latency.min(), latency - latency.min()


def create_layout(model: Model) -> Layout:
    n, m, p = len(model.states), len(model.controls), len(model.outputs)
    return Layout(*itertools.accumulate([len(model.parameters), m, m, p, p, 1, n, m, p]))


class Setting(NamedTuple):
    """All that a predictor needs besides the data."""

    values: np.ndarray
    """In the order of `Layout`."""
    noise: np.ndarray
    """See `split_noise`."""


class NoiseLevels(NamedTuple):
    states: np.ndarray
    """Standard deviation per square root of a second."""
    white: np.ndarray
    """Standard deviation per sample, by output."""
    colored: np.ndarray
    """Stationary standard deviation of each output's Gauss-Markov error."""
    correlation_time: np.ndarray
    """s, of that error."""
    friction: np.ndarray
    """As `states`, for a velocity at rest: see `friction.py`."""
    process_factor: np.ndarray
    """One value, which multiplies the model's `process_noise`."""


def split_noise(model: Model, noise: np.ndarray) -> NoiseLevels:
    """Views of a noise vector's parts."""
    n = len(model.states)
    white, colored, correlation_time = noise[n : -n - 1].reshape(3, -1)
    return NoiseLevels(noise[:n], white, colored, correlation_time, noise[-n - 1 : -1], noise[-1:])


def join_noise(states: np.ndarray, white: np.ndarray) -> np.ndarray:
    """A noise vector with no colored noise or friction noise."""
    return np.concatenate(
        [states, white, np.zeros(len(white)), np.ones(len(white)), np.zeros(len(states)), [1.0]]
    )
