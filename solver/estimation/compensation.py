"""Gives the filter the estimated delays, lags, latencies, biases and noise levels."""

from typing import NamedTuple

import numpy as np

from ..identification.layout import create_layout, split_noise
from ..identification.linearization import linearize_model
from ..identification.nuisance import get_declared_noise
from ..identification.priors import Identification
from ..modeling.belief import Belief
from ..modeling.equations import get_noise_variances
from ..modeling.model import Model
from .actuators import DELAY, LAG
from .filtering import Filter

_MAX_COLORED_VARIANCE_FACTOR = 10.0  # a larger equivalent white noise would slow the state tracking
_MIN_LATENCY, _LATENCY_Z_SCORE = 1e-3, 3.0  # s; a smaller latency is not worth a row of its own
_BIAS_Z_SCORE = 4.0  # tested at every fit, so 3 would be passed by chance in a few runs of 100


class LatencyGroup(NamedTuple):
    """Outputs that share a row of the history."""

    latency: float
    """s."""
    names: list[str]
    """By output: its name, or "" if it is in another group."""


def compensate_filter(f: Filter, model: Model, identification: Identification) -> Filter:
    """Changes `f` in place, except for its `noise`: the planner holds that array and compares identities."""
    layout, (values, levels) = create_layout(model), identification.setting
    f.actuators[DELAY], f.actuators[LAG] = layout.split_timing(values)[0], values[layout.get_slice("lag")]
    f.bias[:] = values[layout.get_slice("bias")]
    noise, declared = split_noise(model, levels), split_noise(model, get_declared_noise(model))
    f.friction_noise[0] = noise.friction * f.robust
    variances = get_noise_variances(model)
    if f.robust:
        # Colored noise enters as the white noise with the same low-frequency power.
        factor = (2 * noise.correlation_time / identification.sample_intervals).clip(
            1, _MAX_COLORED_VARIANCE_FACTOR
        )
        variances[: f.state_count] = np.maximum(noise.states, declared.states) ** 2
        variances[model.size : -1] = np.maximum(noise.white**2 + factor * noise.colored**2, declared.white**2)
        variances[-1] = noise.process_factor[0] ** 2
    return f if np.array_equal(variances, f.noise) else f._replace(noise=variances)


def drop_insignificant_latencies(model: Model, values: np.ndarray, std: np.ndarray) -> np.ndarray:
    """Both are in the order of `Layout`. A spurious negative latency would shift every delay."""
    indices, values = create_layout(model).get_slice("latency"), values.copy()
    values[indices] *= np.abs(values[indices]) > np.maximum(_MIN_LATENCY, _LATENCY_Z_SCORE * std[indices])
    return values


def group_outputs_by_latency(model: Model, values: np.ndarray) -> list[LatencyGroup]:
    latencies = np.round(create_layout(model).split_timing(values)[1] / _MIN_LATENCY) * _MIN_LATENCY
    return [
        LatencyGroup(latency, np.where(latencies == latency, model.output_names, "").tolist())
        for latency in np.unique(latencies).tolist()
    ]


def compute_state_offsets(belief: Belief, values: np.ndarray, std: np.ndarray) -> np.ndarray | None:
    """What moves the filter's states to where they would be without the insignificant biases, if any.

    Such a bias is mostly estimation error, which the state's covariance lacks. The filter itself needs
    it, as the fitted parameters are correlated with it. `values` and `std` are in the order of `Layout`.
    """
    model, indices = belief.model, create_layout(belief.model).get_slice("bias")
    biases = values[indices] * (np.abs(values[indices]) < _BIAS_Z_SCORE * std[indices])
    if not biases.any():
        return None
    weights = 1 / np.array([output.noise for output in model.outputs])
    H = linearize_model(model, belief.mean).H
    return np.linalg.lstsq(weights[:, None] * H, weights * biases, 1e-6)[0]
