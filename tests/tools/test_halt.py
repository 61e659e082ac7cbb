"""`halt` falls back to the config of the last run."""

import signal
import subprocess
import sys

import pytest

from dualctl.config import InputError
from dualctl.config.loading import load_config
from dualctl.daemon.recording.format import serialize_config
from dualctl.daemon.runtime.last_run import save_last_run_config
from dualctl.drivers import registry
from dualctl.drivers.emulators import EmulatorControl, start_emulator
from dualctl.drivers.interface import DeviceError
from dualctl.tools.halt import halt_motors
from tests.support.daemon_process import DaemonProcess, wait_until


@pytest.fixture
def halted_ports(monkeypatch):
    """Ports that were sent a stop. Only those named /dev/robot* exist."""
    ports = []

    def halt_device(config):
        if not config.driver.port.startswith("/dev/robot"):
            raise DeviceError("no such port")
        ports.append(config.driver.port)

    monkeypatch.setattr(registry, "halt", halt_device)
    return ports


@pytest.fixture
def config_path(tmp_path):
    """A config that ran as the robot `first`, and later as `second`."""
    path = tmp_path / "robot.toml"
    for name in ("first", "second"):
        config = load_config("create", [f"name={name}", f"driver.port=/dev/robot-{name}"])
        save_last_run_config(str(path), name, serialize_config(config))
    return path


@pytest.mark.parametrize(
    ("text", "overrides", "expected_port"),
    [
        (None, [], "/dev/robot-second"),
        ("", [], "/dev/robot-second"),
        ('model = "create"', [], "/dev/robot-second"),
        ("[", ["name=first"], "/dev/robot-first"),
        ("[", ["driver.port=/dev/robot-given"], "/dev/robot-given"),
        ('model = "create"', ["driver.prot=1"], "/dev/robot-second"),
        ('model = "create"\ndriver.port = "/dev/robot-new"', [], "/dev/robot-new"),
    ],
)
def test_which_device_is_stopped(config_path, halted_ports, text, overrides, expected_port):
    if text is not None:
        config_path.write_text(text)
    halt_motors(str(config_path), overrides)
    assert halted_ports == [expected_port]


def test_another_robot_is_never_stopped_instead(config_path, halted_ports):
    config_path.write_text('model = "create"')
    with pytest.raises(DeviceError):
        halt_motors(str(config_path), ["driver.port=/dev/missing"])
    with pytest.raises(InputError, match=r"other\.toml"):
        halt_motors(str(config_path.with_stem("other")), [])
    assert halted_ports == []


def test_a_broken_config_stops_the_wheels_of_a_hung_daemon_without_loading_the_solver(tmp_path):
    (path := tmp_path / "create.toml").write_text('model = "create"')
    with start_emulator(load_config(path)) as config:
        robot = EmulatorControl(config)
        connection = f"driver.port={config.driver.port}", f"mocap.endpoint={config.mocap.endpoint}"
        settings = "driver.watchdog=60", "safety.rest_below=0", "parameters.wheel_base.tolerance=1e-5"
        with DaemonProcess(path, "--start", "loop.priority=0", *connection, *settings) as daemon:
            daemon.wait_for_status(lambda status: status["mode"] == "running")
            wait_until(lambda: robot.state()["right"])
            daemon.process.send_signal(signal.SIGSTOP)
            path.write_text("[driver")
            command = [sys.executable, "-X", "importtime", "-m", "dualctl.tools", "halt", path.name]
            errors = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
            wait_until(lambda: robot.state()["right"] == robot.state()["left"] == 0, 10)
    assert "not valid TOML" in errors and "last run" in errors
    assert not any(module in errors for module in ("numba", "casadi", "numpy", "typer"))
