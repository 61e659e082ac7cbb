"""Simulated runs of the daemon's own controller step, on every core."""

import contextlib
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...config.loading import amend_config
from ...config.schema import Config
from ...daemon.control.builders import get_planner_step
from ...daemon.control.simulated_clock import create_simulated_driver, run_offline
from ...solver import Model
from ...solver.modeling.angles import wrap_angles
from .methods import build_method_controller


class Trial(NamedTuple):
    """Arrays have a row for each planner step and a column for each parameter. NaN means diverged."""

    values: np.ndarray
    stds: np.ndarray
    truths: np.ndarray
    task_cost: float
    faulted: bool


def build_trial_configs(config: Config, trials: int) -> list[Config]:
    """`trials` for each starting belief, each with its own seed."""
    priors = [
        {name: section.model_dump(exclude_none=True) for name, section in prior.items()}
        for prior in config.study.priors
    ] or [{}]
    seeds = iter(np.random.default_rng(config.seed).integers(2**62, size=len(priors) * trials).tolist())
    return [
        amend_config(config, {"parameters": prior, "seed": next(seeds)})
        for prior in priors
        for _ in range(trials)
    ]


def run_trial(method: str, config: Config, declared_model: Model) -> Trial:
    controller = build_method_controller(method, config, declared_model)
    driver, problem = create_simulated_driver(controller), controller.tuning.problem
    states, steps = len(declared_model.states), config.study.steps
    step, period = get_planner_step(config, declared_model), config.loop.period
    values, stds, truths = np.full((3, steps + 1, len(declared_model.parameters)), np.nan)
    times, samples = [], []
    controller.supervisor.start()
    with np.errstate(all="ignore"), contextlib.suppress(ArithmeticError):  # the plain EKF overflows
        for now in run_offline(controller, driver, steps * step):
            row = min(round(now / step), steps)
            if abs(now - row * step) <= period / 2 * (1 + 1e-6):
                values[row], stds[row], _ = zip(*controller.belief.parameters.values(), strict=True)
                truths[row] = list(driver.plant.parameters.values())
            times.append(now)
            samples.append([*driver.plant.y[:states], *driver.commanded_controls.values()])

    home = np.array([controller.supervisor.home.get(name, 0.0) for name in declared_model.state_names])
    errors, efforts = np.split((samples - problem.compute_targets(times, 0.0, home))[:-1], [states], axis=1)
    errors = wrap_angles(errors, problem.turning)
    cost = (np.sum(errors @ problem.Q * errors) + np.sum(efforts @ problem.R * efforts)) * period / step
    return Trial(values, stds, truths, float(cost), controller.supervisor.fault is not None)


def map_in_parallel[Case, Result](
    function: Callable[[Case], Result], cases: Sequence[Case]
) -> Iterator[Result]:
    """Results in order. The workers are forked, so they share what has been compiled, and any closure."""
    cores = len(os.sched_getaffinity(0))
    with multiprocessing.get_context("fork").Pool(cores, _initialize_worker, (function, cases)) as pool:
        yield from pool.imap(_run_case, range(len(cases)), chunksize=max(1, len(cases) // (50 * cores)))


_worker_job: list[Any] = []


def _initialize_worker(*job: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends the pool
    _worker_job[:] = job


def _run_case(index: int) -> Any:
    function, cases = _worker_job
    return function(cases[index])
