"""Runs the controller on a simulated clock."""

import itertools
from collections.abc import Iterator

from ...drivers.interface import Driver
from ...drivers.simulated import SimulatedDriver
from ...solver import ModelError
from ...solver.identification.linearization import find_non_finite_result
from .builders import get_planner_step
from .controller import Controller
lazy from ...drivers.mujoco import MujocoDriver


def create_simulated_driver(controller: Controller) -> SimulatedDriver:
    config, model, _, _ = controller.tuning
    if cause := find_non_finite_result(model, model.initial_mean, model.neutral_controls):
        raise ModelError(
            f"{cause} at the initial state; look for a division by zero or the root of a negative number, "
            "or set the states' `initial`"
        )
    if config.driver.kind == "mujoco":
        return MujocoDriver(config, model)
    return SimulatedDriver(config, model, get_planner_step(config, model))


def run_offline(controller: Controller, driver: Driver, seconds: float = float("inf")) -> Iterator[float]:
    """Tick from time zero to `seconds`, inclusive, and yield the time after each tick."""
    period = controller.tuning.config.loop.period
    for tick_index in itertools.count():
        now = tick_index * period
        if now > seconds + period / 2:
            return
        driver.write(now, controller.step(now, driver.read(now)))
        yield now
