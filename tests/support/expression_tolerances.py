"""Probing for a tolerance on one expression, against probing for each parameter in it."""

import dataclasses
import math
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from dualctl.config.loading import amend_config, load_config
from dualctl.daemon.control.builders import load_declared_model
from dualctl.daemon.control.controller import Controller
from dualctl.daemon.control.simulated_clock import create_simulated_driver, run_offline
from dualctl.solver import Expression

EXAMPLES = Path(__file__).parents[2] / "examples"
CASES = {
    "pendulum": Expression("frequency", "rad/s", lambda x, u, k: np.sqrt(9.81 * k.moment / k.inertia)),
    "flexible_joint": Expression("sag", "rad", lambda x, u, k: k.weight_moment / k.stiffness),
    "boat": Expression("time_constant", "s", lambda x, u, k: k.mass / k.surge_drag),
}
RELATIVE_TOLERANCES = {"pendulum": 0.01, "flexible_joint": 0.003, "boat": 0.02}


class Probing(NamedTuple):
    duration: float
    """s until `calibrated`, or infinity."""
    effort: float
    """The integral of the squared controls until then."""
    error: float
    """Of the expression, in tolerances."""
    std: float
    """Likewise."""


def run_probing(example, seed, *, on_expression, max_duration=120.0):
    """Otherwise each parameter gets an equal share of the expression's variance as its tolerance."""
    config, expression = load_config(EXAMPLES / f"{example}.toml"), CASES[example]
    truth = {name: section.truth for name, section in config.parameters.items()}

    def evaluate(**changes):
        return expression.function(None, None, SimpleNamespace(**truth | changes))

    tolerance = RELATIVE_TOLERANCES[example] * evaluate()
    slopes = {
        name: abs(evaluate(**{name: value + 1e-8}) - evaluate()) / 1e-8 for name, value in truth.items()
    }
    share = tolerance / math.sqrt(np.count_nonzero(list(slopes.values())))
    parameters = {
        name: {"tolerance": None}
        if on_expression
        else {"tolerance": share / slope}
        if slope
        else {"tolerance": None, "weight": 0.0}
        for name, slope in slopes.items()
    }
    expressions = {expression.name: {"tolerance": tolerance}} if on_expression else {}
    controller = Controller(
        amend_config(config, {"seed": seed, "parameters": parameters, "expressions": expressions}),
        declared_model=dataclasses.replace(load_declared_model(config), expressions=[expression]),
    )
    driver, effort = create_simulated_driver(controller), 0.0
    controller.supervisor.start()
    for _ in run_offline(controller, driver, max_duration):
        if (tick := controller.build_tick()).calibrated:
            break
        effort += config.loop.period * sum(value**2 for value in driver.commanded_controls.values())
    value, std, _ = tick.expressions[expression.name]
    return Probing(
        tick.time if tick.calibrated else math.inf, effort, (value - evaluate()) / tolerance, std / tolerance
    )
