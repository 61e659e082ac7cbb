"""Command handling that all drivers share."""

import math
from collections.abc import Mapping

from ..config import InputError
from ..config.schema import Config
from .interface import Sample

DEFAULT_WATCHDOG = 0.15


def get_watchdog_timeout(config: Config) -> float:
    """Seconds without a command after which the motors must stop."""
    period, timeout = config.loop.period, config.driver.watchdog
    if timeout is None:
        return max(DEFAULT_WATCHDOG, 3 * period)
    if timeout < 2 * period:
        raise InputError(f"driver.watchdog: {timeout} s would expire between ticks; use {2 * period} or more")
    return timeout


def clip_magnitude(value: float, limit: float) -> float:
    """`value` clipped to plus or minus `limit`. NaN and infinity give zero."""
    return max(-limit, min(limit, value)) if math.isfinite(value) else 0.0


class AppliedControls:
    """Buffers the applied controls until the next read reports them."""

    def __init__(self, delay: float) -> None:
        self._delay = delay
        self._samples: list[Sample] = []

    def record(self, now: float, values: Mapping[str, float]) -> None:
        self._samples.append(Sample(now + self._delay, values))

    def drain(self) -> list[Sample]:
        samples, self._samples = self._samples, []
        return samples
