"""Goodness-of-fit checks and warnings for a fit."""

from collections.abc import Collection

import numpy as np

from ...solver import Estimate, Model
from ...solver.identification.validation import validate_fit
from .log_predictor import LogPredictor
from .prediction import IMPRECISE_ERROR, Prediction, predict_windows
from .refinement import RefinedFit
from .segments import select_excerpt
from .unknowns import create_objective, get_coordinates

# Fractions of an output's motion. White errors suggest disturbances, so their threshold is higher.
_POOR_ERROR, _POOR_WHITE_ERROR = 0.1, 0.4
_MAX_ERROR_PER_SPREAD = 0.8
_SIGNIFICANT_Z_SCORE = 5.0
_CAUSE_SAMPLE_COUNT = 6000
_UNINFORMED_STD = 0.5  # of the guess's standard deviation
_MAX_GUESS_STDS = 4.0  # standard deviations


def describe_poor_predictions(prediction: Prediction) -> list[str]:
    """One reason, or none."""
    poor_outputs = [
        f"{min(score.relative_error, 9.99):.0%} of the motion in {name}"
        for name, score in prediction.scores.items()
        if score.relative_error > (_POOR_ERROR if score.correlation else _POOR_WHITE_ERROR)
    ]
    return (
        [f"predictions up to {prediction.horizon:.3g} s ahead miss {', '.join(poor_outputs)}"]
        if poor_outputs
        else []
    )


def describe_misfits(
    model: Model, refined: RefinedFit, prediction: Prediction, auxiliary_names: Collection[str]
) -> list[str]:
    """One message per failed goodness-of-fit check. The `auxiliary_names` may change during the log."""
    reasons = describe_poor_predictions(prediction)
    columns = dict(
        zip(model.output_names, refined.predictor.split_by_output(prediction.measured), strict=True)
    )
    if not reasons and all(
        score.rms >= _MAX_ERROR_PER_SPREAD * np.std(columns[name])
        for name, score in prediction.scores.items()
    ):
        reasons.append("it predicts no output much better than a constant does (is there only noise?)")
    if prediction.relative_error > IMPRECISE_ERROR and _are_controls_irrelevant(refined):
        reasons.append("the logged controls explain none of the motion (check their columns and signs)")
    inconsistent_names = [
        name
        for name, gap in zip(model.parameter_names, refined.split_gaps, strict=False)
        if gap > 1 and name not in auxiliary_names
    ]
    if inconsistent_names:
        reasons.append(f"the two halves of the log disagree on {', '.join(inconsistent_names)}")
    return reasons


def find_likely_cause(refined: RefinedFit) -> str | None:
    """The omitted effect that the residuals follow most significantly, if any."""
    model, setting = refined.predictor.model, refined.setting
    excerpt = select_excerpt(refined.predictor.log_segments, _CAUSE_SAMPLE_COUNT)
    objective = create_objective(LogPredictor(model, excerpt, get_coordinates(model, setting)), refined.terms)
    try:
        finding = validate_fit(objective, objective.solve(setting, 6), is_prior_measured=False)[0].finding
    except np.linalg.LinAlgError:  # predictions that overflow
        return None
    return finding.describe() if finding.z_score > _SIGNIFICANT_Z_SCORE else None


def _are_controls_irrelevant(refined: RefinedFit) -> bool:
    """Whether the errors are as small with the controls held constant."""
    driven, setting = refined.predictor, refined.setting
    if all(len(segment.commands) == 1 for segment in driven.log_segments):
        return False
    undriven = LogPredictor(
        driven.model,
        [segment.freeze_controls() for segment in driven.log_segments],
        get_coordinates(driven.model, setting),
    )
    driven_scores, undriven_scores = (
        predict_windows(predictor, setting).scores.values() for predictor in (driven, undriven)
    )
    return all(
        undriven_score.rms < 1.1 * driven_score.rms
        for driven_score, undriven_score in zip(driven_scores, undriven_scores, strict=True)
    )


def describe_warnings(
    model: Model, refined: RefinedFit, prediction: Prediction, estimates: dict[str, Estimate]
) -> list[str]:
    notes, uninformed_names = list(refined.notes), []
    correlated_names = [name for name, score in prediction.scores.items() if score.correlation]
    if refined.is_simulation_fit:
        notes.append(
            "The model leaves something out, so these values minimize the error of a free run over the "
            "whole log. The noise shown is that error."
        )
    elif correlated_names:
        notes.append(
            f"The errors in {', '.join(correlated_names)} are correlated, so the model leaves something out. "
            "The intervals allow for that."
        )
    elif refined.is_long_horizon:
        notes.append(
            "Short and long predictions favour different values. The long ones' are given, and the intervals "
            "cover both."
        )
    for parameter, coordinate, std in zip(
        model.parameters, refined.setting.values, refined.std, strict=False
    ):
        value = estimates[parameter.name].value
        if parameter.find_active_limit(value, 1e-9 * abs(value)) is not None:
            notes.append(
                f"{parameter.name} stopped at its limit of {value:.4g}; check signs and units, or widen it."
            )
        elif std > _UNINFORMED_STD * parameter.coordinate_std:
            uninformed_names.append(parameter.name)
        elif (
            abs(coordinate - parameter.to_coordinate(parameter.guess))
            > _MAX_GUESS_STDS * parameter.coordinate_std
        ):
            notes.append(
                f"{parameter.name} is far from its guess of {parameter.guess:.4g}; check the columns' units."
            )
    if uninformed_names:
        notes.append(
            f"This log says little about {', '.join(uninformed_names)}, so the guess weighs heavily."
        )
    return notes
