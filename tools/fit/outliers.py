"""Removes measurements that the fitted model shows to be outliers."""

import dataclasses
import math

import numpy as np

from ...solver.identification.layout import Setting
from ...solver.identification.prediction_errors import ERROR, PREDICTION
from ...solver.modeling.angles import round_to_turns
from .log_predictor import LogPredictor
from .unknowns import create_objective, get_coordinates

_RECOVERY_SAMPLE_COUNT = 8  # within which a sensor must return to the prediction
_ROUND_COUNT = 3


def remove_outliers(predictor: LogPredictor, setting: Setting, gate: float) -> tuple[LogPredictor, int]:
    """Also returns their count. An outlier masks the next samples' errors, so this takes several rounds."""
    initial_count = predictor.present.sum()
    for _ in range(_ROUND_COUNT):
        errors = compute_scaled_errors(predictor, setting)
        repaired = np.column_stack(
            [_repair_output(predictor, setting, j, column > gate) for j, column in enumerate(errors.T)]
        )
        if np.array_equal(repaired, predictor.measured, equal_nan=True):
            break
        segments = []
        for segment, outputs in zip(
            predictor.log_segments, np.split(repaired, predictor.offsets[1:-1]), strict=True
        ):
            samples = np.column_stack([segment.samples[:, 0], outputs])
            segments.append(dataclasses.replace(segment, samples=samples[np.isfinite(outputs).any(axis=1)]))
        predictor = LogPredictor(predictor.model, segments, get_coordinates(predictor.model, setting))
    return predictor, int(initial_count - predictor.present.sum())


def compute_scaled_errors(predictor: LogPredictor, setting: Setting) -> np.ndarray:
    """The magnitudes of the one-step errors, in units of each output's typical error."""
    residuals = predictor.compute_residuals(setting)
    return np.abs(residuals.values[..., ERROR]) / create_objective(predictor).measure_error_scale(residuals)


def _repair_output(
    predictor: LogPredictor, setting: Setting, output_index: int, is_suspect: np.ndarray
) -> np.ndarray:
    """One output's column. After an outlier it returns to the prediction; after a disturbance it does not."""
    values, indices = (
        predictor.measured[:, output_index].copy(),
        np.flatnonzero(predictor.present[:, output_index]),
    )
    suspects, window_length = np.flatnonzero(is_suspect[indices]), _RECOVERY_SAMPLE_COUNT
    suspects = suspects[
        (np.diff(suspects, prepend=-math.inf) > window_length) & (suspects < len(indices) - window_length)
    ]
    if not len(suspects):
        return values
    windows = indices[suspects[:, None] + np.arange(window_length)]
    is_withheld = np.zeros(len(values), bool)
    is_withheld[windows] = True
    errors = (
        values[windows]
        - predictor.compute_residuals(setting, None, is_withheld).values[windows, output_index, PREDICTION]
    )
    turns = round_to_turns(errors) * predictor.model.outputs[output_index].angle
    is_near = np.abs(errors - turns) < np.abs(errors[:, :1]) / 3
    has_recovered = is_near[:, :-1] & is_near[:, 1:]
    for i in np.flatnonzero(has_recovered.any(axis=1)):
        recovery_index = has_recovered[i].argmax()
        values[windows[i, :recovery_index]] = np.nan
        if turns[i, recovery_index]:  # the outliers caused an unwrapping error
            end = predictor.offsets[
                np.searchsorted(predictor.offsets, windows[i, recovery_index], side="right")
            ]
            values[windows[i, recovery_index] : end] -= turns[i, recovery_index]
    return values
