"""A first estimate from excerpts, whose cost does not grow with the log."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...solver import Model, ModelError
from ...solver.identification.layout import Setting, split_noise
from ...solver.identification.noise import NoiseRange, derive_noise_range, estimate_noise
from ...solver.identification.nuisance import iterate_fixed_values
from ...solver.identification.prediction_errors import ERROR
from .horizons import inflate_sensor_noise
from .log_predictor import LogPredictor
from .prediction import choose_window_length, predict_windows
from .search import find_response_lags, search_delay, search_parameters
from .segments import LogSegment, select_excerpt
from .unknowns import STRETCH, FitOptions, Term, create_objective, get_coordinates

NOISE_SAMPLE_COUNT = 6000
_SEARCH_SAMPLE_COUNT = 1800
_SMALL_LEVEL_COUNT = 8
_MIN_TIME_SCALE_SAMPLES = 10
_CORRELATION_SAMPLE_COUNTS, _COLORED_COST_GAIN = (10, 1000), 8.0
_MAX_SEARCHED_DELAY_COUNT = 4
_MAX_SHARED_DELAY_ERROR = 0.02  # relative to the motion
_RESTART_ERROR_RATIO = 1.02  # a restart with larger one-step errors is not worth new noise levels
_SEPARATE_DELAY_GAIN = 0.2  # in cost per measurement


class InitialFit(NamedTuple):
    terms: list[Term]
    setting: Setting
    time_scale: float
    """s, over which the outputs change their course."""


def fit_excerpt(model: Model, segments: Sequence[LogSegment], options: FitOptions) -> InitialFit:
    values = options.create_values(model)
    whole = LogPredictor(model, segments, values[: len(model.parameters)])
    time_scale = whole.interval * max(choose_window_length(whole), _MIN_TIME_SCALE_SAMPLES)
    excerpt = select_excerpt(segments, _SEARCH_SAMPLE_COUNT)
    predictor = LogPredictor(model, excerpt, values[: len(model.parameters)])
    setting = Setting(values, derive_noise_range(predictor).start)
    setting, terms = fit_noise(predictor, search_parameters(predictor, setting), options), []

    is_varying = np.any([np.ptp(segment.commands[:, 1:], axis=0) > 0 for segment in segments], axis=0)
    if indices := tuple(i for i in options.find_free_indices(model, "delay") if is_varying[i]):
        predictor = LogPredictor(model, excerpt, get_coordinates(model, setting))
        term, lags = Term("delay", indices, time_scale), find_response_lags(whole)
        # The clock that stamps a pose may be ahead of the one that stamps the encoders, or behind.
        either_sign = options.is_clock_free or options.shares_delay
        delay, setting = search_delay(predictor, setting, term, lags, either_sign=either_sign)
        terms = [term._replace(std=max(time_scale, abs(delay)))]
        if abs(delay) > 2.5 * predictor.interval:
            setting = search_parameters(predictor, setting)
        if 1 < len(indices) <= _MAX_SEARCHED_DELAY_COUNT and not options.shares_delay:
            terms, setting = _search_separate_delays(predictor, setting, terms[0], lags)
    terms += [STRETCH] * options.is_clock_free
    predictor = LogPredictor(
        model, select_excerpt(segments, NOISE_SAMPLE_COUNT), get_coordinates(model, setting)
    )
    setting = create_objective(predictor, terms).solve(setting, 8)
    require_finite(predictor.compute_residuals(setting).values[..., ERROR].sum())
    setting = fit_noise(predictor, setting, options)
    # With a wrong delay and much process noise, the few errors after each step pass for outliers. That is a
    # local minimum, which a longer horizon does not have.
    objective = create_objective(predictor, terms)
    restart = objective.solve(inflate_sensor_noise(predictor, setting), 8)
    if (
        objective.compute_error_scale(restart._replace(noise=setting.noise)).prod()
        < _RESTART_ERROR_RATIO * objective.compute_error_scale(setting).prod()
    ):
        restart = fit_noise(predictor, restart, options)
        setting = min(setting, restart, key=lambda item: _compute_cost(predictor, item))
    return InitialFit(terms, setting, time_scale)


def fit_noise(predictor: LogPredictor, setting: Setting, options: FitOptions) -> Setting:
    """Each estimate starts from the data's own scales, since a level that fell too low would stay there."""
    model = predictor.model
    # Each level takes a pass per iteration, and a pass grows with the model too.
    size_ratio = _SMALL_LEVEL_COUNT / (len(model.states) + len(model.outputs))
    sample_count = max(int(NOISE_SAMPLE_COUNT * size_ratio**2), _SEARCH_SAMPLE_COUNT)
    if size_ratio < 1 and len(predictor.times) > sample_count:
        excerpt = select_excerpt(predictor.log_segments, sample_count)
        predictor = LogPredictor(model, excerpt, get_coordinates(model, setting))
    bounds = _fix_levels(derive_noise_range(predictor), options)
    return setting._replace(noise=estimate_noise(predictor, setting.values, bounds, 15)[1])


def fit_colored_noise(predictor: LogPredictor, setting: Setting, options: FitOptions) -> Setting:
    """Adds a slowly varying error to each output, as a localizer has, if that is much more likely."""
    model, bounds = predictor.model, derive_noise_range(predictor)
    best_cost = _compute_cost(predictor, setting) - _COLORED_COST_GAIN * len(model.outputs)
    low, start, high = (split_noise(model, vector) for vector in bounds)
    low.colored[:], high.colored[:] = low.white, high.white
    low.correlation_time[:], high.correlation_time[:] = predictor.interval, 1e5 * predictor.interval
    fitted = split_noise(model, setting.noise)
    # The likelihood has one maximum for a jitter that lasts a few samples, and one for a drift.
    for sample_count in _CORRELATION_SAMPLE_COUNTS:
        start.correlation_time[:] = sample_count * predictor.interval
        start.states[:], start.white[:] = fitted.states / 2, fitted.white
        start.colored[:] = np.maximum(fitted.white, low.white) * sample_count**0.5 / 3
        for index, value in iterate_fixed_values(model, options.nuisance, "correlation_time"):
            value = max(value, 1e-9)
            low.correlation_time[index] = start.correlation_time[index] = high.correlation_time[index] = value
        cost, noise = estimate_noise(predictor, setting.values, _fix_levels(bounds, options), 15)
        if cost < best_cost:
            best_cost, setting = cost, setting._replace(noise=noise)
    return setting


def _compute_cost(predictor: LogPredictor, setting: Setting) -> float:
    """Twice the negative log likelihood, which compares settings with different noise levels."""
    return estimate_noise(predictor, setting.values, NoiseRange(*[setting.noise] * 3), 0)[0]


def _fix_levels(bounds: NoiseRange, options: FitOptions) -> NoiseRange:
    for index, level in options.fixed_noise.items():
        bounds.low[index] = bounds.start[index] = bounds.high[index] = level
    return bounds


def require_finite(total: float) -> None:
    if not np.isfinite(total):
        raise ModelError(
            "the model gives NaN or infinity on this log. Check the columns' units, improve the guesses, "
            "and give each parameter limits inside which the equations hold"
        )


def _search_separate_delays(
    predictor: LogPredictor, setting: Setting, common: Term, lags: np.ndarray
) -> tuple[list[Term], Setting]:
    """Searches each control's delay in turn, since it may be too far from the others' for a descent."""
    shared = create_objective(predictor, [common])
    initial = shared.solve(setting, 4)
    if predict_windows(predictor, initial).relative_error < _MAX_SHARED_DELAY_ERROR:
        return [common], initial
    # A weak control's effect shows only over a long horizon.
    terms, setting = [], inflate_sensor_noise(predictor, initial)
    scale = shared.compute_error_scale(setting)
    shared_cost, setting = shared.descend(setting, scale, 4)
    for index in common.indices:
        term = common._replace(indices=(index,))
        delay, setting = search_delay(predictor, setting, term, lags, either_sign=False)
        terms.append(term._replace(std=max(common.std, abs(delay))))
    cost, setting = create_objective(predictor, terms).descend(setting, scale, 8)
    if cost < shared_cost - _SEPARATE_DELAY_GAIN * predictor.present.sum():
        return terms, setting._replace(noise=initial.noise)
    return [common], initial
