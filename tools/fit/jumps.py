"""Measurements that step, as a pose from SLAM or AMCL does.

A jump may be an error, such as a relocalization: the motion between jumps is then the measurement. Or it may
correct a localizer's dead reckoning, which only repeats the wheels: the jumps are then the measurement.
"""

import dataclasses
import itertools
from typing import NamedTuple

import numpy as np

from ...solver.identification.intervals import estimate_uncertainty
from ...solver.identification.layout import Setting
from .initial_fit import NOISE_SAMPLE_COUNT, fit_noise
from .log_predictor import LogPredictor
from .outliers import compute_scaled_errors
from .segments import LogSegment, select_excerpt
from .unknowns import FitOptions, Term, create_objective, get_coordinates

_ROUND_COUNT = 3
_MIN_CORRECTION_COUNT = 12
_MAX_CORRECTION_INTERVAL = 5.0  # s
_MAX_INTERVAL_RATIO = 2.0  # between the quartiles, for jumps to count as regular
_SIGNIFICANT_STDS = 4.0


class JumpFit(NamedTuple):
    predictor: LogPredictor
    setting: Setting
    notes: list[str]


def fit_jumps(predictor: LogPredictor, setting: Setting, terms: list[Term], options: FitOptions) -> JumpFit:
    """Large jumps inflate the noise levels and so hide small ones, so finding all takes several rounds."""
    original_segments, jumps = predictor.log_segments, set()
    for _ in range(_ROUND_COUNT):
        errors = compute_scaled_errors(predictor, setting).max(axis=1)
        # A jump is abrupt. The filter's recovery from it, and a model's error, are not.
        is_jump = (errors > options.gate) & (errors > 2 * np.concatenate([[0], errors[:-1]]))
        segments = []
        for segment, flags in zip(
            predictor.log_segments, np.split(is_jump, predictor.offsets[1:-1]), strict=True
        ):
            jumps |= {(segment.run_index, time) for time in segment.samples[flags, 0].tolist()}
            bounds = itertools.pairwise([0, *np.flatnonzero(flags).tolist(), len(flags)])
            segments += [segment.slice_samples(first, end) for first, end in bounds if end - first > 1]
        if not is_jump.any() or not segments:
            break
        predictor, setting = _refit(predictor, segments, setting, terms, options)
        if _are_regular(jumps):
            break
    if not jumps:
        return JumpFit(predictor, setting, [])

    corrections = [_select_times(segment, jumps) for segment in original_segments]
    corrections = [segment for segment in corrections if len(segment.samples) > 2]
    if sum(len(segment.samples) for segment in corrections) >= _MIN_CORRECTION_COUNT:
        sparse_predictor, sparse_setting = _refit(predictor, corrections, setting, terms, options)
        objective = create_objective(sparse_predictor, terms)
        scores = objective.compute_scores(sparse_setting, objective.compute_error_scale(sparse_setting))
        std = estimate_uncertainty(scores, objective.prior_information).std
        difference = objective.get_unknowns(sparse_setting) - objective.get_unknowns(setting)
        if _are_regular(jumps) or (np.abs(difference) > _SIGNIFICANT_STDS * std).any():
            note = f"The measurements are extrapolated between {len(jumps):,} corrections; used only those."
            return JumpFit(sparse_predictor, sparse_setting, [note])
    note = f"The state was re-estimated after {len(jumps):,} jump{'s' * (len(jumps) > 1)}."
    return JumpFit(predictor, setting, [note])


def _are_regular(jumps: set[tuple[int, float]]) -> bool:
    """Whether the jumps come at a localizer's update rate."""
    if len(jumps) < _MIN_CORRECTION_COUNT:
        return False
    low, high = np.quantile(np.abs(np.diff([time for _, time in sorted(jumps)])), [0.25, 0.75])
    return bool(high <= min(_MAX_INTERVAL_RATIO * low * 1.01, _MAX_CORRECTION_INTERVAL))


def _select_times(segment: LogSegment, jumps: set[tuple[int, float]]) -> LogSegment:
    is_selected = np.isin(segment.samples[:, 0], [time for run, time in jumps if run == segment.run_index])
    return dataclasses.replace(segment, samples=segment.samples[is_selected], starts_run=False)


def _refit(
    predictor: LogPredictor,
    segments: list[LogSegment],
    setting: Setting,
    terms: list[Term],
    options: FitOptions,
) -> tuple[LogPredictor, Setting]:
    model, coordinates = predictor.model, get_coordinates(predictor.model, setting)
    excerpt = LogPredictor(model, select_excerpt(segments, NOISE_SAMPLE_COUNT), coordinates)
    predictor = LogPredictor(model, segments, coordinates)
    return predictor, create_objective(predictor, terms).solve(fit_noise(excerpt, setting, options), 6)
