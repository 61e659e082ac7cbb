"""The methods that a study compares. Each is a Controller."""

import dataclasses
import functools
import math
from collections.abc import Mapping

import numpy as np

from ...config.loading import amend_config
from ...config.schema import Config
from ...daemon.control.builders import build_model, get_planner_step
from ...daemon.control.control_laws import ControlOutput
from ...daemon.control.controller import Controller
from ...solver import Belief, Model, Parameter
from ...solver.planning.problem import Problem

RANDOM_METHODS = ("gaussian", "uniform", "binary")
METHODS = (*RANDOM_METHODS, "passive", "basic", "replanning", "paper")
_BINARY_HOLD = 5  # steps


def build_method_controller(method: str, config: Config, declared_model: Model) -> Controller:
    if method in RANDOM_METHODS:
        model = build_model(config, declared_model)
        return Controller(
            config, declared_model=declared_model, control_law=_RandomControlLaw(method, config, model)
        )
    planner = {"policy": None, "mode": "receding"}
    changes: dict = {"planner": planner}
    if method == "passive":
        zeros = np.zeros(2 * [len(declared_model.parameters)]).tolist()
        planner |= {"T": zeros, "final_T": zeros}
    elif method == "basic":
        planner |= {"mode": "basic", "horizon": min(config.study.steps, 2000)}
    elif method == "paper":
        declared_model, weights = _invert_parameters(config, declared_model)
        changes |= {"estimator": {"robust": False}, "parameters": weights}
    return Controller(amend_config(config, changes), declared_model=declared_model)


def _invert_parameters(config: Config, declared_model: Model) -> tuple[Model, dict[str, dict[str, float]]]:
    """The model with positive parameters estimated as inverses, and weights that mean the same there."""
    parameters, weights = [], {}
    for declared, configured in zip(
        declared_model.parameters, build_model(config, declared_model).parameters, strict=True
    ):
        if declared.coordinate != "inverse" and min(declared.guess, configured.guess) > 0:
            declared = dataclasses.replace(declared, coordinate="inverse")
            section = config.parameters.get(declared.name)
            if section and section.weight:
                value = section.truth or configured.guess
                weights[declared.name] = {
                    "weight": section.weight * (configured.slope(value) / declared.slope(value)) ** 2
                }
        parameters.append(declared)
    unchanged = parameters == list(declared_model.parameters)
    return declared_model if unchanged else _replace_parameters(declared_model, tuple(parameters)), weights


@functools.cache  # tracing takes longer than a trial
def _replace_parameters(declared_model: Model, parameters: tuple[Parameter, ...]) -> Model:
    return dataclasses.replace(declared_model, parameters=parameters)


class _RandomControlLaw:
    def __init__(self, method: str, config: Config, model: Model) -> None:
        random = np.random.default_rng([config.seed, 1])
        low, high = model.finite_control_limits
        shape = config.study.steps + 1, len(low)
        if method == "gaussian":
            std = (high - low) / 10 if config.study.gaussian_std is None else config.study.gaussian_std
            draws = random.normal((low + high) / 2, std, shape)
        elif method == "uniform":
            draws = random.uniform(low, high, shape)
        else:
            draws = np.where(random.random(shape) < 0.5, low, high).repeat(_BINARY_HOLD, axis=0)
        self._rows = [dict(zip(model.control_names, row, strict=True)) for row in draws[: shape[0]].tolist()]
        self._step = get_planner_step(config, model)

    def restart(self, home: Mapping[str, float]) -> None:
        """The draws are indexed by time."""

    def apply_tuning(self, problem: Problem) -> None:
        """The draws ignore the task."""

    def compute_controls(self, belief: Belief) -> ControlOutput:
        return ControlOutput(
            self._rows[min(math.floor(belief.time / self._step + 1e-6), len(self._rows) - 1)]
        )
