"""Fitting a window of live data. These functions run on a solver thread and change none of their inputs."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..estimation.history import LATENCY, OUTPUTS, TIME
from ..modeling.belief import Belief
from .gauss_newton import invert_scaled
from .layout import Setting
from .noise_selection import fit_noise, is_noise_adequate
from .nuisance import Nuisance
from .objective import Objective, Prior
from .prediction_errors import ERROR
from .predictor import Predictor, Segment
from .validation import Validation, validate_fit

_NOISE_REFIT_GROWTH = 1.5  # in the sample count
_MIN_DELAY_SAMPLES, _DELAY_COST_GAIN = 10, 16.0


class Window(NamedTuple):
    rows: np.ndarray
    """Sample rows of the `History`."""
    commands: np.ndarray
    anchors: Sequence[tuple[int, Belief]]
    """For each segment: its first row, and the belief before that row."""
    max_step: float


class WindowFit(NamedTuple):
    setting: Setting
    belief: Belief
    """After the last row. Its parameter covariance includes the systematic errors."""
    validation: Validation | None
    """None if the window is too short to validate."""
    noise_sample_count: int
    """The window's size when the noise levels were last estimated."""
    sample_intervals: np.ndarray
    """s, by output."""


class FitJob(NamedTuple):
    """Work for any thread. Pass what `run` returns to `Estimator.install`."""

    window: Window
    fit: Callable[[Predictor], WindowFit]
    generation: int
    first_index: int
    filter_variances: np.ndarray
    """Of the parameters, at the end of the window."""
    is_change_test: bool = False

    def run(self) -> WindowFit | None:
        with np.errstate(all="ignore"):
            try:
                result = self.fit(predictor) if (predictor := create_predictor(self.window)) else None
            except np.linalg.LinAlgError:  # the pass overflowed
                return None
        return result if result and np.isfinite(result.belief.packed).all() else None


def create_predictor(window: Window) -> Predictor | None:
    """None if the window holds no sample."""
    segments, ends = [], [index for index, _ in window.anchors[1:]] + [len(window.rows)]
    for (start, prior), end in zip(window.anchors, ends, strict=True):
        rows = window.rows[start:end]
        outputs = rows[:, OUTPUTS : OUTPUTS + len(prior.model.outputs)]
        samples = np.column_stack([rows[:, TIME] + rows[:, LATENCY], outputs])[
            np.isfinite(outputs).any(axis=1)
        ]
        if len(samples):
            time = prior.time if math.isfinite(prior.time) else rows.item(0, TIME)
            segments.append(Segment(samples, window.commands, Belief(prior.model, time, prior.packed)))
    return Predictor(segments, window.max_step) if segments else None


def fit_parameters(
    predictor: Predictor, prior: Prior, setting: Setting, *, with_delay: bool = False
) -> WindowFit:
    """Least squares for the parameters, which corrects the EKF's early linearization errors.

    `with_delay` adds one delay for all controls if it is significant, since feedback may be unstable without.
    """
    layout, scale, best = predictor.layout, np.ones(len(predictor.model.outputs)), None
    count, delays = layout.delay, prior.columns[layout.get_slice("delay")]
    for unknown_count in range(
        count, count + 1 + (with_delay and len(predictor.times) >= _MIN_DELAY_SAMPLES)
    ):
        # The first delay follows the parameters among the unknowns.
        columns, unknowns = np.where(prior.columns < count, prior.columns, -1), slice(unknown_count)
        columns[layout.get_slice("delay")] = np.where((delays >= 0) & (unknown_count > count), count, -1)
        reduced = Prior(
            columns,
            prior.mean[unknowns],
            prior.covariance[unknowns, unknowns],
            prior.low[unknowns],
            prior.high[unknowns],
        )
        objective = Objective(predictor, reduced, "squares")
        cost, setting = objective.descend(setting, scale, 12)
        if best is None or cost < best[0] - _DELAY_COST_GAIN * max(1, cost / predictor.present.sum()):
            best = cost, setting, objective
    assert best
    _, setting, objective = best
    residuals, sensitivities, final = predictor.compute_residuals(setting, objective.prior.columns)
    E = sensitivities.reshape(-1, len(objective.prior.mean))
    # Data that the fit cannot explain say less about the parameters.
    error_variance = max(float(np.square(residuals[..., ERROR]).sum() / predictor.present.sum()), 1.0)
    covariance = invert_scaled(E.T @ E / error_variance + objective.prior_information)[:count, :count]
    return WindowFit(
        setting, predictor.get_final_belief(final, covariance), None, 0, predictor.sample_intervals
    )


def fit_and_validate(
    predictor: Predictor,
    prior: Prior,
    setting: Setting,
    options: Nuisance,
    *,
    noise_sample_count: int,
    is_prior_measured: bool,
) -> WindowFit:
    """Fit the parameters and nuisance terms, and the noise levels if the residuals contradict them."""
    objective = Objective(predictor, prior, "student")
    setting = _solve(objective, setting)
    is_due = options.noise and len(predictor.times) >= _NOISE_REFIT_GROWTH * noise_sample_count
    if is_due and not is_noise_adequate(predictor, setting):
        noise_sample_count = len(predictor.times)
        setting = _solve(objective, setting._replace(noise=fit_noise(predictor, setting, options)))
    validation, residuals = validate_fit(objective, setting, is_prior_measured=is_prior_measured)
    count = predictor.layout.delay
    covariance = validation.covariance[:count, :count] + np.diag(validation.systematic_std**2)
    return WindowFit(
        setting,
        predictor.get_final_belief(residuals.final, covariance),
        validation,
        noise_sample_count,
        predictor.sample_intervals,
    )


def _solve(objective: Objective, setting: Setting) -> Setting:
    return objective.descend(setting, np.maximum(objective.compute_error_scale(setting), 1), 8)[1]
