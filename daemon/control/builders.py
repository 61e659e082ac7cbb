"""Builds the solver's model, task and planner from a config."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...config.schema import Config
from ...config.section import Section
from ...solver import Model, ModelError, Obstacle, Planner, Reference, Task, load_model
from ...solver.modeling.tracing import describe_unknown_name
from ...solver.modeling.variables import COMPONENT_PER_RADIAN, get_component_names
from ...solver.models import get_built_in_model
from .robot_description import apply_description_defaults, load_description_model

_MIN_DEFAULT_STEP = 0.05


def load_declared_model(config: Config) -> Model:
    """The model as declared, without the config's constants and overrides."""
    if config.has_description:
        return load_description_model(config)
    return (
        load_model(Path(config.model)) if config.model.endswith(".py") else get_built_in_model(config.model)
    )


def build_model(config: Config, declared_model: Model | None = None) -> Model:
    """The model with the config's constants and overrides."""
    model = declared_model or load_declared_model(config)
    for parameter in model.parameters:
        truth = getattr(config.parameters.get(parameter.name), "truth", None)
        if truth is not None and truth <= 0 and parameter.coordinate != "linear":
            raise ModelError(
                f"parameters.{parameter.name}.truth: the {parameter.coordinate} coordinate "
                "needs a positive value"
            )
    _validate_pose_outputs(config, model)
    return apply_constants(config, model).with_variables(
        states=_apply_overrides("state", model.states, config.states),
        controls=_apply_overrides("control", model.controls, config.controls),
        parameters=_apply_overrides("parameter", model.parameters, config.parameters),
        outputs=_apply_overrides("output", model.outputs, config.outputs),
        expressions=_apply_overrides("expression", model.expressions, config.expressions),
    )


def apply_constants(config: Config, model: Model) -> Model:
    require_known_names("constants", "constant", config.constants, list(model.constants))
    constants = {**model.constants, **config.constants}
    return model if constants == model.constants else dataclasses.replace(model, constants=constants)


def get_planner_step(config: Config, model: Model) -> float:
    step = config.planner.step or model.step or max(config.loop.period, _MIN_DEFAULT_STEP)
    if step < config.loop.period * (1 - 1e-9):
        raise ModelError(
            f"planner.step: {step:g} s is shorter than loop.period; raise it, or lower the period"
        )
    if model.step and not math.isclose(step, model.step):
        raise ModelError(
            f"planner.step: the model is discrete with steps of {model.step:g} s; leave the key out"
        )
    return step


def require_known_names(
    key: str, kind: str, names: Mapping[str, Any] | Sequence[str], known_names: Sequence[str]
) -> None:
    for name in names:
        if name not in known_names:
            raise ModelError(f"{key}: {describe_unknown_name(kind, name, known_names)}")


def get_section_name(variable: Any) -> str:
    """The name of the config table that overrides `variable`. A quaternion's components share one."""
    return getattr(variable, "component_of", "") or variable.name


def _validate_pose_outputs(config: Config, model: Model) -> None:
    mocap, latencies = config.mocap, config.estimator.latency
    for names in map(get_component_names, model.output_quaternions):
        if isinstance(latencies, dict) and len({latencies.get(name) for name in names}) > 1:
            raise ModelError(f"estimator.latency: give {', '.join(names)} the same value")
    require_known_names("mocap.position", "output", mocap.position, model.output_names)
    orientations = [mocap.orientation] if mocap.orientation else []
    require_known_names(
        "mocap.orientation", "quaternion output", orientations, list(model.output_quaternions)
    )
    if (mocap.position or orientations) and not mocap.endpoint:
        raise ModelError(
            "mocap.endpoint: it is empty, but mocap.position and mocap.orientation need a camera"
        )


def _apply_overrides(kind: str, variables: Sequence[Any], sections: Mapping[str, Section]) -> list[Any]:
    # `fit` writes the noise of each component of a quaternion, in the component's own unit.
    component_noise = {
        variable.name: table
        for variable in variables
        if variable.name != get_section_name(variable)
        and variable.name in sections
        and (table := sections[variable.name].model_dump(exclude_defaults=True)).keys() <= {"noise"}
    }
    known_names = list(dict.fromkeys(map(get_section_name, variables)))
    require_known_names(
        f"{kind}s", kind, [name for name in sections if name not in component_noise], known_names
    )

    def apply_override(variable: Any) -> Any:
        name = get_section_name(variable)
        overrides = sections[name].model_dump(exclude_none=True) if name in sections else {}
        if name != variable.name:
            if unsupported_keys := overrides.keys() & {"initial", "limits"}:
                raise ModelError(
                    f"{kind}s.{name}.{min(unsupported_keys)}: give a quaternion's `initial` in the "
                    "model file, and put limits on an expression, such as its tilt"
                )
            overrides = {
                key: COMPONENT_PER_RADIAN * overrides[key] for key in overrides.keys() & {"noise", "std"}
            } | component_noise.get(variable.name, {})
        return dataclasses.replace(
            variable, **{key: overrides[key] for key in vars(variable).keys() & overrides}
        )

    return [apply_override(variable) for variable in variables]


def build_task(config: Config, model: Model) -> Task:
    config = apply_description_defaults(config, model)
    planner, task = config.planner, config.task
    if not model.controls:
        raise ModelError(
            f"{config.model}: the model has no controls, so it cannot be run. Add a Control(...), "
            "or estimate its parameters from logs with `dualctl fit`"
        )
    periods = {name: section.period for name, section in config.outputs.items()}
    result = Task(
        goal=task.goal,
        reference=Reference.from_rows(model, task.reference) if task.reference else None,
        state_weights=_collect_values(config.states, "weight"),
        expression_weights=_collect_values(config.expressions, "weight"),
        control_weights=_collect_values(config.controls, "weight"),
        change_weights=_collect_values(config.controls, "change_weight"),
        parameter_weights=_collect_values(config.parameters, "weight"),
        max_deviations=_collect_values(config.states, "max_deviation"),
        max_excitations=_collect_values(config.controls, "max_excitation"),
        **planner.model_dump(
            include={"Q", "R", "S", "T", "final_Q", "final_S", "final_T", "curiosity", "risk"}
        ),
        probing=planner.probing and config.estimator.learning,
        sensor_periods={
            output.name: periods.get(get_section_name(output)) or config.loop.period
            for output in model.outputs
        },
        position=task.position,
        fence=task.fence,
        obstacles=build_obstacles(config),
    )
    result.build_targets(model)
    result.validate_regions(model)
    return result


def build_obstacles(config: Config) -> list[Obstacle]:
    return [
        Obstacle(section.center, section.radius or 0, section.size or (0, 0))
        for section in config.task.obstacles
    ]


def complete_goal(model: Model, changes: Mapping[str, float]) -> dict[str, float]:
    """`changes`, with zero for the other components of a quaternion, so that it replaces an earlier goal."""
    groups = (get_component_names(name) for name in model.state_quaternions)
    return {name: 0.0 for names in groups if changes.keys() & names for name in names} | dict(changes)


def build_planner(config: Config, model: Model) -> Planner:
    max_interval = config.planner.horizon * get_planner_step(config, model) / 2
    if config.planner.interval > max_interval:
        raise ModelError(f"planner.interval: give at most {max_interval:g} s, which is half the horizon")
    return Planner(
        model,
        build_task(config, model),
        step=get_planner_step(config, model),
        period=config.loop.period,
        seed=config.seed,
        **config.planner.model_dump(include={"horizon", "iterations", "mode", "first_controls"}),
    )


def _collect_values(sections: Mapping[str, Section], key: str) -> dict[str, float]:
    """The value of `key` by section name, for the sections that set it."""
    return {
        name: getattr(section, key) for name, section in sections.items() if getattr(section, key) is not None
    }
