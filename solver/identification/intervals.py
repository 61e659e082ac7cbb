"""Uncertainty that allows for correlated errors.

The samples are cut into blocks, and the scatter of each block's influence on the estimate gives its variance
(a cluster-robust sandwich estimator, with Bell and McCaffrey's correction for a block's leverage).
"""

from typing import NamedTuple

import numpy as np

from .gauss_newton import invert_scaled
from .objective import Scores

BLOCK_COUNT = 12
STUDENT_FACTOR = 2.20 / 1.96
"""Widens a standard deviation from BLOCK_COUNT blocks, so that 1.96 of them still span a 95 % interval."""
_LAG_COUNT = 20
_CHI_SQUARED_999 = 45.3  # its 99.9th percentile with _LAG_COUNT degrees of freedom


class Uncertainty(NamedTuple):
    step: np.ndarray
    """From the point of the scores to the best fit, ignoring bounds."""
    covariance: np.ndarray
    """If the errors were white."""
    influences: np.ndarray
    """Each block's contribution to the estimate's error, indexed [block, unknown]."""

    @property
    def formal_std(self) -> np.ndarray:
        return np.sqrt(np.abs(self.covariance.diagonal()))

    @property
    def std(self) -> np.ndarray:
        return np.maximum(self.formal_std, STUDENT_FACTOR * np.linalg.norm(self.influences, axis=0))


def estimate_uncertainty(
    scores: Scores,
    prior_information: np.ndarray,
    samples: slice = slice(None),
    prior_gradient: np.ndarray | float = 0.0,
    block_starts: np.ndarray | None = None,
) -> Uncertainty:
    """With g_b = E_b' e_b and I_b = E_b' E_b for block b, and C = (sum I_b + prior)^-1 = L L':

    influence_b = L (1 - L' I_b L)^-1/2 L' (g_b - I_b step).
    """
    sections = BLOCK_COUNT if block_starts is None else block_starts[1:]
    errors, blocks = (
        np.array_split(table[samples], sections) for table in (scores.errors, scores.sensitivities)
    )
    blocks = [block.reshape(-1, len(prior_information)) for block in blocks]
    gradients = np.array([e.ravel() @ E for e, E in zip(errors, blocks, strict=True)])
    informations = np.array([E.T @ E for E in blocks])
    covariance = invert_scaled(informations.sum(axis=0) + prior_information)
    step, std = covariance @ (gradients.sum(axis=0) + prior_gradient), np.sqrt(np.abs(covariance.diagonal()))
    eigenvalues, axes = np.linalg.eigh(covariance / np.outer(std, std))
    root = std[:, None] * axes * np.sqrt(eigenvalues.clip(0))
    leverages, axes = np.linalg.eigh(root.T @ informations @ root)
    corrections = axes / np.sqrt(1 - leverages.clip(0, 0.95))[:, None] @ axes.mT
    influences = np.matvec(corrections, (gradients - informations @ step) @ root) @ root.T
    return Uncertainty(step, covariance, influences)


def find_block_starts(E: np.ndarray, prior_information: np.ndarray, block_count: int) -> np.ndarray:
    """Blocks of equal leverage, so that a long rest does not leave all the information in one block."""
    flat_E = E.reshape(-1, E.shape[-1])
    leverages = (
        (flat_E @ invert_scaled(flat_E.T @ flat_E + prior_information) * flat_E)
        .reshape(len(E), -1)
        .sum(axis=1)
    )
    cumulative = np.cumsum(leverages + 0.1 * leverages.mean() + 1e-300)
    return np.unique(
        np.searchsorted(cumulative, cumulative[-1] * np.arange(block_count) / block_count, side="right")
    )


def measure_autocorrelation(errors: np.ndarray) -> float:
    """The largest among one output's whitened errors; 0 if it is not statistically significant."""
    errors = np.nan_to_num(errors).clip(-5, 5)
    if len(errors) < 4 * _LAG_COUNT or not errors.any():
        return 0.0
    lagged = np.array([errors[lag:] @ errors[:-lag] for lag in range(1, _LAG_COUNT + 1)]) / (errors @ errors)
    # Box and Pierce's statistic is chi-squared for white errors. Very small correlations are ignored.
    is_significant = len(errors) * lagged @ lagged > _CHI_SQUARED_999 and np.abs(lagged).max() > 0.03
    return float(np.abs(lagged).max()) if is_significant else 0.0
