"""A planner that is slow, hung or failing. The tests simulate its thread on a simulated clock."""

import math
import threading
from unittest.mock import Mock

import numpy as np
import pytest

from dualctl.config.loading import load_config
from dualctl.daemon.control.controller import Controller
from dualctl.daemon.control.simulated_clock import create_simulated_driver, run_offline
from dualctl.daemon.runtime.loop import Loop
from dualctl.daemon.safety.supervisor import Mode

HORIZON_SECONDS = 30 * 0.06


def run_with_planner(planner_thread, seconds=4.0):
    controller = Controller(load_config("paper-create", ["loop.period=0.02"]), threaded=True)
    controller.supervisor.start()
    ticks = []
    for now in run_offline(controller, create_simulated_driver(controller), seconds):
        ticks.append(controller.build_tick())
        controller.identification.run_job()
        planner_thread(controller.control_law, now)
    return ticks


def test_a_timely_planner_needs_no_fallback_after_the_first_tick():
    ticks = run_with_planner(lambda control_law, now: control_law.run_planner(math.inf))
    assert [tick.fallback for tick in ticks] == [True] + [False] * (len(ticks) - 1)


def test_slow_planner_falls_back_to_its_last_policy():
    ticks = run_with_planner(
        lambda control_law, now: round(now / 0.02) % 10 or control_law.run_planner(math.inf)
    )
    assert sum(tick.fallback for tick in ticks[1:]) == 0.8 * len(ticks[1:])
    assert all(tick.controls for tick in ticks[1:])
    assert ticks[-1].parameters["wheel_base"].value == pytest.approx(0.26, rel=0.02)


def hang_planner(control_law, now):
    if now < 1.0:
        control_law.run_planner(math.inf)


def return_nan(control_law, now):
    if now >= 1.0:
        invalid_noise = np.full_like(control_law.planner.problem.noise, math.nan)
        control_law.conditions = control_law.conditions._replace(noise_variances=invalid_noise)
    control_law.run_planner(math.inf)


@pytest.mark.parametrize(("planner_thread", "cause"), [(hang_planner, "hung"), (return_nan, "not finite")])
def test_robot_stops_when_the_last_policy_expires(planner_thread, cause):
    ticks = run_with_planner(planner_thread)
    fallback_ticks = [tick for tick in ticks if tick.time > 1.05 and tick.mode is Mode.RUNNING]
    assert all(tick.fallback and math.isfinite(sum(tick.controls.values())) for tick in fallback_ticks)
    assert fallback_ticks[-1].time == pytest.approx(0.96 + HORIZON_SECONDS, abs=0.04)
    assert all(tick.controls is None for tick in ticks if tick.time > fallback_ticks[-1].time)
    assert cause in ticks[-1].fault.message


def test_ticks_continue_while_the_planner_thread_is_blocked():
    settings = ["loop.period=0.01", "planner.horizon=5", "loop.max_missed=1000", "loop.priority=0"]
    controller = Controller(load_config("paper-create", settings), threaded=True)
    controller.warm_up()
    plan, release_event = controller.control_law.planner.plan, threading.Event()
    controller.control_law.planner.plan = lambda *arguments, **options: (
        release_event.wait() if controller.control_law.plan_count else plan(*arguments, **options)
    )
    driver = create_simulated_driver(controller)
    loop = Loop(controller, driver)

    class ExitOnFault:
        def after_tick(self, tick, slot):
            if tick.fault:
                loop.request_exit()

    controller.supervisor.start()
    loop.run([ExitOnFault()], duration=20)
    release_event.set()
    result = loop.get_result()
    assert result["fault"].startswith("planner")
    assert result["timing"]["fallbacks"] > 0
    assert not any(driver.commanded_controls.values())


def test_a_fit_that_raises_is_a_fault_that_a_reset_clears():
    settings = ["loop.period=0.01", "loop.max_missed=1000", "loop.priority=0"]
    controller = Controller(load_config("paper-create", settings), threaded=True)
    controller.warm_up()
    failing_job = Mock(**{"run.side_effect": ArithmeticError})
    failing_job.window.rows, failing_job.first_index, failing_job.generation = np.zeros((1, 1)), 0, -1
    jobs = iter([failing_job])
    controller.estimator.request_job = lambda: next(jobs, None)
    loop, causes = Loop(controller, create_simulated_driver(controller)), []

    class ResetOnFault:
        def after_tick(self, tick, slot):
            if tick.fault:
                causes.append(tick.fault.cause)
                loop.handle_command("reset")
            if causes and not controller.identification.has_job:
                loop.request_exit()

    loop.run([ResetOnFault()], duration=20)
    assert causes == ["solver"]
    assert failing_job.run.call_count == 1
