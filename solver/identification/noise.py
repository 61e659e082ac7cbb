"""Noise levels by maximum likelihood.

The cost is the sum over samples of log S + c log(1 + e^2 / v), for innovation variance S and whitened
error e. That is Student's law with v degrees of freedom, so that a few outliers do not set the level, with
c chosen so that Gaussian noise is estimated without bias. The log determinant of the parameters' information
is added (restricted likelihood), because with few samples the parameters absorb part of the noise.
"""

from typing import NamedTuple

import numpy as np

from ..modeling.model import Model
from .layout import NoiseLevels, Setting, join_noise, split_noise
from .linearization import find_driven_states, linearize_model
from .prediction_errors import ERROR, VARIANCE
from .predictor import Predictor

_DEGREES_OF_FREEDOM = 12.0
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(40)
_GAIN = 1 / np.average(_NODES**2 / (_DEGREES_OF_FREEDOM + _NODES**2), weights=_WEIGHTS)
MEAN_WEIGHT = float(np.average(_GAIN / (_DEGREES_OF_FREEDOM + _NODES**2), weights=_WEIGHTS))
"""Of Gaussian errors, whose cost has a mean curvature of 1."""
_MOTION_SAMPLE_COUNT = 8
_DIFFERENCE_STEP = 0.02  # in the logarithm of a level
_MIN_TIED_COUNT = 4
_MAX_RESTRICTED_SAMPLES = 50  # per parameter; with more, the parameters absorb under 1 % of a level
_MAX_FACTOR = 6.0  # by which a level changes in one iteration


class NoiseRange(NamedTuple):
    """Noise vectors. A level with low = high is fixed."""

    low: np.ndarray
    start: np.ndarray
    high: np.ndarray


class _Likelihood(NamedTuple):
    errors: np.ndarray
    log_variances: np.ndarray
    log_determinant: float
    cost: float


def compute_robust_weights(errors: np.ndarray) -> np.ndarray:
    """Half the cost's slope, divided by the whitened error."""
    return _GAIN / (_DEGREES_OF_FREEDOM + errors**2)


def compute_robust_cost(errors: np.ndarray) -> float:
    return float(_GAIN * np.log1p(errors**2 / _DEGREES_OF_FREEDOM).sum())


def derive_noise_range(predictor: Predictor) -> NoiseRange:
    """From the measurements alone, with no colored noise.

    A state starts with the noise that would by itself explain the outputs' motion, since the likelihood is
    flat where a level is far too small.
    """
    jitter, motion, resolution = np.array([_measure_scales(column) for column in predictor.measured.T]).T
    _, A, H = linearize_model(predictor.model, predictor.segments[0].prior.mean)
    step = predictor.interval * len(predictor.times) / predictor.present.sum(axis=0).max()
    transition = np.linalg.pinv(np.eye(len(A)) - step * A)  # implicit Euler is stable for stiff models
    output_variances = np.zeros_like(H)
    for _ in range(_MOTION_SAMPLE_COUNT):
        H = H @ transition
        output_variances += step * H**2
    with np.errstate(divide="ignore"):
        states = (motion[:, None] / np.sqrt(output_variances)).min(axis=0)
    states[~(states < 1e6 * motion.max())] = motion.max()
    # A quaternion that integrates rate states is exact, and noise on it would pass for the sensor's.
    is_exact = np.array([bool(state.component_of) for state in predictor.model.states])
    is_exact[find_driven_states(predictor.model)] = False
    low = states * 1e-7
    return NoiseRange(
        join_noise(low, resolution),
        join_noise(np.where(is_exact, low, states), jitter),
        join_noise(np.where(is_exact, low, states * 1e3), motion * 10),
    )


def estimate_noise(
    predictor: Predictor, values: np.ndarray, bounds: NoiseRange, iterations: int, *, is_tied: bool = False
) -> tuple[float, np.ndarray]:
    """Fisher scoring on the logarithms, with finite differences. Returns the cost and the levels.

    With `is_tied`, many levels of one kind and unit, as on an arm's joints, change by a common factor.
    """
    low, levels, high = bounds
    groups = _group_free_levels(predictor.model, low < high, is_tied=is_tied)
    prior_std = np.array([parameter.coordinate_std for parameter in predictor.model.parameters])
    if predictor.present.sum() > _MAX_RESTRICTED_SAMPLES * len(prior_std):
        prior_std = prior_std[:0]
    columns = np.full(predictor.layout.size, -1)
    columns[: len(prior_std)] = range(len(prior_std))

    def evaluate(levels: np.ndarray) -> _Likelihood:
        residuals, sensitivities, _ = predictor.compute_residuals(Setting(values, levels), columns)
        errors = residuals[..., ERROR][predictor.present]
        variances = residuals[..., VARIANCE] / _compute_radial_factors(predictor, levels)
        log_variances = np.log(variances[predictor.present])
        E = sensitivities.reshape(predictor.present.size, len(prior_std)) * prior_std
        log_determinant = np.linalg.slogdet(E.T @ E + np.eye(len(prior_std)))[1]
        cost = compute_robust_cost(errors) + log_variances.sum() + log_determinant
        return _Likelihood(errors, log_variances, log_determinant, cost if np.isfinite(cost) else np.inf)

    best = evaluate(levels)
    for _ in range(iterations if len(groups) else 0):
        errors, _, _, previous_cost = best
        perturbed = [evaluate(levels * np.exp(_DIFFERENCE_STEP * group)) for group in groups]
        by_error, by_variance, by_determinant = (
            (np.array([trial[field] for trial in perturbed]) - best[field]) / _DIFFERENCE_STEP
            for field in range(3)
        )
        by_innovation = by_error + errors * by_variance / 2
        weights = compute_robust_weights(errors)
        gradient = by_error @ (weights * errors) + (by_variance.sum(axis=1) + by_determinant) / 2
        information = (by_innovation * weights) @ by_innovation.T + by_variance @ by_variance.T / 2
        if not np.isfinite(information).all():
            break
        at_low, at_high = ~(groups @ (levels > low)), ~(groups @ (levels < high))
        is_movable = ~(at_low & (gradient > 0) | at_high & (gradient < 0))
        ridge = np.diag(0.02 * information.diagonal() + 1)  # levels can substitute for each other
        hessian = information * np.outer(is_movable, is_movable) + ridge
        step = -np.linalg.solve(hessian, gradient * is_movable) @ groups
        # The step is linear in the variance, which it may take to zero or below.
        log_step = np.log(np.clip(1 + 2 * step, _MAX_FACTOR**-2, _MAX_FACTOR**2)) / 2
        for fraction in (1.0, 0.4, 0.1):
            trial_levels = np.clip(levels * np.exp(fraction * log_step), low, high)
            trial = evaluate(trial_levels)
            if trial.cost < best.cost:
                levels, best = trial_levels, trial
                break
        if not previous_cost - best.cost >= 0.3 + 2e-4 * len(errors):
            break
    return best.cost, levels


def _group_free_levels(model: Model, is_free: np.ndarray, *, is_tied: bool) -> np.ndarray:
    """A boolean row over the noise vector for each group of levels that change together."""
    state_units, output_units = (
        [variable.unit for variable in group] for group in (model.states, model.outputs)
    )
    units = NoiseLevels._make(map(np.array, (state_units, *[output_units] * 3, state_units, [""])))
    labels = np.array([f"{kind} {unit}" for kind, field in enumerate(units) for unit in field])
    groups = (labels[is_free, None] == labels) & is_free
    is_single = (groups.sum(axis=1) < _MIN_TIED_COUNT) | (not is_tied)
    groups[is_single] = np.eye(len(labels), dtype=bool)[is_free][is_single]
    return np.unique(groups, axis=0)[::-1]


def _compute_radial_factors(predictor: Predictor, levels: np.ndarray) -> np.ndarray | float:
    """Divisors of the variances that take each quaternion's radial direction out of the likelihood.

    A unit quaternion has no error along itself, so that direction would reward a white noise of zero.
    Its variance is 1 / (q' N^-1 q), and the sequential update finds it at the last component.
    """
    if not (quaternions := predictor.model.output_quaternions):
        return 1.0
    factors, white = np.ones_like(predictor.measured), split_noise(predictor.model, levels).white
    for indices in quaternions.values():
        squares = np.nan_to_num(predictor.measured[:, indices] ** 2, nan=0.25)
        factors[:, indices.stop - 1] = 1 / (squares @ white[indices] ** -2)
    return factors


def _measure_scales(column: np.ndarray) -> tuple[float, float, float]:
    """An output's sample-to-sample jitter, its motion over a few samples, and its quantization noise."""
    values, lag = column[np.isfinite(column)], _MOTION_SAMPLE_COUNT
    if len(values) <= lag or not np.ptp(values):
        return 1e-6, 1e-6, 1e-6
    motion = float(np.quantile(np.abs(values[lag:] - values[:-lag]), 0.9)) or float(np.ptp(values)) / 100
    # Rounding to steps of q is noise of q / sqrt(12).
    resolution = float(max(np.diff(np.unique(values)).min() / 12**0.5, 1e-6 * motion))
    jitter = 1.48 * np.median(np.abs(np.diff(values, 3))) / 20**0.5
    return float(max(jitter, resolution)), max(motion, resolution), resolution
