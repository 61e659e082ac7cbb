"""Makes a plug-in's driver meet the `Driver` contract."""

import sys
from collections.abc import Mapping

from ..config.schema import Config
from .commands import AppliedControls
from .interface import Driver, Fault, Reading
from .plugin_loader import describe_exception


class PluginAdapter:
    """Turns an exception into a latched fault, and reports commands as applied if the driver does not."""

    def __init__(self, config: Config, driver: Driver) -> None:
        self._kind, self._driver = config.driver.kind, driver
        self._applied_controls = AppliedControls(config.driver.delay)
        self._zero_controls: dict[str, float] = {}
        self._reports_controls = self._is_closed = False
        self._latched_fault: Fault | None = None

    def read(self, now: float) -> Reading:
        commands = self._applied_controls.drain()
        try:
            reading = self._driver.read(now)
            if not isinstance(reading, Reading):
                raise TypeError(f"it returned {type(reading).__name__}, not a Reading")
        except Exception as error:
            self._latch_fault("read", error)
            reading = Reading()
        self._reports_controls |= bool(reading.controls)
        controls = reading.controls if self._reports_controls else commands
        return Reading(reading.outputs, controls, self._latched_fault or reading.fault)

    def write(self, now: float, controls: Mapping[str, float] | None) -> None:
        controls = None if self._latched_fault else controls
        try:
            self._driver.write(now, controls)
        except Exception as error:
            self._latch_fault("write", error)
            if controls is not None:
                self.write(now, None)
            return
        if controls is not None:
            self._zero_controls = dict.fromkeys(controls, 0.0)
        if self._zero_controls:
            self._applied_controls.record(now, controls or self._zero_controls)

    def reset(self, now: float) -> None:
        self._latched_fault = None
        try:
            if reset := getattr(self._driver, "reset", None):
                reset(now)
        except Exception as error:
            self._latch_fault("reset", error)

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            try:
                self._driver.close()
            except Exception as error:
                message = self._describe_failure("close", error)
                print(f"dualctl: {message}; check that the motors have stopped", file=sys.stderr)

    def _latch_fault(self, method_name: str, error: Exception) -> None:
        if self._latched_fault is None:
            message = self._describe_failure(method_name, error)
            self._latched_fault = Fault("driver", f"{message}; check the device and the driver, then reset")

    def _describe_failure(self, method_name: str, error: Exception) -> str:
        return f"`{method_name}` of the driver {self._kind} failed: {describe_exception(error)}"
