"""Criteria that judge a model over a longer horizon than maximum likelihood does."""

import dataclasses

import numpy as np

from ...solver.identification.layout import Setting, join_noise, split_noise
from ...solver.identification.noise import derive_noise_range
from ...solver.identification.prediction_errors import PREDICTION
from .log_predictor import LogPredictor
from .prediction import IMPRECISE_ERROR, predict_windows
from .unknowns import create_objective

_NOISE_INFLATIONS = (100.0, 30.0, 10.0, 3.0)
_MAX_TRACKING_ERROR = 0.1  # of an output's standard deviation
_PROCESS_NOISE_FACTORS = (0.1, 0.01, 0.0)  # a homotopy, since the simulation error has local minima


def inflate_sensor_noise(predictor: LogPredictor, setting: Setting) -> Setting:
    """Applies the largest inflation at which the filter tracks the measurements, and so is nearly linear."""
    columns = predictor.split_by_output(predictor.measured)
    spreads = np.array([np.std(column) if len(column) else 0 for column in columns])
    max_errors = np.maximum(_MAX_TRACKING_ERROR * spreads, 2 * _measure_tracking_errors(predictor, setting))
    # A model's own `sensor_noise` can leave the estimated levels near zero; the signals' jitter cannot be.
    white = split_noise(predictor.model, np.maximum(setting.noise, derive_noise_range(predictor).start)).white
    for inflation in _NOISE_INFLATIONS:
        trial = setting._replace(noise=setting.noise.copy())
        split_noise(predictor.model, trial.noise).white[:] = inflation * white
        if (_measure_tracking_errors(predictor, trial) <= max_errors).all():
            return trial
    return setting


def fit_simulation_error(predictor: LogPredictor, setting: Setting, terms_source: Setting) -> Setting | None:
    """The output-error fit, if `setting` predicts poorly and that fit's free run is closer than its windows.

    With precise sensors, a filter puts a model's error into the unmeasured states, which biases the
    parameters and spoils long predictions. With no process noise it cannot. A free run lets a delay or a bias
    absorb the model's error, so the nuisance terms keep their values in `terms_source`.
    """
    prediction = predict_windows(predictor, setting)
    if prediction.relative_error < IMPRECISE_ERROR:
        return None
    states, white, *_ = split_noise(predictor.model, setting.noise)
    window_errors = white.copy()
    for name, score in prediction.scores.items():
        window_errors[predictor.model.output_names.index(name)] = score.rms
    least_squares, count = (
        dataclasses.replace(create_objective(predictor), loss="squares"),
        predictor.layout.delay,
    )
    setting = setting._replace(values=np.concatenate([setting.values[:count], terms_source.values[count:]]))
    for factor in _PROCESS_NOISE_FACTORS:
        noise = join_noise(factor * states, np.maximum(window_errors, white))
        setting = least_squares.solve(setting._replace(noise=noise), 15)
    errors = _measure_tracking_errors(predictor, setting)
    if not (errors <= window_errors).all():
        return None
    noise = join_noise(0 * states, np.maximum(errors, white))
    return least_squares.solve(setting._replace(noise=noise), 15)


def _measure_tracking_errors(predictor: LogPredictor, setting: Setting) -> np.ndarray:
    """The RMS one-step error by output."""
    errors = predictor.compute_residuals(setting).values[..., PREDICTION] - predictor.measured
    return np.linalg.norm(np.where(predictor.present, errors, 0), axis=0) / np.sqrt(
        predictor.present.sum(axis=0).clip(1)
    )
