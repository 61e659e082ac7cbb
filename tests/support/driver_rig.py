"""Configs and tick loops for the driver tests."""

import time

from dualctl.config.loading import merge_tables, validate_config
from tests.support.daemon_process import wait_until

FORWARD = {"right": 0.2, "left": 0.2}
SPIN = {"right": 0.3, "left": -0.3}
TIMEOUT = 30.0

# Tests with real processes must not time out on a busy machine.
RELAXED_TIMING = {"safety": {"sensor_timeout": TIMEOUT}, "loop": {"priority": 0}}


def create_config(kind="create", *layers, **sections):
    table = {"model": "unused.py", "name": "test", "driver": {"kind": kind}}
    for layer in (*layers, sections):
        table = merge_tables(table, layer)
    return validate_config(table, "test")


class DriverLoop:
    """Ticks a driver on a simulated clock and records its readings."""

    def __init__(self, driver, period=0.015, start=100.0):
        self.driver, self.period, self.now = driver, period, start
        self.outputs, self.controls, self.fault = [], [], None

    def run(self, duration, controls=None):
        for _ in range(max(1, round(duration / self.period))):
            self.now += self.period
            reading = self.driver.read(self.now)
            self.outputs += reading.outputs
            self.controls += reading.controls
            self.fault = reading.fault
            self.driver.write(self.now, controls)
        return self

    def reset(self):
        self.driver.reset(self.now)

    def get_samples(self, name, since=0.0):
        return [
            (sample.time, sample.values[name])
            for sample in self.outputs
            if name in sample.values and sample.time > since
        ]

    @property
    def cause(self):
        return self.fault and self.fault.cause


def tick_until(driver, controls, condition):
    """Ticks on the real clock until `condition(reading)` holds, and returns that reading."""

    def tick():
        reading = driver.read(time.monotonic())
        driver.write(time.monotonic(), controls)
        return [reading] if condition(reading) else None

    return wait_until(tick)[0]
