"""Emulates a Create 2's sleep timer and BRC pin."""

import math

SLEEP_TIMEOUT = 300.0  # s outside Safe mode
BOOT_TIME = 0.5  # s after a wake pulse, during which commands are lost
MIN_PULSE_DURATION, MAX_BAUD_PULSE_DURATION = 0.05, 0.5
BAUD_PULSE_COUNT = 3


class PowerManager:
    def __init__(self, now: float) -> None:
        self._sleep_time, self._ready_time = now + SLEEP_TIMEOUT, now
        self._pulse_start_time: float | None = None
        self._short_pulse_count = 0

    def restart_sleep_timer(self, now: float) -> None:
        self._sleep_time = now + SLEEP_TIMEOUT

    def force_sleep(self) -> None:
        self._sleep_time = -math.inf

    def is_asleep(self, now: float) -> bool:
        return now >= self._sleep_time

    def is_listening(self, now: float) -> bool:
        """False while asleep or booting, and once short pulses have changed the baud rate."""
        return self._ready_time <= now < self._sleep_time and self._short_pulse_count < BAUD_PULSE_COUNT

    def set_wake_line(self, now: float, is_low: bool) -> None:
        """The specification does not say which edge acts, so only a complete pulse does."""
        if is_low and self._pulse_start_time is None:
            self._pulse_start_time = now
        elif not is_low and self._pulse_start_time is not None:
            duration, self._pulse_start_time = now - self._pulse_start_time, None
            if duration >= MIN_PULSE_DURATION:
                self._short_pulse_count += duration <= MAX_BAUD_PULSE_DURATION
                if self.is_asleep(now):
                    self._ready_time = now + BOOT_TIME
                self.restart_sleep_timer(now)
