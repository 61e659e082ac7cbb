"""Converts a saved calibration into the prior of a new run."""

from collections.abc import Mapping

import numpy as np

from ...config.schema import Config
from ...config.service import CalibrationSection
from ...solver import Belief, Model
from .file_format import Calibration

SECONDS_PER_DAY = 86400.0

type ConfiguredValues = Mapping[str, dict[str, float]]
"""By parameter name: the config values whose change invalidates a saved estimate."""


def get_configured_values(config: Config, model: Model, *, hardware: bool) -> ConfiguredValues:
    """In simulation they include `truth`, or else the seed that draws it, since it defines the robot."""
    values = {
        parameter.name: {"guess": parameter.guess, "std": parameter.std} for parameter in model.parameters
    }
    for name in () if hardware else values:
        truth = config.parameters[name].truth if name in config.parameters else None
        values[name] |= {"seed": config.seed} if truth is None else {"truth": truth}
    return values


def find_edited_parameters(saved: Calibration, model: Model, configured: ConfiguredValues) -> list[str]:
    """Parameters whose config values have changed, or whose saved value is now out of range."""
    names = []
    for parameter in model.parameters:
        estimate, (low, high) = saved.parameters[parameter.name], parameter.limits
        is_in_range = low - 1e-9 <= estimate.value <= high + 1e-9
        is_in_range &= parameter.coordinate == "linear" or estimate.value > 0
        if estimate.configured != configured[parameter.name] or not is_in_range:
            names.append(parameter.name)
    return names


def build_prior(
    saved: Calibration, model: Model, section: CalibrationSection, age: float, edited_names: list[str]
) -> Belief:
    """Inflates the covariance for `age` seconds, and resets the edited and forgotten parameters."""
    values = np.array([estimate.value for estimate in saved.parameters.values()])
    covariance = np.array(saved.covariance) * (1 + age / (section.stale_days * SECONDS_PER_DAY))
    covariance += np.diag([parameter.drift**2 * age for parameter in model.parameters])
    # Aging never raises a variance above that of the configured prior.
    prior_variances = [parameter.std**2 for parameter in model.parameters]
    max_variances = np.maximum(prior_variances, np.diagonal(saved.covariance))
    scale = np.sqrt(np.minimum(max_variances / covariance.diagonal(), 1))
    covariance *= np.outer(scale, scale)
    for index, parameter in enumerate(model.parameters):
        if parameter.name in (*edited_names, *section.forget):
            covariance[index] = covariance[:, index] = 0
            values[index], covariance[index, index] = parameter.guess, prior_variances[index]
    return Belief.prior(model).with_parameters(values, covariance)
