"""What the validated fits have established, and the priors and beliefs that follow from it."""

from typing import NamedTuple

import numpy as np

from ..modeling.belief import Belief
from ..modeling.model import Model
from .gauss_newton import invert_scaled
from .layout import Setting, create_layout
from .nuisance import TermPriors
from .objective import Prior
from .predictor import condition_on_parameters
from .validation import Finding

_REOPENED_VARIANCE_RATIO = 4.0


class Identification(NamedTuple):
    """Never changed once made."""

    setting: Setting
    covariance: np.ndarray
    """Of the unknowns: the parameters' coordinates, then the estimated terms."""
    systematic_std: np.ndarray
    """Significant systematic errors, which later windows do not average away."""
    peaks: np.ndarray
    """By score window: the largest test statistic that model error has caused."""
    sample_intervals: np.ndarray
    """s, by output."""
    mismatch: Finding | None = None

    def is_reopened_by(self, belief: Belief) -> bool:
        """Whether `belief` is far less certain of a parameter, as after a change."""
        variances = get_parameter_variances(belief)
        return bool(
            (variances > _REOPENED_VARIANCE_RATIO * self.covariance.diagonal()[: len(variances)]).any()
        )

    def compute_term_std(self, model: Model, terms: TermPriors) -> np.ndarray:
        """In the order of `Layout`."""
        layout, is_estimated = create_layout(model), terms.std > 0
        std, columns = np.zeros(len(is_estimated)), get_columns(model, terms)
        std[is_estimated] = np.sqrt(self.covariance.diagonal())
        # Near zero only the sum of a delay and a lag is observable, but their lower bounds then limit both.
        for pair in np.arange(layout.delay, layout.latency).reshape(2, -1).T:
            if is_estimated[pair].all():
                sum_std = abs(self.covariance[np.ix_(columns[pair], columns[pair])].sum()) ** 0.5
                std[pair] = np.minimum(std[pair], sum_std + (self.setting.values - terms.low)[pair].sum() / 2)
        return std


def get_columns(model: Model, terms: TermPriors) -> np.ndarray:
    """`Prior.columns` with one unknown for each estimated term."""
    columns, indices = np.full(create_layout(model).size, -1), np.flatnonzero(terms.std > 0)
    columns[indices] = range(len(indices))
    return columns


def build_prior(model: Model, belief: Belief, identification: Identification, terms: TermPriors) -> Prior:
    """The parameters' marginal from `belief`, and the terms' conditional from `identification`."""
    count, first, is_estimated = len(model.parameters), len(model.states), terms.std > 0
    mean, covariance = identification.setting.values[is_estimated], identification.covariance.copy()
    gain = covariance[count:, :count] @ invert_scaled(covariance[:count, :count])
    gain *= not identification.is_reopened_by(belief)
    transform = np.vstack([np.eye(count), gain])
    mean += transform @ (belief.mean[first:] - mean[:count])
    covariance[count:, count:] -= gain @ covariance[:count, count:]
    covariance[:count] = covariance[:, :count] = 0
    covariance += transform @ belief.covariance[first:, first:] @ transform.T
    low, high = terms.low[is_estimated], terms.high[is_estimated]
    low[:count], high[:count] = np.array([parameter.coordinate_limits for parameter in model.parameters]).T
    return Prior(get_columns(model, terms), mean, covariance, low, high)


def condition_belief(belief: Belief, source: Belief) -> Belief:
    """The states of `belief` given the parameters, with the parameters' marginal from `source`."""
    first, (gain, state_covariance) = len(belief.model.states), condition_on_parameters(belief)
    transform = np.vstack([gain, np.eye(gain.shape[1])])
    covariance = transform @ source.covariance[first:, first:] @ transform.T
    covariance[:first, :first] += state_covariance
    mean = belief.mean + transform @ (source.mean - belief.mean)[first:]
    return Belief.from_moments(belief.model, belief.time, mean, covariance)


def compute_drift_variances(belief: Belief, duration: float) -> np.ndarray:
    """Of the parameters' coordinates, over `duration` seconds."""
    pairs = zip(belief.model.parameters, belief.parameters.values(), strict=True)
    return duration * np.square([p.drift * p.slope(estimate.value) for p, estimate in pairs])


def get_variance_indices(belief: Belief) -> np.ndarray:
    """Of the parameters' variances in `belief.packed`."""
    indices = np.arange(len(belief.model.states), belief.model.size)
    return belief.model.size + indices * (indices + 3) // 2


def get_parameter_variances(belief: Belief) -> np.ndarray:
    """Of the parameters' coordinates."""
    return belief.packed[get_variance_indices(belief)]
