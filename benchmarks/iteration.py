"""The time of one iteration, and how it grows with the horizon and the model."""

import contextlib
import os
import statistics
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from unittest import mock

import casadi as ca

from dualctl.config.loading import load_config
from dualctl.daemon.control.controller import Controller
from dualctl.daemon.control.simulated_clock import create_simulated_driver, run_offline
from dualctl.solver import Belief, Estimator, Planner
from tests.support.chains import build_chain
from tests.support.daemon_process import DaemonProcess, use_private_directories
from tests.support.problems import PAPER, build_cold_problem

from .peers import CompiledCost
from .solving import generate_cold_starts
from .tables import print_table

_REAL_TICKS, _REPEATS = 150, 20


def run_closed_loop(name: str, horizon: int = 30, ticks: int = 200) -> Iterator[Controller]:
    """After each tick of the unchanged preset, on a simulated clock."""
    controller = Controller(load_config(name, [f"planner.horizon={horizon}"]))
    controller.warm_up()
    controller.supervisor.start()
    seconds = ticks * controller.tuning.config.loop.period
    return (controller for _ in run_offline(controller, create_simulated_driver(controller), seconds))


def measure_iteration_us(name: str, horizon: int) -> float:
    return 1e6 * statistics.median(
        controller.control_law.planner.iteration_seconds for controller in run_closed_loop(name, horizon)
    )


def measure_daemon_iteration_us(name: str) -> float:
    seconds = _REAL_TICKS * load_config(name).loop.period
    with tempfile.TemporaryDirectory(prefix="dualctl-") as root, mock.patch.dict(os.environ):
        use_private_directories(root)
        with DaemonProcess(name, "--start", "--fresh", "--duration", str(seconds)) as daemon:
            return daemon.collect_result(end=False)["timing"]["iteration_us"]["p50"]


def measure_back_to_back_us(name: str, call: Callable[[], object]) -> tuple[float, float]:
    """An iteration and a call, each repeated at every tick. So both see the same changes in clock speed."""
    dualctl_times, peer_times = [], []
    for controller in run_closed_loop(name):
        for _ in range(_REPEATS):
            controller.control_law.planner.plan(controller.belief)
        dualctl_times.append(controller.control_law.planner.iteration_seconds)
        call()
        peer_times.append(timeit.timeit(call, number=_REPEATS) / _REPEATS)
    return 1e6 * statistics.median(dualctl_times), 1e6 * statistics.median(peer_times)


def measure_once_per_tick_us(
    name: str, call: Callable[[], object], *, sleeping: bool = False
) -> tuple[float, float]:
    """An iteration, and a call after it less that of a function which does nothing. These two alternate."""
    _buffer, empty_call = ca.Function("nothing", [], []).buffer()
    timers, dualctl_times, peer_times = (timeit.Timer(call), timeit.Timer(empty_call)), [], []
    for tick, controller in enumerate(run_closed_loop(name, ticks=2 * _REAL_TICKS)):
        peer_times.append(timers[tick % 2].timeit(1))
        dualctl_times.append(controller.control_law.planner.iteration_seconds)
        if sleeping:
            time.sleep(controller.tuning.config.loop.period)
    net = statistics.median(peer_times[::2]) - statistics.median(peer_times[1::2])
    return 1e6 * statistics.median(dualctl_times), 1e6 * net


def compare_with_casadi(name: str) -> Iterator[dict[str, object]]:
    problem = build_cold_problem(name)
    cost, start = CompiledCost(problem), next(generate_cold_starts(problem))
    cost.evaluate_at(start.inputs, start.first)
    for method, dualctl_us, casadi_us in (
        ("back to back", *measure_back_to_back_us(name, cost.evaluate)),
        ("once a tick", *measure_once_per_tick_us(name, cost.evaluate)),
        (
            "in the daemon",
            measure_daemon_iteration_us(name),
            measure_once_per_tick_us(name, cost.evaluate, sleeping=True)[1],
        ),
    ):
        yield {
            "problem": name,
            "timed": method,
            "dualctl_us": dualctl_us,
            "casadi_us": casadi_us,
            "ratio": dualctl_us / casadi_us,
        }


def measure_chain(joints: int) -> dict[str, object]:
    model, task = build_chain(joints)
    with contextlib.ExitStack() as stack:
        stack.enter_context(
            mock.patch.dict(os.environ, CACHE_DIRECTORY=stack.enter_context(tempfile.TemporaryDirectory()))
        )
        start_time = time.perf_counter()
        planner = Planner(model, task, iterations=1)
        planner.warm_up()
        Estimator(model).warm_up()
        compile_seconds = time.perf_counter() - start_time
    prior, replans, iterations = Belief.prior(model), [], []
    for _ in range(20):
        replans.append(timeit.timeit(lambda: planner.plan(prior), number=1))
        iterations.append(planner.iteration_seconds)
    times = {
        "iteration_us": 1e6 * statistics.median(iterations),
        "replans_per_s": 1 / statistics.median(replans),
    }
    return {"states_and_parameters": model.size, "controls": joints, "compile_s": compile_seconds} | times


def main() -> None:
    print_table("One iteration", [row for name in PAPER for row in compare_with_casadi(name)])
    rows = [
        {"horizon": horizon} | {name: measure_iteration_us(name, horizon) for name in PAPER}
        for horizon in (10, 30, 100, 300)
    ]
    print_table("Iteration (us) against the horizon", rows)
    print_table("Against the model's size", [measure_chain(joints) for joints in (2, 4, 7, 16)])


if __name__ == "__main__":
    main()
