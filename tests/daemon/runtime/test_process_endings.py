"""Every way of ending a real daemon stops its motors. benchmarks/hardware.py times these stops."""

import math
import signal

import pytest

from dualctl.config.loading import load_config
from dualctl.daemon.runtime.process import RunOptions, run_daemon
from dualctl.drivers.emulators import EmulatorControl, start_emulator
from tests.support.daemon_process import LOADED_MACHINE_SETTINGS, wait_until
from tests.support.emulated_run import start_driving_daemon

# The tolerance is unreachable, so the robot moves until it is stopped.
ENDLESS_PROBING = (
    "parameters.wheel_base.tolerance=1e-5",
    "safety.rest_below=0",
    "safety.nudge=0",
    "loop.priority=0",
)
LONG_WATCHDOG = "driver.watchdog=60"


def is_stopped(robot):
    return robot.state()["stopped_at"] < math.inf


def is_moving(robot):
    state = robot.state()
    return state["right"] or state["left"]


def test_sigterm():
    with start_driving_daemon("create", *ENDLESS_PROBING, LONG_WATCHDOG) as (daemon, robot):
        wait_until(lambda: is_moving(robot))
        assert daemon.collect_result()["fault"] is None and daemon.process.returncode == 0
        wait_until(lambda: robot.state()["mode"] == "passive")
        assert is_stopped(robot)


def test_sigkill():
    with start_driving_daemon("create", *ENDLESS_PROBING, LONG_WATCHDOG) as (daemon, robot):
        wait_until(lambda: is_moving(robot))
        daemon.process.kill()
        wait_until(lambda: robot.state()["mode"] == "passive")
        assert is_stopped(robot)


def test_sigstop():
    with start_driving_daemon("create", *ENDLESS_PROBING, "driver.watchdog=1") as (daemon, robot):
        wait_until(lambda: is_moving(robot))
        daemon.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: is_stopped(robot))
        stopped_at = robot.state()["stopped_at"]
        daemon.process.send_signal(signal.SIGCONT)
        fault_status = daemon.wait_for_status(lambda status: status["fault"], 60)
        assert fault_status["fault"].startswith("dead_man")
        later_status = daemon.wait_for_status(lambda status: status["time"] > fault_status["time"] + 0.5)
        assert robot.state()["stopped_at"] == stopped_at
        wheel_base = later_status["parameters"]["wheel_base"]
        assert abs(wheel_base["value"] - 0.258) < 3 * wheel_base["std"]


def test_sigkill_with_the_arm():
    with start_driving_daemon("arm", "safety.nudge=0", "loop.priority=0", "driver.watchdog=1") as (
        daemon,
        robot,
    ):
        wait_until(lambda: robot.state()["current1"])
        daemon.process.kill()
        wait_until(lambda: robot.state()["watchdog_expired"])
        assert is_stopped(robot)


def test_exception():
    class FailingTask:
        def after_tick(self, tick, slot):
            if is_moving(robot):
                raise ZeroDivisionError

    with start_emulator(
        load_config(
            "create", [*LOADED_MACHINE_SETTINGS, *ENDLESS_PROBING, LONG_WATCHDOG, "telemetry.endpoint="]
        )
    ) as config:
        robot = EmulatorControl(config)
        with pytest.raises(ZeroDivisionError):
            run_daemon(config, RunOptions(start=True, duration=60), [FailingTask()])
        wait_until(lambda: robot.state()["mode"] == "passive")
        assert is_stopped(robot)
