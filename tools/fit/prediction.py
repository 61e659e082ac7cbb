"""Scores the open-loop predictions of a fitted model on a log."""

from typing import NamedTuple

import numpy as np

from ...solver.identification.intervals import measure_autocorrelation
from ...solver.identification.layout import Setting, split_noise
from ...solver.identification.noise import derive_noise_range
from ...solver.identification.prediction_errors import ERROR, PREDICTION
from .log_predictor import LogPredictor

IMPRECISE_ERROR = 0.07
"""A `relative_error` beyond which a fit is examined further."""
_MIN_WINDOW_COUNT = 20
_MAX_NOISE_PER_JITTER = 1.5


class OutputScore(NamedTuple):
    rms: float
    """Of the prediction's error, in the output's unit."""
    relative_error: float
    """That error, less the sensor's noise, over the motion in that time. Predicting no motion scores 1."""
    correlation: float
    """The largest autocorrelation of the one-step errors; 0 if it is not significant."""


class Prediction(NamedTuple):
    horizon: float
    """Seconds that each open-loop prediction runs."""
    times: np.ndarray
    """Runs are concatenated."""
    measured: np.ndarray
    predicted: np.ndarray
    """NaN where none was made."""
    windows: np.ndarray
    """For each sample, a number that changes where a new prediction starts."""
    scores: dict[str, OutputScore]

    @property
    def relative_error(self) -> float:
        return max((score.relative_error for score in self.scores.values()), default=0.0)


def predict_windows(predictor: LogPredictor, setting: Setting) -> Prediction:
    """Withholds even and odd windows in turn; the filter re-estimates the state in the others."""
    model, measured = predictor.model, predictor.measured
    window_length = choose_window_length(predictor)
    position = np.arange(len(measured)) - predictor.offsets[:-1].repeat(np.diff(predictor.offsets))
    windows, predicted = position // window_length, np.full_like(measured, np.nan)
    for parity in (0, 1):
        is_withheld = (windows % 2 == parity) & (windows > 0)
        predicted[is_withheld] = predictor.compute_residuals(setting, None, is_withheld).values[
            is_withheld, :, PREDICTION
        ]
    one_step_errors = predictor.compute_residuals(setting).values[..., ERROR]
    # A filter's sensor noise also holds whatever its process noise does not. The signal's own
    # sample-to-sample jitter bounds the part that is really noise.
    max_noise = _MAX_NOISE_PER_JITTER * derive_noise_range(predictor).start
    white, scores = split_noise(model, np.minimum(setting.noise, max_noise)).white, {}
    for j, name in enumerate(model.output_names):
        present = np.flatnonzero(predictor.present[:, j])
        scored_indices = present[windows[present] > 0]
        if len(scored_indices):
            start_indices = present[
                (
                    np.searchsorted(present, scored_indices - position[scored_indices] % window_length) - 1
                ).clip(0)
            ]
            motion = np.mean((measured[scored_indices, j] - measured[start_indices, j]) ** 2)
            # A prediction that overflowed counts as a very large error.
            errors = np.nan_to_num(predicted[scored_indices, j] - measured[scored_indices, j], nan=1e9).clip(
                -1e9, 1e9
            )
            error, noise = np.mean(errors**2), 3 * white[j] ** 2
            relative_error = np.sqrt(max(error - noise, 0) / max(motion, 10 * noise))
            scores[name] = OutputScore(
                float(error**0.5), float(relative_error), measure_autocorrelation(one_step_errors[present, j])
            )
    restarts = np.diff([0, *(segment.run_index for segment in predictor.log_segments)]) > 0
    shifts = np.cumsum(restarts * predictor.times[predictor.offsets[:-1] - 1])
    times = predictor.times + shifts.repeat(np.diff(predictor.offsets))
    return Prediction(window_length * predictor.interval, times, measured, predicted, windows, scores)


def choose_window_length(predictor: LogPredictor) -> int:
    """Samples over which some output decorrelates, or fewer if the robot is unstable."""
    max_length = min(len(predictor.times) / _MIN_WINDOW_COUNT, np.diff(predictor.offsets).max() / 3)
    growth_rate = np.real(predictor.initial_eigenvalues).max()
    max_length = min(max_length, 1.5 / max(growth_rate * predictor.interval, 1e-12))
    for column, present in zip(predictor.measured.T, predictor.present.T, strict=True):
        if present.sum() > 1:
            max_length = _find_decorrelation_lag(
                np.interp(np.arange(len(column)), np.flatnonzero(present), column[present]), max_length
            )
    return max(2, int(max_length))


def _find_decorrelation_lag(values: np.ndarray, max_length: float) -> float:
    """The lag at which the values' change exceeds their standard deviation, or is no longer linear."""

    def compute_change_variance(lag: int) -> float:
        return float(np.var(values[lag:] - values[:-lag]))

    lag, jitter, variance = 4, compute_change_variance(1), values.var()
    while lag < max_length:
        full_lag_variance, half_lag_variance = (
            compute_change_variance(lag) - jitter,
            compute_change_variance(lag // 2) - jitter,
        )
        # Doubling the lag quadruples the squared change of a ramp, and doubles that of a random walk.
        if full_lag_variance > 1.5 * variance or 10 * jitter < full_lag_variance < 2.5 * half_lag_variance:
            break
        lag += lag // 4
    return min(lag, max_length)
