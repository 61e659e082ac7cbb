"""The prediction-error criterion for given noise levels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from .gauss_newton import Linearization, invert_scaled, solve_gauss_newton
from .layout import Setting
from .noise import MEAN_WEIGHT, compute_robust_cost, compute_robust_weights
from .prediction_errors import ERROR, VARIANCE
from .predictor import Predictor, Residuals

_MAX_INDEPENDENT_ERRORS = 300
_PRECISION = 0.15  # standard deviations


class Prior(NamedTuple):
    """A Gaussian over the unknowns, and their bounds."""

    columns: np.ndarray
    """By `Layout` index: the unknown that gives its value, or -1 for a fixed value."""
    mean: np.ndarray
    covariance: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Scores(NamedTuple):
    """Whitened errors e and E = d prediction / d unknowns, weighted so that E'e and E'E are robust."""

    errors: np.ndarray
    """Indexed [sample, output]."""
    sensitivities: np.ndarray
    """Indexed [sample, output, unknown]."""
    cost: float


@dataclass(frozen=True)
class Objective:
    predictor: Predictor
    prior: Prior
    loss: Literal["squares", "student", "likelihood"] = "likelihood"
    """`likelihood` adds the log variances to Student's loss, so that distant settings can be compared."""

    @cached_property
    def prior_information(self) -> np.ndarray:
        return invert_scaled(self.prior.covariance)

    def get_unknowns(self, setting: Setting) -> np.ndarray:
        unknowns, columns = np.zeros(len(self.prior.mean)), self.prior.columns[: len(setting.values)]
        unknowns[columns[columns >= 0]] = setting.values[columns >= 0]
        return unknowns

    def set_unknowns(self, setting: Setting, unknowns: np.ndarray) -> Setting:
        columns = self.prior.columns[: len(setting.values)]
        return setting._replace(values=np.where(columns >= 0, unknowns[columns], setting.values))

    def measure_error_scale(self, residuals: Residuals) -> np.ndarray:
        """The typical size of each output's whitened errors: 1 when the noise levels are right."""
        columns = self.predictor.split_by_output(np.abs(residuals.values[..., ERROR]))
        scale = np.array([np.quantile(column, 0.9) / 1.645 if len(column) else 1 for column in columns])
        return np.where(scale > 1e-9, scale, 1)

    def compute_error_scale(self, setting: Setting) -> np.ndarray:
        return self.measure_error_scale(self.predictor.compute_residuals(setting))

    def compute_scores(self, setting: Setting, scale: np.ndarray) -> Scores:
        return self.weight_residuals(self.predictor.compute_residuals(setting, self.prior.columns), scale)

    def weight_residuals(self, residuals: Residuals, scale: np.ndarray) -> Scores:
        """Scales `residuals.sensitivities` in place."""
        errors, sensitivities = residuals.values[..., ERROR] / scale, residuals.sensitivities
        if self.loss == "squares":
            sensitivities /= scale[:, None]
            return Scores(errors, sensitivities, float(np.square(errors).sum()))
        roots = np.sqrt(compute_robust_weights(errors) / MEAN_WEIGHT)
        sensitivities *= (roots / scale)[..., None]
        cost = compute_robust_cost(errors)
        if self.loss == "likelihood":
            cost += np.log(residuals.values[..., VARIANCE]).sum()
        return Scores(errors * roots * MEAN_WEIGHT, sensitivities, cost)

    def solve(self, setting: Setting, iterations: int) -> Setting:
        return self.descend(setting, self.compute_error_scale(setting), iterations)[1]

    def descend(self, setting: Setting, scale: np.ndarray, iterations: int) -> tuple[float, Setting]:
        """The cost reached, and the setting there. Costs with the same `scale` can be compared."""
        _, mean, _, low, high = self.prior
        # Errors in real data are correlated, so many samples do not justify ever smaller steps.
        weight = min(1.0, _MAX_INDEPENDENT_ERRORS / max(int(self.predictor.present.sum()), 1))

        def linearize(unknowns: np.ndarray) -> Linearization:
            errors, sensitivities, cost = self.compute_scores(self.set_unknowns(setting, unknowns), scale)
            E, prior_gradient = (
                sensitivities.reshape(-1, len(mean)),
                self.prior_information @ (mean - unknowns),
            )
            gradient, information = errors.ravel() @ E + prior_gradient, E.T @ E + self.prior_information
            cost += float(prior_gradient @ (mean - unknowns))
            cost = cost if np.isfinite(information).all() and np.isfinite(cost) else np.inf
            return Linearization(unknowns, weight * cost, weight * gradient, weight * information)

        start, precision = self.get_unknowns(setting), _PRECISION * weight**0.5
        best = solve_gauss_newton(linearize, start, low, high, iterations, precision)
        return best.cost / weight, self.set_unknowns(setting, best.unknowns)
