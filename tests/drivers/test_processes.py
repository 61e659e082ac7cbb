"""The real serial port, sockets, watchdog process and commands, against the emulator process."""

import json
import signal
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
import tomli_w

from dualctl.config import InputError
from dualctl.config.loading import amend_config
from dualctl.drivers.create import session as create_session
from dualctl.drivers.emulators import EmulatorControl, start_emulator, start_emulators
from dualctl.drivers.interface import DeviceError
from dualctl.drivers.registry import halt, open_driver
from tests.support.daemon_process import wait_until
from tests.support.driver_rig import FORWARD, RELAXED_TIMING, TIMEOUT, create_config, tick_until

STOP_COMMAND = [145, 0, 0, 0, 0]
DUALCTL = [sys.executable, "-m", "dualctl.tools"]

# Drives for ever, prints each change of fault, and resets on SIGUSR1.
DAEMON_SCRIPT = f"""
import signal, sys, time
from dualctl.config.loading import load_config
from dualctl.drivers.registry import open_driver
driver, last = open_driver(load_config(sys.argv[1])), None
signal.signal(signal.SIGUSR1, lambda *_: driver.reset(time.monotonic()))
while True:
    fault = driver.read(time.monotonic()).fault
    driver.write(time.monotonic(), {FORWARD})
    if fault != last:
        print(fault and fault.cause, flush=True)
    last = fault
    time.sleep(0.01)
"""


@pytest.fixture(autouse=True)
def extend_handshake_timeout(monkeypatch):
    monkeypatch.setattr(create_session, "HANDSHAKE_TIMEOUT", {1: TIMEOUT, 2: TIMEOUT})


@pytest.fixture(scope="module")
def emulated_create():
    with start_emulator(
        create_config("create", RELAXED_TIMING, driver={"generation": 2, "watchdog": 60})
    ) as config:
        yield config, EmulatorControl(config)


def save_config(config, directory):
    path = directory / "robot.toml"
    path.write_text(tomli_w.dumps(config.model_dump(exclude_unset=True)))
    return str(path)


@contextmanager
def start_process(*command):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def drive_forward(driver, robot):
    tick_until(driver, FORWARD, lambda _: robot.state()["right"] == 0.2)


def has_pose(reading):
    return any("heading" in sample.values for sample in reading.outputs)


def test_port_lock_and_shutdown_sequence(emulated_create):
    config, robot = emulated_create
    with closing(open_driver(config)) as driver:
        tick_until(driver, None, has_pose)
        with pytest.raises(DeviceError, match="another daemon"):
            open_driver(config)
        drive_forward(driver, robot)
    wait_until(lambda: robot.state()["mode"] == "off")
    assert robot.state()["received"][-4:] == [STOP_COMMAND, [150, 0], [128], [173]]
    assert robot.state()["right"] == 0


def test_replugging_stops_the_robot_and_an_oversized_frame_does_not_end_the_stream(emulated_create):
    config, robot = emulated_create
    with closing(open_driver(config)) as driver:
        drive_forward(driver, robot)
        robot.inject("unplug")
        assert tick_until(driver, FORWARD, lambda reading: reading.fault).fault.cause == "link"
        assert robot.state()["right"] == 0.2
        robot.inject("unplug", False)
        assert tick_until(driver, FORWARD, lambda _: robot.state()["right"] == 0).fault.cause == "link"
        tick_until(driver, None, has_pose)
        robot.inject("camera_oversized")
        start_time = time.monotonic() + 0.3
        tick_until(driver, None, lambda reading: has_pose(reading) and reading.outputs[0].time > start_time)


def test_watchdog_process_stops_the_robot_of_a_killed_daemon(emulated_create, tmp_path):
    config, robot = emulated_create
    with start_process(sys.executable, "-c", DAEMON_SCRIPT, save_config(config, tmp_path)) as daemon:
        wait_until(lambda: robot.state()["right"])
        daemon.kill()
    # driver.watchdog exceeds the timeout here, so only the closed socket can have caused this.
    wait_until(lambda: robot.state()["mode"] == "off")
    assert robot.state()["right"] == 0


def test_watchdog_process_stops_the_robot_of_a_hung_daemon_until_reset(emulated_create, tmp_path):
    config, robot = emulated_create
    with start_process(
        sys.executable,
        "-c",
        DAEMON_SCRIPT,
        save_config(amend_config(config, {"driver": {"watchdog": 1}}), tmp_path),
    ) as daemon:
        wait_until(lambda: robot.state()["right"])
        daemon.send_signal(signal.SIGSTOP)
        wait_until(lambda: robot.state()["right"] == 0)
        daemon.send_signal(signal.SIGCONT)
        assert daemon.stdout.readline() == "dead_man\n"
        time.sleep(0.2)
        assert robot.state()["right"] == 0
        daemon.send_signal(signal.SIGUSR1)
        assert wait_until(lambda: robot.state()["right"]) == 0.2
    wait_until(lambda: robot.state()["mode"] == "off")


def test_no_motion_without_a_watchdog_process(emulated_create):
    config, robot = emulated_create
    with closing(open_driver(config)) as driver:
        drive_forward(driver, robot)
        driver._link._watchdog._process.kill()
        assert tick_until(driver, FORWARD, lambda reading: reading.fault).fault.cause == "dead_man"
        wait_until(lambda: robot.state()["right"] == 0)
        driver.reset(time.monotonic())
        assert tick_until(driver, FORWARD, lambda reading: reading.fault).fault.cause == "dead_man"
        assert robot.state()["right"] == 0


def test_halt_overrides_a_daemon_and_loads_no_solver(emulated_create, tmp_path):
    config, robot = emulated_create
    with closing(open_driver(config)) as driver:
        drive_forward(driver, robot)
        command = [sys.executable, "-X", "importtime", *DUALCTL[1:], "halt", save_config(config, tmp_path)]
        import_log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        wait_until(lambda: robot.state()["right"] == 0)
    assert "serial" in import_log
    assert not any(name in import_log for name in ("numba", "casadi", "numpy", "typer", "zmq"))


def test_halt_is_blocked_only_by_errors_that_could_select_another_device(emulated_create, tmp_path):
    config, robot = emulated_create

    def run_halt(*settings):
        command = [
            *DUALCTL,
            "halt",
            save_config(config, tmp_path),
            *(f"--set={setting}" for setting in settings),
        ]
        return subprocess.run(command, capture_output=True, text=True)

    with closing(open_driver(config)) as driver:
        drive_forward(driver, robot)
        assert "did you mean port?" in run_halt("driver.prot=1").stderr
        assert "did you mean driver?" in run_halt("drivr.port=1").stderr
        assert robot.state()["right"] != 0
        assert run_halt("planner.horizn=3", "loop.period=fast", "name=?").returncode == 0
        wait_until(lambda: robot.state()["right"] == 0)


def test_unusable_port_gives_a_hint(tmp_path):
    (tmp_path / "file").touch()
    for name, hint in (("missing", "plug the cable in"), ("file", "not look like a serial port")):
        config = create_config(driver={"port": str(tmp_path / name)}, mocap={"endpoint": ""})
        for function in (open_driver, halt):
            with pytest.raises(DeviceError, match=rf"driver\.port.*{hint}"):
                function(config)


def test_arm_and_a_create_under_one_camera():
    arm = create_config("quanser", driver={"watchdog": 60}, mocap={"body": "tip"})
    with start_emulators([arm, create_config()]) as (arm, create), closing(open_driver(arm)) as driver:
        lift, arm_control = {"current1": 0.2, "current2": 0.0}, EmulatorControl(arm)
        tick_until(
            driver,
            lift,
            lambda reading: any(sample.values.get("tip_x", 0) > 0.03 for sample in reading.outputs),
        )
        assert arm_control.state()["current1"] == pytest.approx(0.2, abs=1e-3)
        assert EmulatorControl(create).state()["mode"] == "off"
        for function in (open_driver, halt):
            with pytest.raises(DeviceError, match="another daemon"):
                function(arm)
        with pytest.raises(InputError, match="did you mean unplug"):
            arm_control.inject("unplugg")
        driver._device_lock.close()  # as when the daemon is killed
        halt(arm)
        wait_until(lambda: arm_control.state()["current1"] == 0)


def test_emulator_reports_bad_settings():
    with (
        pytest.raises(InputError, match=r"emulator\.physics"),
        start_emulator(create_config(emulator={"physics": "no:no"})),
    ):
        pass
    with pytest.raises(InputError, match="no emulator"), start_emulator(create_config("remote")):
        pass


def test_emulator_cleans_up_after_a_killed_parent(tmp_path):
    with start_process(*DUALCTL, "emulate", save_config(create_config(), tmp_path), "--json") as command:
        settings = json.loads(command.stdout.readline())["settings"]
        assert settings["name"].endswith("-emulated")  # or it would replace the real robot's calibration
        port = Path(settings["driver.port"])
        assert port.is_char_device()
    wait_until(lambda: not port.parent.exists())
