"""Detects a sender's clock whose rate differs from the local clock's."""

import math
from collections import deque

# (block duration in s, relative rate error). Short blocks detect a large error early; long ones, a small one.
_TIME_SCALES = (0.05, 0.2), (0.15, 0.05), (0.5, 0.01)
_MIN_READS_PER_BLOCK = 3
_SUSPECT_BLOCK_COUNT, _CONFIRMED_BLOCK_COUNT = 3, 5
_MIN_CONFIRMATION_TIME = 0.5  # s; a congested link imitates a slow clock for less


class _BlockTrend:
    """Tracks the minimum clock offset per block of reads, and the run of blocks over which it drifts."""

    def __init__(self, block_duration: float, rate_tolerance: float) -> None:
        self._block_duration, self._rate_tolerance = block_duration, rate_tolerance
        self._block_start, self._read_count = math.inf, 0
        self._minimum = math.inf, 0.0
        self._direction = 0
        self.run: deque[tuple[float, float]] = deque(maxlen=64)
        """(minimum offset, its local time) of consecutive blocks that all drift in one direction."""

    def update(self, now: float, offset: float) -> None:
        self._block_start = min(self._block_start, now)
        self._read_count += 1
        self._minimum = min(self._minimum, (offset, now))
        duration = now - self._block_start
        if duration < self._block_duration - 1e-9 or self._read_count < _MIN_READS_PER_BLOCK:
            return
        if self.run:
            previous = self.run[-1]
            drift, threshold = self._minimum[0] - previous[0], self._rate_tolerance * duration
            direction = (drift > threshold) - (drift < -threshold)
            if direction == 0 or direction != self._direction:
                self.run.clear()
                self.run.append(previous)
            if direction == 0:
                self.run.clear()
            self._direction = direction
        self.run.append(self._minimum)
        self._block_start, self._read_count, self._minimum = now, 0, (math.inf, 0.0)


class DriftDetector:
    """Jitter scatters the offset and a step shifts it once. Only a rate error moves it in every block."""

    def __init__(self, offset_tolerance: float) -> None:
        """A total drift below `offset_tolerance` (s) is ignored, since polling alone produces that much."""
        self._offset_tolerance = offset_tolerance
        self._trends = [_BlockTrend(*time_scale) for time_scale in _TIME_SCALES]
        self.is_suspect = False
        """Whether the offset is drifting, so that earlier offsets no longer apply."""
        self.rate: float | None = None
        """The sender's units per second, once a rate error is confirmed."""

    def update(self, now: float, offset: float) -> None:
        """`offset` is `now` minus the newest time stamp."""
        self.is_suspect, self.rate = False, None
        for trend in self._trends:
            trend.update(now, offset)
            run = trend.run
            if len(run) < _SUSPECT_BLOCK_COUNT:
                continue
            drift, duration = run[-1][0] - run[0][0], run[-1][1] - run[0][1]
            if abs(drift) > self._offset_tolerance:
                self.is_suspect = True
                if len(run) >= _CONFIRMED_BLOCK_COUNT and duration >= _MIN_CONFIRMATION_TIME:
                    self.rate = 1 - drift / duration
