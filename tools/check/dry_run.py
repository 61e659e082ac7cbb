"""A simulated run of the real controller, which forecasts accuracy, motion and computing time."""

import math
import time
from typing import NamedTuple

import numpy as np

from ...config.loading import amend_config
from ...config.schema import Config
from ...daemon.control.control_laws import PlanningControlLaw
from ...daemon.control.controller import Controller
from ...daemon.control.simulated_clock import create_simulated_driver
from ...solver import Model
from ...solver.planning.information_weights import get_tolerances
from ...solver.planning.problem import Problem

_CPU_SECONDS_PER_SECOND = 1.0  # of simulated time; a slower dry run is truncated
_MIN_CPU_SECONDS = 5.0
_UNCHANGED_STD_FRACTION = 0.9  # of the prior's; a std above it shows no rate of learning to extrapolate
_TICK_FRACTION = 0.5  # of the period; the rest is for the drivers, telemetry and waking up


class DryRun(NamedTuple):
    seconds: float
    """Duration on the simulated clock."""
    std: dict[str, float]
    calibrated_after: float | None
    time_to_calibrate: float | None
    """`calibrated_after`, or else an extrapolation in which each variance falls as 1 / time."""
    peak_motion: dict[str, float]
    """By state: the largest distance of the true state from its initial value."""
    peak_effort: dict[str, float]
    """By control: the largest magnitude."""
    fault: str | None
    period: float
    replan_period: float
    tick_seconds: float
    """99th percentile of the control thread's own work."""
    iteration_seconds: float
    """Median of the planner's; zero under a trained policy."""

    @property
    def tick_fits(self) -> bool:
        return self.tick_seconds < _TICK_FRACTION * self.period

    @property
    def iteration_fits(self) -> bool:
        return self.iteration_seconds < self.replan_period


def simulate_dry_run(config: Config, model: Model, seconds: float) -> DryRun:
    """The plant has each parameter's `truth` or else its guess: a wide prior's draw may be unphysical."""
    truths = {name: section.truth for name, section in config.parameters.items() if section.truth is not None}
    parameters = {
        parameter.name: {"truth": float(truths.get(parameter.name, parameter.guess))}
        for parameter in model.parameters
    }
    # MuJoCo draws a plausible payload and friction by itself.
    changes = {"driver": {"kind": "mujoco"}} if config.has_description else {"parameters": parameters}
    # The other threads' work is done here between ticks, so that it is timed separately.
    controller = Controller(amend_config(config, changes), threaded=True)
    controller.warm_up()
    plant, control_law, period = (
        create_simulated_driver(controller),
        controller.control_law,
        config.loop.period,
    )
    controller.supervisor.start()
    cpu_deadline = time.thread_time() + max(_MIN_CPU_SECONDS, _CPU_SECONDS_PER_SECOND * seconds)
    tick_durations, iteration_durations, calibrated_after = [], [], None
    state_count = len(model.states)
    initial_state = plant.plant.y[:state_count].copy()
    peak_motion, peak_effort = np.zeros(state_count), dict.fromkeys(model.control_names, 0.0)
    while True:
        now = len(tick_durations) * period
        reading = plant.read(now)
        start_time = time.thread_time()
        controls, tick = controller.step(now, reading), controller.build_tick()
        tick_durations.append(time.thread_time() - start_time)
        plant.write(now, controls)
        peak_motion = np.fmax(peak_motion, np.abs(plant.plant.y[:state_count] - initial_state))
        for name, value in (controls or {}).items():
            peak_effort[name] = max(peak_effort[name], abs(value))
        controller.identification.run_job()
        if isinstance(control_law, PlanningControlLaw) and control_law.has_request:
            control_law.run_planner(math.inf)
            iteration_durations.append(control_law.planner.iteration_seconds)
        if tick.calibrated and calibrated_after is None:
            calibrated_after = now
        if tick.fault or now > seconds - period / 2 or time.thread_time() > cpu_deadline:
            std = {name: estimate.std for name, estimate in tick.parameters.items()}
            time_to_calibrate = calibrated_after
            if time_to_calibrate is None and not tick.fault:
                time_to_calibrate = _extrapolate_calibration_time(now, std, controller.tuning.problem)
            return DryRun(
                seconds=now,
                std=std,
                calibrated_after=calibrated_after,
                time_to_calibrate=time_to_calibrate,
                peak_motion=dict(zip(model.state_names, peak_motion.tolist(), strict=True)),
                peak_effort=peak_effort,
                fault=tick.fault.message if tick.fault else None,
                period=period,
                replan_period=max(period, config.planner.interval),
                tick_seconds=float(np.quantile(tick_durations, 0.99)),
                iteration_seconds=float(np.median(iteration_durations or [0])),
            )


def _extrapolate_calibration_time(seconds: float, std: dict[str, float], problem: Problem) -> float | None:
    """seconds * max (std / tolerance)^2. None if a parameter above its tolerance is not being learned."""
    ratio = 1.0
    for parameter, tolerance in zip(problem.model.parameters, get_tolerances(problem), strict=True):
        if not std[parameter.name] <= tolerance:
            if not std[parameter.name] < _UNCHANGED_STD_FRACTION * parameter.std:
                return None
            ratio = max(ratio, std[parameter.name] / tolerance)
    return seconds * ratio**2 if ratio > 1 else None
