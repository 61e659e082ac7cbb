"""Estimates the clock offset of one stream of messages, and detects steps back in its time stamps."""

import math
from collections import deque
from collections.abc import Sequence

from .clock_drift import DriftDetector

OFFSET_WINDOW = 2.0  # s; short enough to follow the drift between two healthy clocks
JITTER_TOLERANCE = 0.02  # s
_MIN_STEP = 0.005  # s; a smaller step back is time stamp jitter
_STEP_CONFIRMATION_TIME = 0.02  # s
_MIN_INTERVAL_COUNT = 5


class _SlidingMinimum:
    """The minimum over the last `OFFSET_WINDOW` seconds, or infinity."""

    def __init__(self) -> None:
        self._entries: deque[tuple[float, float]] = deque()  # (time, value), both ascending

    def add(self, now: float, value: float) -> None:
        while self._entries and self._entries[-1][1] >= value:
            self._entries.pop()
        self._entries.append((now, value))

    def get_minimum(self, now: float) -> float:
        while self._entries and self._entries[0][0] < now - OFFSET_WINDOW:
            self._entries.popleft()
        return self._entries[0][1] if self._entries else math.inf


class StreamTiming:
    """A stream is the messages that hold one set of signals. An offset is local time minus time stamp."""

    def __init__(self, offset_tolerance: float) -> None:
        self._offset_tolerance = offset_tolerance
        self._stamp_intervals: deque[float] = deque(maxlen=50)
        self._step_time = math.inf
        self.drift = DriftDetector(offset_tolerance)
        self.last_stamp = math.nan
        self.last_sample_time = self.last_advance_time = -math.inf
        self.has_regressed = False
        """Whether the suspected step made a stamp decrease."""
        self.reset_offsets()

    def reset_offsets(self) -> None:
        self.offsets = _SlidingMinimum()
        self.confirmed_offsets = _SlidingMinimum()
        """Those that two consecutive reads reached, so that one wrong stamp affects no other stream."""
        self._previous_offset = math.inf
        self.step_size = 0.0
        """A suspected step back. Messages are dropped until it is confirmed or refuted."""

    def add_offset(self, now: float, offset: float) -> None:
        self.offsets.add(now, offset)
        self.confirmed_offsets.add(now, max(offset, self._previous_offset))
        self._previous_offset = offset

    def update(self, now: float, stamps: Sequence[float]) -> bool:
        """Returns whether a step back has been confirmed, in which case the offsets are obsolete."""
        intervals = [
            stamp - previous
            for previous, stamp in zip([self.last_stamp, *stamps], stamps, strict=False)
            if stamp != previous and not math.isnan(previous)
        ]
        if not intervals and stamps[-1] == self.last_stamp:
            return False
        self.last_stamp, self.last_advance_time = stamps[-1], now
        offset = now - stamps[-1]
        self.drift.update(now, offset)
        if self.drift.is_suspect:
            self.reset_offsets()  # so that messages are timed by their arrival
        excess_latency = offset - self.offsets.get_minimum(now)
        if intervals and not self.step_size:
            self._detect_step(now, min(intervals), excess_latency)
        if excess_latency < self.step_size / 2:
            self.step_size = 0.0
        if not self.step_size:
            self.add_offset(now, offset)
        return bool(self.step_size) and now - self._step_time >= _STEP_CONFIRMATION_TIME - 1e-9

    def _detect_step(self, now: float, interval: float, excess_latency: float) -> None:
        """A delay leaves the interval between two stamps unchanged; a step back shortens it."""
        history = self._stamp_intervals
        shortfall = min(history) - interval if len(history) >= _MIN_INTERVAL_COUNT else 0.0
        self.has_regressed = interval < -_MIN_STEP
        if self.has_regressed:
            self.step_size, self._step_time = -interval, now
        elif shortfall > JITTER_TOLERANCE and excess_latency > self._offset_tolerance:
            self.step_size, self._step_time = shortfall, now
        if interval > 0:
            history.append(interval)
