"""Maps a sender's time stamps to the local clock, and reports a sender's clock that is unusable."""

import math
from collections import deque
from collections.abc import Mapping, Sequence

from ...config.schema import Config
from ..interface import Fault
from .stream_timing import JITTER_TOLERANCE, OFFSET_WINDOW, StreamTiming

MAX_DELAY = 0.25  # s of latency above the minimum, beyond which a message is stale
_MAX_ARRIVAL_SPREAD = 0.1  # s
_MAX_STREAM_COUNT = 32
_MAX_STEP_COUNT, _STEP_WINDOW = 3, 5.0  # this many steps within this many seconds are a fault
_MAX_STALL_TIMEOUT = 1.0  # s

_UNITS_PER_SECOND = {"milliseconds": 1e3, "microseconds": 1e6, "nanoseconds": 1e9}
_HINT = "send `time` in seconds of real time from one monotonic clock, or omit it; then reset"

type SignalNames = tuple[str, ...]
type Stamps = Sequence[float | None]


class SenderClock:
    """Latency is never negative, so the minimum of (local time - stamp) estimates the clock offset."""

    def __init__(self, config: Config, sender: str) -> None:
        """`sender` names the sender in fault messages."""
        self._sender = sender
        self._offset_tolerance = config.loop.period + JITTER_TOLERANCE
        self._optional_names = {name for name, output in config.outputs.items() if output.optional}
        # Below the supervisor's timeout, so that a stopped clock is not reported as a silent sensor.
        output_periods = [output.period for output in config.outputs.values() if output.period]
        self._stall_timeout = max(
            min(0.8 * config.safety.sensor_timeout, _MAX_STALL_TIMEOUT),
            2 * min(output_periods, default=config.loop.period),
        )
        self._streams: dict[SignalNames, StreamTiming] = {}
        self._step_times: deque[float] = deque(maxlen=_MAX_STEP_COUNT)
        self._last_read_time = -math.inf
        self._stall_start, self._stall_duration, self._read_interval = math.inf, 0.0, 0.0
        self.fault: Fault | None = None
        """Set while the sender's clock is unusable."""

    def map_stamps(
        self, now: float, batches: Mapping[SignalNames, Stamps]
    ) -> dict[SignalNames, list[float | None]]:
        """The local time of each message of one read, by stream: at most `now`, or None to drop it."""
        self._read_interval = now - self._last_read_time if self._last_read_time > -math.inf else 0.0
        self._last_read_time = now
        streams = {names: self._get_stream(names) for names in batches}
        previous_stamps = {names: stream.last_stamp for names, stream in streams.items()}
        stamped_streams = {}
        for names, stamps in batches.items():
            if known_stamps := [stamp for stamp in stamps if stamp is not None]:
                stamped_streams[names] = streams[names]
                self._update_stream(now, streams[names], known_stamps)
        if batches:
            self._update_stall(now, stamped_streams)
        offset = min(
            (stream.confirmed_offsets.get_minimum(now) for stream in self._streams.values()), default=math.inf
        )
        description = self._describe_failure(now) or self._describe_skew(now, stamped_streams, offset)
        self.fault = (
            Fault("clock", f"the clock of {self._sender} {description}; {_HINT}") if description else None
        )
        if offset == math.inf:
            offset = min((stream.offsets.get_minimum(now) for stream in streams.values()), default=math.inf)
        return {
            names: self._map_batch(now, streams[names], stamps, previous_stamps[names], offset)
            for names, stamps in batches.items()
        }

    def _get_stream(self, names: SignalNames) -> StreamTiming:
        """Evicts the least recently used stream, so that memory stays bounded."""
        stream = self._streams[names] = self._streams.pop(names, None) or StreamTiming(self._offset_tolerance)
        if len(self._streams) > _MAX_STREAM_COUNT:
            del self._streams[next(iter(self._streams))]
        return stream

    def _update_stream(self, now: float, stream: StreamTiming, stamps: Sequence[float]) -> None:
        if stream.update(now, stamps):
            if stream.has_regressed:
                self._step_times.append(now)
            for known_stream in self._streams.values():
                known_stream.reset_offsets()
            stream.add_offset(now, now - stamps[-1])

    def _update_stall(self, now: float, streams: Mapping[SignalNames, StreamTiming]) -> None:
        """Silence is not a stall: repeated stamps have to keep arriving."""
        is_stalled = streams and all(stream.last_advance_time < now for stream in streams.values())
        self._stall_start = min(self._stall_start, now) if is_stalled else math.inf
        self._stall_duration = now - self._stall_start

    def _map_batch(
        self, now: float, stream: StreamTiming, stamps: Stamps, previous_stamp: float, shared_offset: float
    ) -> list[float | None]:
        offset = min(shared_offset, stream.offsets.get_minimum(now))
        spacing = min(self._read_interval, _MAX_ARRIVAL_SPREAD) / len(stamps)
        max_age = MAX_DELAY + self._read_interval
        times: list[float | None] = []
        for index, stamp in enumerate(stamps):
            if stamp is None:
                # The arrival times since the last read are unknown, so assume a uniform spacing.
                times.append(now - spacing * (len(stamps) - index - 0.5))
                continue
            is_repeated, previous_stamp = stamp == previous_stamp, stamp
            age = now - stamp - offset
            is_in_range = 0 <= age <= max_age and now - age > stream.last_sample_time
            if is_repeated or stream.step_size or not is_in_range:
                times.append(None)
            else:
                stream.last_sample_time = now - age
                times.append(now - age)
        return times

    def _describe_failure(self, now: float) -> str | None:
        if self._stall_duration >= self._stall_timeout:
            return f"has stopped: messages have repeated one `time` for {self._stall_timeout:.2g} s"
        for stream in self._streams.values():
            if stream.drift.rate is not None and now - stream.last_advance_time < OFFSET_WINDOW:
                return _describe_rate(stream.drift.rate)
        if len(self._step_times) == _MAX_STEP_COUNT and now - self._step_times[0] < _STEP_WINDOW:
            return f"stepped back {_MAX_STEP_COUNT} times within {_STEP_WINDOW:g} s"
        return None

    def _describe_skew(
        self, now: float, streams: Mapping[SignalNames, StreamTiming], shared_offset: float
    ) -> str | None:
        """Without this, a required output whose every message is stale would look like a silent sensor."""
        for names, stream in streams.items():
            skew = stream.offsets.get_minimum(now) - shared_offset
            is_established = stream.confirmed_offsets.get_minimum(now) < math.inf
            is_stale = skew > MAX_DELAY + self._read_interval
            if is_established and is_stale and not self._optional_names.issuperset(names):
                return f"stamps {', '.join(map(str, names))[:100]} {skew:.3g} s behind its other messages"
        return None


def _describe_rate(rate: float) -> str:
    for unit, units_per_second in _UNITS_PER_SECOND.items():
        if 0.5 < rate / units_per_second < 2:
            return f"counts in {unit}"
    alternative = " (or its messages queue up on the link)" if 0 < rate < 1 else ""
    return f"runs at {rate:.3g} times the speed of real time{alternative}"
