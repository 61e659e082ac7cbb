"""`dualctl check`: validates a config and forecasts a run, without hardware."""

import contextlib
import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from rich.console import Console

from ...config.schema import Config
from ...daemon.control.builders import build_model, build_task, get_planner_step
from ...daemon.control.controller import build_nuisance
from ...daemon.safety.limits import SafetyLimits
from ...drivers.registry import validate_driver
from ...solver import Estimator, Model, ModelError
from ...solver.modeling.model import MAX_SUBSTEPS
from ...solver.modeling.rigid_body.model import RigidBodyModel
from ...solver.planning.budget import ProbingBudget
from ...solver.planning.problem import Problem
from ..cli.terminal.tables import create_table
from .dry_run import DryRun, simulate_dry_run
from .identifiability import UnidentifiableSet, find_unidentifiable_sets
from .rigid_body import describe_assumptions, describe_base_parameters, find_regressor_sets

_FORECAST_COLUMNS = ("state", "peak_motion", "max_deviation"), ("control", "peak_effort", "max_excitation")


class CheckResult(NamedTuple):
    model: Model
    unidentifiable_sets: list[UnidentifiableSet]
    warnings: list[str]
    dry_run: DryRun | None = None
    budget: ProbingBudget | None = None
    excluded_terms: Sequence[str] = ()
    """Each names a nuisance term that is not estimated, and the reason."""

    def is_identifiable(self, name: str) -> bool:
        return not any(name in group.names for group in self.unidentifiable_sets)


def check_config(config: Config, seconds: float) -> CheckResult:
    """Includes a dry run of `seconds`, unless that is zero."""
    validate_driver(config)
    model = build_model(config)
    step = get_planner_step(config, model)
    SafetyLimits(config, model)  # raises the errors that `run` would
    model.trace_expressions(model.expression_names)
    stable_step = model.step or _find_stable_step(model, step)
    is_rigid_body = isinstance(model, RigidBodyModel)
    unidentifiable_sets = (
        find_regressor_sets(model) if is_rigid_body else find_unidentifiable_sets(model, stable_step)
    )
    try:
        substeps = model.count_substeps(step)
    except ModelError as error:  # `fit` takes shorter steps, and may still use the model
        return CheckResult(model, unidentifiable_sets, [f"`run` will refuse this: {error}."])
    budget = Problem(model, build_task(config, model), step).budget
    warnings = describe_assumptions(config, model) if is_rigid_body else []
    if (model.step is None) and step / substeps > stable_step * (1 + 1e-9):
        warnings.append(
            f"substeps={substeps} is unstable for steps of {step:g} s; write {math.ceil(step / stable_step)} "
            "or leave it out."
        )
    if seconds and not (model.process_noise or any(state.noise for state in model.states)):
        warnings.append("No state has `noise`, so the forecast is optimistic. `fit` estimates it from a log.")
    dry_run = simulate_dry_run(config, model, seconds) if seconds else None
    excluded_terms = Estimator(model, step, nuisance=build_nuisance(config)).excluded_terms
    return CheckResult(model, unidentifiable_sets, warnings, dry_run, budget, excluded_terms)


def convert_check_to_json(result: CheckResult) -> dict[str, Any]:
    run = result.dry_run
    return {
        "parameters": {
            parameter.name: {
                "learnable": result.is_identifiable(parameter.name),
                "expected_std": run.std[parameter.name]
                if run and math.isfinite(run.std[parameter.name])
                else None,
                "unit": parameter.unit,
            }
            for parameter in result.model.parameters
        },
        "cannot_learn": [group._asdict() | {"message": str(group)} for group in result.unidentifiable_sets],
        "base_parameters": describe_base_parameters(result.model),
        "excluded_terms": list(result.excluded_terms),
        "warnings": result.warnings,
        "rehearsal": run
        and {"seconds": run.seconds, "calibrated_after": run.calibrated_after, "fault": run.fault},
        "forecast": _build_forecast(result),
        "timing": run
        and {
            "period_fits": run.tick_fits and run.iteration_fits,
            "tick_us": run.tick_seconds * 1e6,
            "iteration_us": run.iteration_seconds * 1e6,
        },
    }


def print_check_result(result: CheckResult) -> None:
    console, run = Console(markup=False, highlight=False, emoji=False), result.dry_run
    forecast = [f"std after {run.seconds:.3g} s"] if run else []
    table = create_table("parameter", "learnable", "guess", "std", *forecast, "unit")
    for parameter in result.model.parameters:
        numbers = [
            f"{parameter.guess:.4g}",
            f"{parameter.std:.3g}",
            *([f"{run.std[parameter.name]:.2g}"] if run else []),
        ]
        table.add_row(
            parameter.name,
            "yes" if result.is_identifiable(parameter.name) else "NO",
            *numbers,
            parameter.unit,
        )
    console.print(table, "")
    if motion_forecast := _build_forecast(result):
        for kind, peak, budget in _FORECAST_COLUMNS:
            table = create_table(kind, peak.replace("_", " "), budget, "unit")
            for name, row in motion_forecast[f"{kind}s"].items():
                table.add_row(name, f"{row[peak]:.3g}", f"{row[budget] or math.inf:.3g}", row["unit"])
            console.print(table, "")
    lines = [f"{group}." for group in result.unidentifiable_sets] or ["Every parameter can be learned."]
    if combinations := describe_base_parameters(result.model):
        lines.append("The links' inertias can be learned only as these base parameters:")
        lines += [f"  {name}: {combination}" for name, combination in combinations.items()]
    lines += [f"Not estimated: {reason}." for reason in result.excluded_terms]
    lines += result.warnings + ([_describe_outcome(run), _describe_timing(run)] if run else [])
    console.print("\n".join(lines), soft_wrap=True)


def _build_forecast(result: CheckResult) -> dict[str, Any] | None:
    """The dry run's peaks beside the probing budget, in which None is no bound."""
    model, run = result.model, result.dry_run
    if run is None or result.budget is None:
        return None
    forecast: dict[str, Any] = {"time_to_calibrate": run.time_to_calibrate}
    groups = zip(
        (model.states, model.controls), (run.peak_motion, run.peak_effort), result.budget, strict=True
    )
    for (kind, peak, budget), (variables, peaks, bounds) in zip(_FORECAST_COLUMNS, groups, strict=True):
        forecast[f"{kind}s"] = {
            variable.name: {
                peak: peaks[variable.name],
                budget: bound if math.isfinite(bound) else None,
                "unit": variable.unit,
            }
            for variable, bound in zip(variables, bounds.tolist(), strict=True)
        }
    return forecast


def _find_stable_step(model: Model, step: float) -> float:
    """The longest RK4 step that is stable at the initial state, regardless of `substeps`."""
    automatic = dataclasses.replace(model, substeps=None)
    try:
        return step / automatic.count_substeps(step)
    except ModelError:
        if step > 1e-9:
            with contextlib.suppress(ModelError):  # so that the error names the step that the user chose
                return _find_stable_step(automatic, step / MAX_SUBSTEPS)
        raise


def _describe_outcome(run: DryRun) -> str:
    if run.fault:
        return f"The simulated run stopped on a fault after {run.seconds:.3g} s: {run.fault}."
    if run.calibrated_after is None:
        outcome = f"In simulation, {run.seconds:.3g} s of probing does not meet every tolerance."
        if run.time_to_calibrate is None:
            return outcome
        return (
            f"{outcome} At this rate it takes about {run.time_to_calibrate:.0f} s; "
            "a larger max_deviation or max_excitation may shorten that."
        )
    return (
        f"In simulation, every tolerance is met after {run.calibrated_after:.3g} s, and probing ends there."
    )


def _describe_timing(run: DryRun) -> str:
    period = f"The period of {run.period * 1e3:g} ms"
    tick, iteration = run.tick_seconds * 1e3, run.iteration_seconds * 1e3
    costs = f"a tick takes {tick:.2g} ms and a planner iteration {iteration:.2g} ms"
    if not run.tick_fits:
        return f"{period} does not fit this computer: {costs}. Raise loop.period."
    if not run.iteration_fits:
        return f"{period} is too short to replan every tick: {costs}. Raise it, or lower planner.horizon."
    return f"{period} fits this computer: {costs}. `dualctl latency` tests how promptly it wakes."
