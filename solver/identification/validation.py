"""Validation of a fit: does it change when the data are split, or when an omitted effect is added?

Each check adds a regressor D to the linearized problem. With D~ the part of D that the unknowns cannot
explain, its coefficient is D~'e / D~'D~, and its z-score uses the scatter between blocks of samples.
A significant shift in a parameter is a systematic error, which is added to that parameter's variance.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from ..estimation.filtering import SCORE_WINDOWS
from .intervals import (
    BLOCK_COUNT,
    STUDENT_FACTOR,
    Uncertainty,
    estimate_uncertainty,
    find_block_starts,
    measure_autocorrelation,
)
from .layout import Setting
from .linearization import find_rate_states
from .objective import Objective, Scores
from .prediction_errors import ERROR, RATE
from .predictor import Residuals

type Cause = Literal["friction", "saturation", "dead_band", "backlash", "limit", "amplitude", "time", "noise"]

SIGNIFICANT_Z_SCORE = 4.0
"""Of a finding that shows the model to differ from the robot."""
_CHANCE_Z_SCORE = 2.5  # below this, a shift is attributed to noise
_SCAN_Z_SCORE = 3.3  # the same for the best of many split times
_WHITE_FACTOR = (
    0.85  # on the sandwich estimate for white residuals, where its own scatter would pad intervals
)
_SCAN_BLOCK_COUNT = 2 * BLOCK_COUNT
_DESCRIPTIONS: dict[Cause, str] = {
    "friction": "follow the sign of {name}: dry friction",
    "saturation": "follow large values of {name}: saturation",
    "dead_band": "follow small values of {name}: a dead band",
    "backlash": "follow the reversals of {name}: backlash",
    "limit": "hold {name} at its limit: widen parameters.{name}.limits",
    "amplitude": "give another {name} for fast motion than for slow: a nonlinearity that the model lacks",
    "time": "give another {name} early than late: drift, or an effect that the model lacks",
    "noise": "exceed the declared noise, which limits the accuracy of {name}: raise its tolerance",
}


class Finding(NamedTuple):
    z_score: float
    cause: Cause
    name: str
    """The state, control, output or parameter that the residuals follow."""
    output: str

    def describe(self) -> str:
        return f"the residuals of {self.output} {_DESCRIPTIONS[self.cause].format(name=self.name)}"


class Validation(NamedTuple):
    covariance: np.ndarray
    """Of the unknowns, from random errors, with allowance for their correlation."""
    systematic_std: np.ndarray
    """Of the parameters' coordinates."""
    finding: Finding
    """The most significant check."""
    peaks: np.ndarray
    """By `SCORE_WINDOWS`: the largest score statistic that these data contain."""


class _Problem(NamedTuple):
    """The linearized problem, with arrays indexed as in `Scores`."""

    errors: np.ndarray
    E: np.ndarray
    covariance: np.ndarray
    step: np.ndarray
    """To the best fit without bounds."""
    scan_starts: np.ndarray
    """The first sample of each block of the scan. Pairs of these blocks serve the other checks."""


def validate_fit(
    objective: Objective, setting: Setting, *, is_prior_measured: bool
) -> tuple[Validation, Residuals]:
    """The parameters must be the first unknowns. Only a measured prior is checked against the data."""
    predictor, model, layout = objective.predictor, objective.predictor.model, objective.predictor.layout
    unknown_count, parameter_count = len(objective.prior.mean), layout.delay
    columns, labels = _add_diagnostic_columns(objective)
    residuals = predictor.compute_residuals(setting, columns)
    scale = np.maximum(objective.measure_error_scale(residuals), 1)
    errors, sensitivities, _ = objective.weight_residuals(residuals, scale)
    E = np.ascontiguousarray(sensitivities[..., :unknown_count])
    unknowns = objective.get_unknowns(setting)
    prior_gradient = objective.prior_information @ (objective.prior.mean - unknowns) * is_prior_measured
    scan_starts = find_block_starts(E, objective.prior_information, _SCAN_BLOCK_COUNT)
    uncertainty = estimate_uncertainty(
        Scores(errors, E, 0.0),
        objective.prior_information,
        prior_gradient=prior_gradient,
        block_starts=scan_starts[::2],
    )
    is_colored = any(map(measure_autocorrelation, predictor.split_by_output(residuals.values[..., ERROR])))
    covariance = _scale_covariance(uncertainty, objective.prior_information, is_colored)
    std = np.sqrt(covariance.diagonal()[:parameter_count])
    problem = _Problem(errors, E, uncertainty.covariance, uncertainty.step, scan_starts)

    checks: list[tuple[Finding, np.ndarray]] = []

    def add_checks(
        z_scores: np.ndarray,
        shifts: np.ndarray,
        D: np.ndarray,
        labels: list[tuple[Cause, str]],
        chance: float,
    ) -> None:
        outputs = np.abs(np.einsum("sj,sjc->jc", errors, D)).argmax(axis=0)
        for z_score, shift, output, (cause, name) in zip(z_scores, shifts, outputs, labels, strict=True):
            cause = "dead_band" if cause == "saturation" and z_score < 0 else cause
            weight = max(0.0, 1 - (chance / (abs(z_score) + 1e-9)) ** 2)
            checks.append((Finding(abs(z_score), cause, name, model.output_names[output]), weight * shift**2))

    def add_parameter_checks(cause: Cause, z_scores: np.ndarray, gaps: np.ndarray, chance: float) -> None:
        # A part of the data with little information can differ by much and still move the estimate little.
        shifts = np.diag(np.minimum(np.abs(gaps) / 2, np.abs(z_scores) * std))
        add_checks(
            z_scores, shifts, E[..., :parameter_count], _label_all(cause, model.parameter_names), chance
        )

    z_scores, _, shifts, D = _test_regressors(problem, sensitivities[..., unknown_count:])
    # Bonferroni's correction beyond three regressors, approximated for Student's t over the blocks.
    chance = _CHANCE_Z_SCORE + 0.5 * math.log(max(len(labels) / 3, 1))
    add_checks(z_scores, shifts[:, :parameter_count], D, labels, chance)
    is_fast = _select_fast_samples(residuals.values[..., RATE], E[..., :parameter_count] * std)
    z_scores, gaps, *_ = _test_regressors(problem, E[..., :parameter_count] * is_fast[:, None, None])
    add_parameter_checks("amplitude", z_scores, gaps, _CHANCE_Z_SCORE)
    z_scores, gaps = _scan_split_times(problem, parameter_count, is_prior_measured)
    add_parameter_checks("time", z_scores * [not p.drift for p in model.parameters], gaps, _SCAN_Z_SCORE)
    is_at_limit = ((unknowns <= objective.prior.low) | (unknowns >= objective.prior.high))[:parameter_count]
    step = uncertainty.step[:parameter_count]
    z_scores, shifts = is_at_limit * step / std, np.tile(step, (parameter_count, 1))
    labels = _label_all("limit", model.parameter_names)
    add_checks(z_scores, shifts, E[..., :parameter_count], labels, _CHANCE_Z_SCORE)

    # One omitted effect shows in several checks, so their shifts are not summed.
    systematic_std = np.sqrt(np.max([variance for _, variance in checks], axis=0))
    finding = max((finding for finding, _ in checks), key=_rank_finding)
    peaks = _measure_score_peaks(
        errors, E[..., :parameter_count], covariance[:parameter_count, :parameter_count]
    )
    return Validation(covariance, systematic_std, finding, peaks), residuals


def _label_all(cause: Cause, names: Sequence[str]) -> list[tuple[Cause, str]]:
    return [(cause, name) for name in names]


def _rank_finding(finding: Finding) -> float:
    """A parameter at its limit explains other findings, and a named effect explains a split."""
    return finding.z_score * {"limit": 3.0, "amplitude": 0.5, "time": 0.5}.get(finding.cause, 1.0)


def _add_diagnostic_columns(objective: Objective) -> tuple[np.ndarray, list[tuple[Cause, str]]]:
    model, layout, columns = (
        objective.predictor.model,
        objective.predictor.layout,
        objective.prior.columns.copy(),
    )
    rate_states = find_rate_states(model)
    labels = _label_all("friction", [model.state_names[i] for i in rate_states])
    labels += _label_all("saturation", model.control_names)
    labels += _label_all("backlash", model.output_names)
    indices = [*(layout.friction + i for i in rate_states), *range(layout.saturation, layout.size)]
    columns[indices] = len(objective.prior.mean) + np.arange(len(indices))
    return columns, labels


def _scale_covariance(
    uncertainty: Uncertainty, prior_information: np.ndarray, is_colored: bool
) -> np.ndarray:
    """The formal covariance, with each variance raised to the sandwich estimate if that is larger."""
    C = uncertainty.covariance
    data_variance = np.square(uncertainty.influences * (STUDENT_FACTOR if is_colored else _WHITE_FACTOR)).sum(
        axis=0
    )
    ratio = np.sqrt(np.maximum((data_variance + (C @ prior_information @ C).diagonal()) / C.diagonal(), 1))
    return C * np.outer(ratio, ratio)


def _test_regressors(problem: _Problem, D: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each column of D: its z-score, its coefficient, the shift in the unknowns, and D~."""
    errors, E, covariance, step, scan_starts = problem
    flat_E, flat_D = E.reshape(-1, E.shape[-1]), D.reshape(-1, D.shape[-1])
    cross = flat_E.T @ flat_D
    projection = covariance @ cross
    total_information = np.square(flat_D).sum(axis=0)
    information = np.maximum(total_information - (cross * projection).sum(axis=0), 1e-9 * total_information)
    information += 1e-300
    residual_errors = errors - E @ step
    score = residual_errors.ravel() @ flat_D
    coefficients, D = score / information, D - E @ projection
    block_scores = np.add.reduceat(np.einsum("sj,sjc->sc", residual_errors, D), scan_starts[::2])
    block_scores -= np.add.reduceat(np.einsum("sjc,sjc->sc", D, D), scan_starts[::2]) * coefficients
    variance = np.maximum(information, np.square(block_scores).sum(axis=0) * BLOCK_COUNT / (BLOCK_COUNT - 1))
    return score / np.sqrt(variance), coefficients, -(projection * coefficients).T, D


def _select_fast_samples(rates: np.ndarray, E: np.ndarray) -> np.ndarray:
    """The samples with the fastest outputs that together hold half the information."""
    speed = np.square(rates / (np.sqrt(np.square(rates).mean(axis=0)) + 1e-300)).sum(axis=1)
    order = np.argsort(speed)
    cumulative = np.cumsum(np.einsum("sjc,sjc->s", E, E)[order])
    return speed > speed[order[np.searchsorted(cumulative, cumulative[-1] / 2)]]


def _scan_split_times(
    problem: _Problem, parameter_count: int, includes_start: bool
) -> tuple[np.ndarray, ...]:
    """By parameter: the z-score and size of the most significant step, over all block boundaries.

    The present value is the late one, so an early part with little weight counts for less than its step.
    """
    errors, E, covariance, step, scan_starts = problem
    blocks = [block.reshape(-1, E.shape[-1]) for block in np.split(E, scan_starts[1:])]
    residual_errors = np.split(errors - E @ step, scan_starts[1:])
    scores = np.array(
        [e.ravel() @ E[:, :parameter_count] for e, E in zip(residual_errors, blocks, strict=True)]
    )
    cross = np.array([E[:, :parameter_count].T @ E for E in blocks])
    informations = cross.diagonal(axis1=1, axis2=2) + 1e-300
    # Differences of neighbouring blocks give the long-run variance, and a step affects only one of them.
    weights = np.minimum(informations[1:], informations[:-1])
    differences = np.diff(scores / np.sqrt(informations), axis=0)
    long_run_variance = np.maximum((weights * differences**2).sum(axis=0) / (2 * weights.sum(axis=0)), 1)
    scores, cross, informations = (np.cumsum(table[::-1], axis=0) for table in (scores, cross, informations))
    projections = cross @ covariance
    informations = np.maximum(informations - (projections * cross).sum(axis=2), 1e-6 * informations)
    early_weights = np.abs(1 - projections.diagonal(axis1=1, axis2=2))
    z_scores = (scores / np.sqrt(informations * long_run_variance))[: None if includes_start else -1]
    best = np.abs(z_scores).argmax(axis=0), np.arange(parameter_count)
    return z_scores[best], (scores / informations * np.minimum(2 * early_weights, 1))[best]


def _measure_score_peaks(errors: np.ndarray, E: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """The filter's score statistic, for the best parameter and time."""
    variances = covariance.diagonal()
    D = E @ (covariance / variances)
    sums = np.zeros((2, len(D) + 1, len(variances)))
    np.cumsum([np.einsum("sj,sjc->sc", errors, D), np.einsum("sjc,sjc->sc", D, D)], axis=1, out=sums[:, 1:])
    peaks = []
    for length in np.minimum(SCORE_WINDOWS, len(D)):
        score, information = sums[:, length:] - sums[:, :-length]
        peaks.append((score**2 / (np.abs(information) * (1 + information * variances) + 1e-300)).max())
    return np.array(peaks)
