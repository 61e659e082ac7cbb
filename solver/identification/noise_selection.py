"""When to estimate a live window's noise levels, within which bounds, and whether to add colored noise."""

import numpy as np

from .friction import find_smoothed_friction
from .intervals import measure_autocorrelation
from .layout import Setting, split_noise
from .linearization import find_driven_states
from .noise import NoiseRange, derive_noise_range, estimate_noise
from .nuisance import FRICTION_NOISE_MARGIN, Nuisance, get_declared_noise, iterate_fixed_values
from .prediction_errors import ERROR
from .predictor import Predictor

_MIN_WHITE_NOISE = 0.25  # of the declared level: a quantized sensor at rest shows no noise at all
_COLORED_COST_GAIN = 8.0  # per output, for colored noise to be accepted
_MAX_PROCESS_FACTOR = 30.0
_FRICTION_RANGE = 1e-3, 3.0  # of the level that follows from the model's friction
_ITERATION_COUNT = 5
_CORRELATION_SAMPLES = 1.0, 10.0, 300.0  # bounds and start of the correlation time, in sample intervals


def is_noise_adequate(predictor: Predictor, setting: Setting) -> bool:
    """Whether each output's whitened errors are uncorrelated and, within chance or 20 %, of unit variance.

    Errors may be smaller while no level is above the declared one.
    """
    is_raised = bool((setting.noise > get_declared_noise(predictor.model)).any())
    for errors in filter(len, _compute_errors(predictor, setting)):
        excess_variance = float(np.square(errors.clip(-5, 5)).mean()) - 1
        excess_variance = abs(excess_variance) if is_raised else excess_variance
        if not excess_variance < max(0.2, 3.5 * (2 / len(errors)) ** 0.5) or measure_autocorrelation(errors):
            return False
    return True


def fit_noise(predictor: Predictor, setting: Setting, options: Nuisance) -> np.ndarray:
    """From the current levels and, if the errors stay correlated, from one with colored noise."""
    model, derived = predictor.model, derive_noise_range(predictor)
    low, start, high = get_declared_noise(model), setting.noise.copy(), derived.high.copy()
    low_levels, levels, high_levels = (split_noise(model, vector) for vector in (low, start, high))
    declared = split_noise(model, get_declared_noise(model))
    low_levels.white[:] *= _MIN_WHITE_NOISE
    if not levels.states.any() and not model.process_noise:
        # A model that declares process noise has chosen its states. Otherwise each driven state gets some.
        driven_states = find_driven_states(model)
        levels.states[driven_states] = split_noise(model, derived.start).states[driven_states] / 30
    np.maximum(high, 100 * start, out=high)
    high_levels.states[levels.states == 0] = 0
    high_levels.process_factor[:] = _MAX_PROCESS_FACTOR if model.process_noise else 1
    # The likelihood is flat where a level is far too small, so this one always starts from the model's.
    levels.friction[:] = find_smoothed_friction(model).accelerations * predictor.interval**0.5
    low_levels.friction[:], high_levels.friction[:] = np.outer(_FRICTION_RANGE, levels.friction)
    min_time, first_time, max_time = np.outer(_CORRELATION_SAMPLES, predictor.sample_intervals)
    for index, value in iterate_fixed_values(model, options, "correlation_time"):
        min_time[index] = first_time[index] = max_time[index] = value

    def estimate_levels() -> tuple[float, np.ndarray]:
        is_colored = levels.colored > 0
        low_levels.colored[:] = is_colored * 0.01 * declared.white
        high_levels.colored[:] = is_colored * high_levels.white
        low_levels.correlation_time[:] = np.where(is_colored, min_time, 1)
        high_levels.correlation_time[:] = np.where(is_colored, max_time, 1)
        bounds = NoiseRange(low, np.clip(start, low, high), high)
        return estimate_noise(predictor, setting.values, bounds, _ITERATION_COUNT, is_tied=True)

    cost, noise = estimate_levels()
    errors = _compute_errors(predictor, setting._replace(noise=noise))
    is_correlated = np.array([measure_autocorrelation(column) > 0 for column in errors])
    # Colored sensor noise also passes for process noise.
    is_correlated |= (split_noise(model, noise).states > 2 * declared.states).any()
    is_candidate = (
        is_correlated & (levels.colored == 0) & (min_time > 0) & (options.correlation_time is not False)
    )
    if is_candidate.any():
        start[:] = noise
        levels.states[:] = np.maximum(declared.states, levels.states / 10)
        levels.colored[is_candidate] = np.maximum(levels.white, declared.white)[is_candidate]
        levels.correlation_time[is_candidate] = first_time[is_candidate]
        colored_cost, colored_noise = estimate_levels()
        if colored_cost < cost - _COLORED_COST_GAIN * is_candidate.sum():
            noise = colored_noise
    split_noise(model, noise).friction[:] *= FRICTION_NOISE_MARGIN
    return noise


def _compute_errors(predictor: Predictor, setting: Setting) -> list[np.ndarray]:
    return predictor.split_by_output(predictor.compute_residuals(setting).values[..., ERROR])
