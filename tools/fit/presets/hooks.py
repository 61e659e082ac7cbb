"""The steps that `fit` adds for a built-in model."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from ....config.schema import Config
from ....solver import Estimate, Model
from ..segments import LogSegment
from .controller_yaml import render_diff_drive_yaml, render_mecanum_yaml
from .first_order import estimate_motor_guesses, estimate_process_guesses
from .mobile_base import Repair, estimate_base_guesses, repair_base_segments

_MAX_RELATIVE_STD = 0.025
_MOBILE_BASES = ("diff_drive", "mecanum", "ackermann")
_GUESS_ESTIMATORS = dict.fromkeys(_MOBILE_BASES, estimate_base_guesses) | {
    "dc_motor": estimate_motor_guesses,
    "fopdt": estimate_process_guesses,
}


def repair_segments(config: Config, model: Model, segments: list[LogSegment], pose_origin: str) -> Repair:
    if config.model not in _MOBILE_BASES:
        return Repair(segments, [], [])
    return repair_base_segments(model, segments, pose_origin, is_pose_trusted=config.fit.trust_pose)


def get_auxiliary_names(config: Config) -> Collection[str]:
    """Parameters that a localizer's drift may move during a log, without harm to the others."""
    return ("sensor_x", "sensor_y", "sensor_yaw") if config.model in _MOBILE_BASES else ()


def has_encoder_controls(config: Config) -> bool:
    return config.model in ("diff_drive", "mecanum")


def apply_data_guesses(config: Config, model: Model, segments: Sequence[LogSegment]) -> Model:
    """A generic model's guesses suit no robot in particular, so they come from the log. The config's stay."""
    if config.model not in _GUESS_ESTIMATORS:
        return model
    guesses, parameters = _GUESS_ESTIMATORS[config.model](model, segments), []
    for parameter in model.parameters:
        guess, std = guesses.get(parameter.name, (np.nan, np.nan))
        section, (low, high) = config.parameters.get(parameter.name), parameter.limits
        if low < guess < high and 1e-30 < std < 1e30 and not (section and section.guess is not None):
            parameter = dataclasses.replace(
                parameter, guess=float(guess), std=(section and section.std) or float(std)
            )
        parameters.append(parameter)
    return model.with_variables(parameters=parameters)


def render_controller_yaml(config: Config, estimates: Mapping[str, Estimate]) -> str | None:
    """Only comments, if the log does not determine the geometry: a guess must not reach a controller."""
    if not has_encoder_controls(config):
        return None
    geometry = {name: estimate for name, estimate in estimates.items() if "wheel" in name}
    if names := [name for name, (value, std, _) in geometry.items() if std > _MAX_RELATIVE_STD * value]:
        return (
            f"# No controller parameters: this log does not determine {', '.join(names)}.\n"
            "# Drive for longer, both straight and in turns to each side."
        )
    values = {name: estimate.value for name, estimate in geometry.items()}
    if config.model == "diff_drive":
        return render_diff_drive_yaml(values, config.fit.model_dump()["nominal"])
    return render_mecanum_yaml(values)
