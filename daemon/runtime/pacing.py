"""Deadlines on a fixed grid, and timing statistics."""

import math
import time
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple


class Slot(NamedTuple):
    time: float
    """Seconds since the first tick."""
    late: float
    """Wake-up lateness in seconds."""
    missed: int
    """Slots dropped since the previous tick."""


class Pacer:
    """A missed slot is dropped, never caught up."""

    def __init__(
        self,
        period: float,
        spin: float = 0.0,
        clock: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        """Wakes `spin` seconds early and busy-waits for the rest."""
        self._period, self._spin, self._clock, self._sleep = period, min(spin, period / 4), clock, sleep
        self._origin, self._slot_index = math.nan, -1

    @property
    def next_deadline(self) -> float:
        """In the time base of `clock`."""
        return self._origin + (self._slot_index + 1) * self._period

    def wait(self) -> Slot:
        now = self._clock()
        if self._slot_index < 0:
            self._origin = now
        # After an overrun, the next tick is the next point of the grid.
        slot_index = max(self._slot_index + 1, math.ceil((now - self._origin) / self._period))
        deadline = self._origin + slot_index * self._period
        if deadline - now > self._spin:
            self._sleep(deadline - now - self._spin)
        while (now := self._clock()) < deadline:
            pass
        slot_index += math.floor((now - deadline) / self._period)
        missed, self._slot_index = slot_index - self._slot_index - 1, slot_index
        return Slot(now - self._origin, now - deadline, missed)


class Histogram:
    """Logarithmic histogram of durations, with 1 % resolution and bounded memory."""

    def __init__(self) -> None:
        self._counts: Counter[int] = Counter()
        self._max_seconds = 0.0

    def add(self, seconds: float) -> None:
        self._counts[round(100 * math.log1p(seconds * 1e6))] += 1
        if seconds > self._max_seconds:
            self._max_seconds = seconds

    def summarize_microseconds(self) -> dict[str, float]:
        """p50, p99 and max."""
        bins = sorted(self._counts.copy().items())
        total_count, max_microseconds = sum(count for _, count in bins), self._max_seconds * 1e6

        def get_percentile(fraction: float) -> float:
            remaining = fraction * total_count
            for index, count in bins:
                remaining -= count
                if remaining <= 0:
                    return min(math.expm1(index / 100), max_microseconds)
            return 0.0

        return {
            "p50": round(get_percentile(0.5), 1),
            "p99": round(get_percentile(0.99), 1),
            "max": round(max_microseconds, 1),
        }


class TimingStatistics:
    def __init__(self) -> None:
        self.ticks = self.missed = self.plans = self.fallbacks = 0
        self.late, self.response, self.iteration = Histogram(), Histogram(), Histogram()

    def summarize(self) -> dict[str, object]:
        counts = {name: getattr(self, name) for name in ("ticks", "missed", "plans", "fallbacks")}
        durations = {
            f"{name}_us": getattr(self, name).summarize_microseconds()
            for name in ("late", "response", "iteration")
        }
        return counts | durations
