"""The planning problems that are timed."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

from dualctl.config.loading import amend_config, load_config
from dualctl.daemon.control.builders import build_model, build_task, get_planner_step
from dualctl.solver import Model, Task

PAPER = ("paper-cart", "paper-create", "paper-arm")
EXAMPLES = ("cartpole", "quadrotor", "diffdrive", "emps", "boat", "flexible_joint")
UNTUNED = ("rotary_pendulum", "omni_base")
"""Examples that played no part in tuning the solver. Keep it so."""


class ColdProblem(NamedTuple):
    model: Model
    task: Task
    step: float
    first_std: float
    """Of the random first controls."""


def build_cold_problem(name: str) -> ColdProblem:
    """Parameters at the truth with a 10 % std, one sample per step, and W = 0."""
    config = load_config(name if name in PAPER else Path(__file__).parents[2] / "examples" / f"{name}.toml")
    truths = {parameter.name: parameter.guess for parameter in build_model(config).parameters}
    truths |= {name: section.truth for name, section in config.parameters.items() if section.truth}
    config = amend_config(
        config, {"parameters": {name: {"guess": v, "std": abs(v or 1) / 10} for name, v in truths.items()}}
    )
    model = build_model(config)
    task, step = build_task(config, model), get_planner_step(config, model)
    if name not in PAPER:
        # Weights in the style of the paper's problems, and only bounds that every peer can take.
        model = model.with_variables(
            states=[
                dataclasses.replace(state, limits=(-float("inf"), float("inf")), std=0.01)
                for state in model.states
            ],
            parameters=[
                dataclasses.replace(parameter, tolerance=None, drift=0.0) for parameter in model.parameters
            ],
        )
        task = Task(
            state_weights=task.state_weights,
            control_weights={
                control.name: 0.1 / max(map(abs, control.limits)) ** 2 for control in model.controls
            },
            parameter_weights={
                parameter.name: 10 / parameter.coordinate_std**2 for parameter in model.parameters
            },
        )
    low, high = model.controls[0].limits
    first_std = (config.study.gaussian_std or (high - low) / 10) / 2
    return ColdProblem(model, dataclasses.replace(task, stochastic=False), step, first_std)
