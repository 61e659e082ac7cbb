"""Schedules the low pulses on a Create 2's BRC pin that wake it and keep it awake."""

import math
from collections.abc import Callable

PULSE_DURATION = 1.0  # s; three pulses of 0.05 to 0.5 s would switch the robot to 19200 baud
RETRY_INTERVAL = 2.0  # s between pulse starts while the robot does not answer
KEEP_AWAKE_INTERVAL = 60.0  # s; the robot sleeps after 300 s in Passive mode


class WakePulser:
    def __init__(self, set_wake_line: Callable[[bool], None]) -> None:
        """`set_wake_line(True)` pulls the pin low. Opening the port has already done so."""
        self._set_wake_line = set_wake_line
        self._is_active = True
        self._start_time = math.nan

    def restart_timer(self) -> None:
        """Call when the time base changes. A pulse in progress can only get longer."""
        self._start_time = math.nan

    def notify_port_opened(self) -> None:
        self._is_active, self._start_time = True, math.nan

    def update(self, now: float, interval: float) -> None:
        """Starts a pulse `interval` seconds after the start of the previous one."""
        if math.isnan(self._start_time):
            self._start_time = now
        elapsed_time = now - self._start_time
        if self._is_active and elapsed_time >= PULSE_DURATION:
            self._is_active = False
            self._set_wake_line(False)
        elif not self._is_active and elapsed_time >= interval:
            self._is_active, self._start_time = True, now
            self._set_wake_line(True)
