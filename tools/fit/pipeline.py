"""The fit pipeline: reads logs, estimates parameters and validates the result."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...config.schema import Config
from ...daemon.control.builders import build_model
from ...solver import Belief, Estimate, Model, evaluate_expressions
from ...solver.identification.layout import Setting, create_layout, split_noise
from ...solver.identification.nuisance import TERM_KINDS, Nuisance, NuisanceEstimates, describe_nuisance
from ...solver.identification.prediction_errors import ERROR
from ...solver.modeling.expressions import get_calibration_expression_names
from ..logs.clocks import Clock
from .diagnostics import describe_misfits, describe_poor_predictions, describe_warnings, find_likely_cause
from .filtered_outputs import refit_without_filtered_outputs
from .initial_fit import fit_excerpt
from .log_predictor import LogPredictor
from .logs import Logs
from .prediction import IMPRECISE_ERROR, Prediction, predict_windows
from .presets.hooks import (
    apply_data_guesses,
    get_auxiliary_names,
    has_encoder_controls,
    render_controller_yaml,
)
from .refinement import RefinedFit, refine_fit
from .unknowns import FitOptions, create_objective, get_coordinates, split_clock_error

_MISFIT_HINT = (
    "Check the log's units (time is in seconds) and signs; then look for a force that the model lacks, "
    "or a change in the robot during the log."
)


@dataclass(frozen=True)
class Fit:
    model: Model
    parameters: dict[str, Estimate]
    correlations: np.ndarray
    """Between the parameters, in their own units."""
    expressions: dict[str, Estimate]
    """Those of the model that depend on parameters alone."""
    delay: Estimate | None
    """The shortest among the controls'. None unless it was estimated."""
    nuisance: NuisanceEstimates
    """The delays, lags, latencies and biases that were estimated or given."""
    state_noise: dict[str, float]
    output_noise: dict[str, float]
    clocks: dict[Path, Clock]
    prediction: Prediction
    validation: Prediction | None
    residuals: dict[str, np.ndarray]
    """By output: the whitened one-step errors."""
    misfits: list[str]
    """Why the model does not fit; empty if it does."""
    likely_cause: str | None
    """An effect that the model lacks and the residuals follow."""
    notes: list[str]
    outlier_count: int
    dropout_count: int
    """Rows in which a tracker had lost its target."""
    controller_yaml: str | None
    """The result as parameters of a ROS 2 controller, if the preset has one and the model fits."""


def fit_logs(
    config: Config, paths: Sequence[Path], *, separate_runs: bool = False, validation: Sequence[Path] = ()
) -> Fit:
    model = build_model(config)
    with np.errstate(all="ignore"):  # a trial step may overflow; it is then rejected
        logs = Logs(config, model, paths, separate_runs=separate_runs)
        validation_logs = Logs(config, model, validation, separate_runs=separate_runs) if validation else None
        model = apply_data_guesses(config, model, logs.segments)
        refined = _fit_segments(model, logs, _build_options(config, model, logs))
        predictor, setting = refined.predictor, refined.setting
        prediction = predict_windows(predictor, setting)
        validation_prediction = _predict_logs(validation_logs, refined) if validation_logs else None
        misfits = logs.misfits + describe_misfits(model, refined, prediction, get_auxiliary_names(config))
        errors = predictor.split_by_output(predictor.compute_residuals(setting).values[..., ERROR])
        likely_cause = (
            find_likely_cause(refined) if prediction.relative_error > IMPRECISE_ERROR or misfits else None
        )

    if validation_prediction:
        misfits += [
            f"on the validation log, {text}" for text in describe_poor_predictions(validation_prediction)
        ]
    belief, noise = _create_belief(model, refined), split_noise(model, setting.noise)
    covariance, nuisance = belief.parameter_covariance, _describe_terms(model, refined, logs.is_clock_free)
    delays = [delay for delay in nuisance.get("delay", {}).values() if delay.std and not logs.is_clock_free]
    output_noise = zip(model.output_names, noise.white.tolist(), strict=True)
    return Fit(
        model=model,
        parameters=belief.parameters,
        correlations=covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal())),
        expressions=evaluate_expressions(belief, names=get_calibration_expression_names(model)),
        delay=min(delays, default=None),
        nuisance=nuisance,
        state_noise=dict(zip(model.state_names, noise.states.tolist(), strict=True)),
        output_noise={name: level for name, level in output_noise if name in prediction.scores},
        clocks=logs.clocks,
        prediction=prediction,
        validation=validation_prediction,
        residuals={name: errors[model.output_names.index(name)] for name in prediction.scores},
        misfits=misfits,
        likely_cause=likely_cause,
        notes=[_MISFIT_HINT] * (bool(misfits) and not logs.misfits)
        + logs.describe_issues()
        + (validation_logs.reader_notes if validation_logs else [])
        + describe_warnings(model, refined, prediction, belief.parameters),
        outlier_count=logs.spike_count + refined.outlier_count,
        dropout_count=logs.dropout_count,
        controller_yaml=None if misfits else render_controller_yaml(config, belief.parameters),
    )


def _build_options(config: Config, model: Model, logs: Logs) -> FitOptions:
    delay = config.fit.delay
    if delay is None and ("delay" in config.driver.model_fields_set or "delay" in model.parameter_names):
        delay = config.driver.delay
    # The config's noise levels are kept. A model file's are guesses, like its parameters.
    sections = [config.states.get(name) for name in model.state_names]
    sections += [config.outputs.get(name) for name in model.output_names]
    return FitOptions(
        nuisance=Nuisance(**config.estimator.model_dump(include={*TERM_KINDS, "correlation_time"})),
        delay=None if logs.is_clock_free else delay,
        is_clock_free=logs.is_clock_free,
        fixed_noise={i: item.noise for i, item in enumerate(sections) if item and item.noise is not None},
        gate=config.estimator.gate,
        allows_jumps=config.fit.jumps,
        shares_delay=has_encoder_controls(config),
    )


def _fit_segments(model: Model, logs: Logs, options: FitOptions) -> RefinedFit:
    if not logs.is_clock_free:
        return refit_without_filtered_outputs(
            refine_fit(model, logs.segments, options), logs.segments, options
        )
    # A wrong rate would scale time, and every parameter that depends on it.
    logs.correct_clocks(*split_clock_error(model, fit_excerpt(model, logs.segments, options).setting)[:2])
    refined = refine_fit(model, logs.segments, options)
    logs.correct_clocks(*split_clock_error(model, refined.setting)[:2])
    return refined


def _predict_logs(logs: Logs, refined: RefinedFit) -> Prediction:
    """Only the clocks of `logs` are fitted; the parameters stay fixed."""
    model, setting = refined.predictor.model, refined.setting
    coordinates = get_coordinates(model, setting)
    terms = [term for term in refined.terms if term.kind in ("delay", "stretch")]
    for _ in range(2 * logs.is_clock_free):
        setting = split_clock_error(model, setting)[2]
        objective = create_objective(LogPredictor(model, logs.segments, coordinates), terms, fixed=setting)
        logs.correct_clocks(*split_clock_error(model, objective.solve(setting, 10))[:2])
    return predict_windows(LogPredictor(model, logs.segments, coordinates), setting)


def _create_belief(model: Model, refined: RefinedFit) -> Belief:
    state_count, parameter_count = len(model.states), len(model.parameters)
    mean, covariance = model.initial_mean, np.eye(model.size)
    mean[state_count:] = get_coordinates(model, refined.setting)
    covariance[state_count:, state_count:] = refined.covariance[:parameter_count, :parameter_count]
    return Belief.from_moments(model, 0.0, mean, covariance)


def _describe_terms(model: Model, refined: RefinedFit, is_clock_free: bool) -> NuisanceEstimates:
    """With free clocks, only differences between the controls' delays are known."""
    setting: Setting = split_clock_error(model, refined.setting)[2] if is_clock_free else refined.setting
    std = np.zeros(create_layout(model).value_count)
    for term, term_std in zip(refined.terms, refined.std[len(model.parameters) :], strict=True):
        std[term.get_layout_indices(model)] = term_std
    estimates = describe_nuisance(model, setting, std)
    if is_clock_free and not any(delay.value for delay in estimates.get("delay", {}).values()):
        estimates.pop("delay", None)
    return {kind: estimates[kind] for kind in TERM_KINDS if kind in estimates}
