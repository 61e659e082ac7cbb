"""The serial example plug-in over a pseudo-terminal."""

import math
import os
import re
import subprocess
import sys
import threading
import time
import tty
from contextlib import closing, suppress
from pathlib import Path

import pytest

from dualctl.config.loading import load_config
from dualctl.drivers import DeviceError, Reading, Sample
from dualctl.drivers.registry import open_driver
from tests.support.daemon_process import DaemonProcess, wait_until
from tests.support.driver_rig import tick_until

ROOT = Path(__file__).parents[2]
CONFIG_PATH = ROOT / "examples" / "serial_pendulum.toml"


class Microcontroller:
    """A pendulum behind the example's protocol. It applies a torque until the command's timeout."""

    def __init__(self):
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        os.set_blocking(self._master, False)
        self.port_setting = f"driver.options.port={os.ttyname(self._slave)}"
        self.torque = self.peak_torque = self.angle = 0.0
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._run_firmware)
        self._thread.start()

    def close(self):
        if not self._stop_event.is_set():
            self._stop_event.set()
            self._thread.join()
            os.close(self._master)
            os.close(self._slave)

    def _run_firmware(self):
        buffer, rate, expiry_time, plant_time = b"", 0.0, 0.0, time.monotonic()
        while not self._stop_event.wait(0.001):
            now = time.monotonic()
            while plant_time < now:
                rate += 2e-4 * (self.torque - 0.03 * rate - 9.81 * 0.15 * math.sin(self.angle)) / 0.06
                self.angle += 2e-4 * rate
                plant_time += 2e-4
            with suppress(BlockingIOError):
                *lines, buffer = (buffer + os.read(self._master, 4096)).split(b"\n")
                for torque, timeout in map(bytes.split, lines):
                    self.torque, expiry_time = float(torque), now + float(timeout)
                    self.peak_torque = max(self.peak_torque, abs(self.torque))
            if now > expiry_time:
                self.torque = 0.0
            with suppress(BlockingIOError):
                os.write(self._master, b"%.4f\n" % self.angle)


@pytest.fixture
def device():
    with closing(Microcontroller()) as microcontroller:
        yield microcontroller


def open_example_driver(device):
    return closing(open_driver(load_config(CONFIG_PATH, [device.port_setting, "driver.watchdog=60"])))


def test_torque_moves_the_angle_and_closing_stops_the_motor(device):
    with open_example_driver(device) as driver:
        tick_until(
            driver,
            {"torque": 0.5},
            lambda reading: any(values["angle"] > 0.2 for _, values in reading.outputs),
        )
        assert device.torque == 0.5
        with pytest.raises(DeviceError, match="lock"):
            open_example_driver(device)
    wait_until(lambda: device.torque == 0)


def test_disconnection_is_a_fault(device):
    with open_example_driver(device) as driver:
        tick_until(driver, None, lambda reading: reading.outputs)
        device.close()
        assert tick_until(driver, None, lambda reading: reading.fault).fault.cause == "driver"


def test_halt_overrides_a_daemon_and_loads_no_solver(device):
    with open_example_driver(device) as driver:
        tick_until(driver, {"torque": 0.5}, lambda _: device.torque == 0.5)
        command = [sys.executable, "-X", "importtime", "-m", "dualctl.tools", "halt", CONFIG_PATH]
        result = subprocess.run(
            [*command, "--set", device.port_setting], capture_output=True, text=True, check=True
        )
        wait_until(lambda: device.torque == 0)
    assert not any(name in result.stderr for name in ("numba", "casadi", "numpy", "typer", "zmq"))


def test_daemon_keeps_the_motor_off_until_started_and_stops_it_on_exit(device):
    with DaemonProcess(CONFIG_PATH, device.port_setting, "loop.priority=0", "driver.watchdog=60") as daemon:
        daemon.wait_for_status(lambda status: status["time"] > 0.3)
        assert device.peak_torque == 0
        daemon.client.start()
        wait_until(lambda: abs(device.angle) > 0.02)
        daemon.collect_result()
    wait_until(lambda: device.torque == 0)


@pytest.mark.parametrize(("motor_sign", "expected_cause"), [(1, None), (-1, "nudge")])
def test_documented_wiring_test_detects_a_reversed_motor(motor_sign, expected_cause):
    code_blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "drivers.md").read_text(), re.DOTALL)
    namespace = {}
    exec(code_blocks[-1], namespace)
    wiring_test, angle = namespace["create_wiring_test"](None, 0.0), 0.0
    controls = next(wiring_test)
    with pytest.raises(StopIteration) as stop:
        for tick in range(1, 100):
            angle += 0.01 * motor_sign * controls["torque"]
            controls = wiring_test.send((0.01 * tick, Reading([Sample(0.01 * tick, {"angle": angle})])))
    fault = stop.value.value.fault
    assert (fault and fault.cause) == expected_cause


def test_docs_show_the_example_as_it_is():
    assert (ROOT / "examples" / "serial_driver.py").read_text() in (ROOT / "docs" / "drivers.md").read_text()
