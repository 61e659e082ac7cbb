"""Closed-loop scenarios on a simulated clock."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from dualctl.config.loading import amend_config, load_config
from dualctl.daemon.control.controller import Controller
from dualctl.daemon.control.simulated_clock import create_simulated_driver, run_offline

EXAMPLES = Path(__file__).parents[2] / "examples"


class MassJumpResult(NamedTuple):
    error: float
    """Relative, 200 steps after the jump."""
    early_detection_count: int
    force_rms: float


def run_mass_jump(seed: int) -> MassJumpResult:
    """A calibrated cart tracks a circle with 2.5 N, and its mass increases by 30 %."""
    times, radius, rate = np.arange(0, 56, 0.1), 2.5, 1.0
    reference = [
        {"time": t, "x": radius * (np.cos(rate * t) - 1), "y": radius * np.sin(rate * t)}
        | {"vx": -radius * rate * np.sin(rate * t), "vy": radius * rate * np.cos(rate * t)}
        for t in times.tolist()
    ]
    changes = {"seed": seed, "task": {"reference": reference}, "parameters": {"mass": {"tolerance": 0.02}}}
    controller = Controller(
        amend_config(load_config("paper-cart", ["states.x.weight=1", "states.y.weight=1"]), changes)
    )
    driver, detection_count, forces = create_simulated_driver(controller), 0, []
    controller.supervisor.start()
    for step, _ in enumerate(run_offline(controller, driver, 50.0)):
        if step == 300:
            driver.plant.set_parameter("mass", 1.3)
            detection_count = len(controller.estimator.events)
        if 200 <= step < 300:
            forces.append(np.hypot(*driver.commanded_controls.values()))
    error = abs(controller.belief.parameters["mass"].value / 1.3 - 1)
    return MassJumpResult(error, detection_count, float(np.sqrt(np.mean(np.square(forces)))))


class ObstacleCourseResult(NamedTuple):
    min_clearance: float
    """Of the true position, in metres, from any obstacle or limit."""
    final_distance: float
    error: float


def run_obstacle_course(seed: int, *overrides: str) -> ObstacleCourseResult:
    guess = (0.2, 0.3, 0.5, 0.15)[seed % 4]
    priors = [f"seed={seed}", f"parameters.wheel_base.guess={guess}", f"parameters.wheel_base.std={guess}"]
    config = load_config(EXAMPLES / "obstacles.toml", [*priors, *overrides])
    controller = Controller(config)
    driver = create_simulated_driver(controller)
    controller.supervisor.start()
    path = np.array([driver.plant.y[:2].copy() for _ in run_offline(controller, driver, 18.0)])
    clearances = [1.2 - np.abs(path[:, 1])]
    for obstacle in config.task.obstacles:
        offsets = np.abs(path - obstacle.center) - np.divide(obstacle.size or (0, 0), 2)
        distance = np.linalg.norm(np.maximum(offsets, 0), axis=1) + np.minimum(offsets.max(axis=1), 0)
        clearances.append(distance - (obstacle.radius or 0))
    error = abs(controller.belief.parameters["wheel_base"].value / 0.26 - 1)
    return ObstacleCourseResult(float(np.min(clearances)), float(np.hypot(*(path[-1] - (2, 0)))), error)


def run_pick_and_drop(cycle_count: int, *, learning: bool) -> tuple[float, list[str]]:
    """RMS joint angle error (rad) and event kinds, while a 50 g payload is picked up and dropped."""
    half_cycle, times = 2.0, np.arange(0, 4.0 * cycle_count + 1, 0.04)
    phase = np.pi * times / half_cycle
    center, amplitude = np.array([-1.0, -0.4]), np.array([0.3, 0.5])
    angles, rates = (
        center - np.outer(np.cos(phase), amplitude),
        np.outer(np.sin(phase), amplitude) * np.pi / half_cycle,
    )
    names = "time", "angle1", "angle2", "rate1", "rate2"
    reference = [
        dict(zip(names, row, strict=True)) for row in np.column_stack([times, angles, rates]).tolist()
    ]
    changes = {"task": {"reference": reference}, "estimator": {"learning": learning}}
    controller = Controller(amend_config(load_config(EXAMPLES / "payload_arm.toml"), changes))
    driver, errors, events = create_simulated_driver(controller), [], []
    controller.supervisor.start()
    for now in run_offline(controller, driver, 4.0 * cycle_count):
        driver.plant.set_parameter("payload", 0.05 * (int(now / half_cycle) % 2))
        events += [event.kind for event in controller.build_tick().events]
        if now > half_cycle:
            errors.append(driver.plant.y[:2] - (center - np.cos(np.pi * now / half_cycle) * amplitude))
    return float(np.sqrt(np.mean(np.square(errors)))), events
