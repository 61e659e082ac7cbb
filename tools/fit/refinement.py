"""The whole offline fit, from guesses and segments to estimates with intervals.

Two criteria are solved. The short-horizon one is maximum likelihood, which is optimal for an exact model.
The long-horizon one trusts the sensors far less, and so is less biased by backlash, jitter or noise in the
logged controls. If the errors are correlated, or the two differ significantly, the long-horizon estimate is
reported and the difference is added to its interval.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...solver import Model
from ...solver.identification.intervals import (
    STUDENT_FACTOR,
    Uncertainty,
    estimate_uncertainty,
    measure_autocorrelation,
)
from ...solver.identification.layout import Setting
from ...solver.identification.objective import Objective
from ...solver.identification.prediction_errors import ERROR
from ..intervals import STDS_FOR_95
from .horizons import fit_simulation_error, inflate_sensor_noise
from .initial_fit import NOISE_SAMPLE_COUNT, fit_colored_noise, fit_excerpt, fit_noise, require_finite
from .jumps import fit_jumps
from .log_predictor import LogPredictor
from .outliers import remove_outliers
from .segments import LogSegment, select_excerpt
from .term_selection import select_terms
from .unknowns import FitOptions, Term, create_objective, get_coordinates

_SIGNIFICANT_STDS = 3.5
_SELECTION_ROUND_COUNT = 3


class RefinedFit(NamedTuple):
    predictor: LogPredictor
    setting: Setting
    terms: list[Term]
    covariance: np.ndarray
    """Of the parameters' coordinates, then the `terms`."""
    split_gaps: np.ndarray
    """Between the estimates from the log's halves. Above 1, their 95 % intervals do not overlap."""
    is_long_horizon: bool
    is_simulation_fit: bool
    """The long horizon is the whole log."""
    outlier_count: int
    notes: list[str]

    @property
    def std(self) -> np.ndarray:
        return np.sqrt(self.covariance.diagonal())


def refine_fit(model: Model, segments: Sequence[LogSegment], options: FitOptions) -> RefinedFit:
    terms, setting, time_scale = fit_excerpt(model, segments, options)
    predictor, notes = LogPredictor(model, segments, get_coordinates(model, setting)), []
    predictor, outlier_count = remove_outliers(predictor, setting, options.gate)
    if options.allows_jumps:
        predictor, setting, notes = fit_jumps(predictor, setting, terms, options)
    setting = create_objective(predictor, terms).solve(setting, 8)
    excerpt = LogPredictor(
        model, select_excerpt(predictor.log_segments, NOISE_SAMPLE_COUNT), get_coordinates(model, setting)
    )
    setting = fit_noise(excerpt, setting, options)
    for _ in range(_SELECTION_ROUND_COUNT):
        start = create_objective(excerpt, terms).solve(setting, 8)
        selected_terms, selected_setting = select_terms(excerpt, start, terms, options, time_scale)
        if selected_terms == terms:
            break
        terms, setting = selected_terms, fit_noise(excerpt, selected_setting, options)

    if options.allows_jumps and options.nuisance.correlation_time is not False:
        setting = fit_colored_noise(excerpt, setting, options)

    objective = create_objective(predictor, terms)
    short_horizon = objective.solve(setting, 10)
    long_horizon = objective.solve(inflate_sensor_noise(excerpt, short_horizon), 12)
    errors = predictor.split_by_output(predictor.compute_residuals(short_horizon).values[..., ERROR])
    is_correlated = any(map(measure_autocorrelation, errors))
    setting = long_horizon._replace(noise=short_horizon.noise)
    simulation = fit_simulation_error(predictor, setting, short_horizon) if is_correlated else None
    if simulation:
        long_horizon = setting = simulation

    uncertainties = [_estimate_parts(objective, solution) for solution in (short_horizon, long_horizon)]
    difference = objective.get_unknowns(long_horizon) - objective.get_unknowns(short_horizon)
    (short_whole, *_), (long_whole, *_) = uncertainties
    difference_std = STUDENT_FACTOR * np.linalg.norm(long_whole.influences - short_whole.influences, axis=0)
    is_long = is_correlated or bool(
        (np.abs(difference) > _SIGNIFICANT_STDS * difference_std + short_whole.formal_std).any()
    )
    std, early_std, late_std = (
        np.hypot(np.maximum(by_short.std, by_long.std), difference) if is_long else by_short.std
        for by_short, by_long in zip(*uncertainties, strict=True)
    )
    whole, early, late = uncertainties[is_long]
    covariance = whole.covariance + whole.influences.T @ whole.influences
    covariance += is_long * np.outer(difference, difference)
    factors = std / np.sqrt(np.abs(covariance.diagonal()))
    return RefinedFit(
        predictor,
        setting if is_long else short_horizon,
        terms,
        covariance * np.outer(factors, factors),
        split_gaps=np.abs(early.step - late.step) / (STDS_FOR_95 * (early_std + late_std)),
        is_long_horizon=is_long,
        is_simulation_fit=simulation is not None,
        outlier_count=outlier_count,
        notes=notes,
    )


def _estimate_parts(objective: Objective, solution: Setting) -> list[Uncertainty]:
    """From the whole log, its first half and its second."""
    scores = objective.compute_scores(solution, objective.compute_error_scale(solution))
    require_finite(scores.cost + scores.sensitivities.sum())
    middle_index = len(scores.errors) // 2
    parts = slice(None), slice(middle_index), slice(middle_index, None)
    return [estimate_uncertainty(scores, objective.prior_information, part) for part in parts]
