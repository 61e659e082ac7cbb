"""Leaves out an output that a sensor has filtered, if the other outputs determine the parameters.

A motor controller's velocity is a smoothed difference of its position. A latency accounts for the filter's
group delay but not for its smoothing, which the fit would explain by a larger inertia.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
lazy from scipy.linalg import block_diag

from ...solver.identification.intervals import estimate_uncertainty, measure_autocorrelation
from ...solver.identification.layout import split_noise
from ...solver.identification.prediction_errors import ERROR
from .refinement import RefinedFit, refine_fit
from .segments import LogSegment
from .unknowns import FitOptions, create_objective, get_term_value, set_term_value

_MAX_STD_GROWTH = 3.0
_SIGNIFICANT_STDS = 3.0


def refit_without_filtered_outputs(
    fit: RefinedFit, segments: Sequence[LogSegment], options: FitOptions
) -> RefinedFit:
    """`fit` itself unless some output is late, and its errors are correlated even so."""
    predictor, model, count = fit.predictor, fit.predictor.model, len(fit.predictor.model.parameters)
    if not (latencies := [term for term in fit.terms if term.kind == "latency"]):
        return fit
    errors = predictor.split_by_output(predictor.compute_residuals(fit.setting).values[..., ERROR])
    latencies = [term for term in latencies if measure_autocorrelation(errors[term.indices[0]])]
    indices = [term.indices[0] for term in latencies]
    if not indices or not (remaining := _remove_outputs(segments, indices)):
        return fit
    reduced = refine_fit(model, remaining, options)
    differences = np.abs(reduced.setting.values - fit.setting.values)[:count]
    if (
        reduced.std[:count] > np.maximum(_MAX_STD_GROWTH * fit.std[:count], differences / _SIGNIFICANT_STDS)
    ).any():
        return fit

    # The latencies are fitted again, with those outputs too noisy to move the state.
    setting = reduced.setting._replace(noise=reduced.setting.noise.copy())
    split_noise(model, setting.noise).white[indices] = np.nanstd(predictor.measured[:, indices], axis=0)
    for term in latencies:
        setting = set_term_value(model, setting, term, get_term_value(model, fit.setting, term))
    objective = create_objective(predictor, latencies, fixed=setting)
    setting = objective.solve(setting, 10)
    scores = objective.compute_scores(setting, objective.compute_error_scale(setting))
    std = estimate_uncertainty(scores, objective.prior_information).std[count:]
    names = ", ".join(model.output_names[index] for index in indices)
    return reduced._replace(
        setting=setting,
        terms=reduced.terms + latencies,
        covariance=block_diag(reduced.covariance, np.diag(std**2)),
        notes=[
            *reduced.notes,
            f"Left out {names}: it is late and filtered, which would bias the parameters.",
        ],
    )


def _remove_outputs(segments: Sequence[LogSegment], indices: list[int]) -> list[LogSegment]:
    remaining = []
    for segment in segments:
        samples = segment.samples.copy()
        samples[:, 1:][:, indices] = np.nan
        samples = samples[np.isfinite(samples[:, 1:]).any(axis=1)]
        remaining += [dataclasses.replace(segment, samples=samples)] * (len(samples) > 1)
    return remaining
