"""Model-free statistics of one raw output: its noise, its repeats, and its stationary time."""

import math
from collections import deque

from ...solver import Output
from .thresholds import THRESHOLDS

_MIN_AVERAGING_GAIN = 0.03
_MEAN_SECOND_DIFFERENCE = math.sqrt(12 / math.pi)  # of its magnitude, for unit white noise
_NOISE_STEPS = 3.0  # resolution steps, beyond which a reversal is noise and not rounding
_MIN_REVERSAL_RATE, _MIN_REVERSAL_COUNT = 0.1, 6
_MIN_SPEED_RATIO = 0.5
_ROUNDING_ERROR = 1e-3  # of the declared noise
_REPEAT_MARGIN = 3  # times the longest earlier run, for peers that resend a slow sensor's sample


class SignalTracker:
    def __init__(self, output: Output) -> None:
        self.output = output
        self.stationary_since = self.time = math.nan
        """s."""
        self.has_moved = False
        self.repeat_count = self._longest_repeat_count = self._sample_count = self._reversal_count = 0
        self._stationary_count, self._previous_repeat_count, self._resolution = 0, 0, math.inf
        self._differences: deque[float] = deque(maxlen=4)
        self.value = self._center = self._difference = self._jitter = self._reversal_rate = 0.0

    @property
    def noise(self) -> float:
        """Standard deviation: the declared one, or the measured one if that is larger."""
        return max(self.output.noise, self._jitter)

    @property
    def is_frozen(self) -> bool:
        """Whether a sensor that has shown noise now repeats one value."""
        return (
            self.repeat_count >= THRESHOLDS.repeat_count + _REPEAT_MARGIN * self._longest_repeat_count
            and self._reversal_count >= _MIN_REVERSAL_COUNT
            and self._reversal_rate >= _MIN_REVERSAL_RATE
        )

    @property
    def has_stopped_abruptly(self) -> bool:
        """Whether motion has turned into repeats without slowing down, as friction would make it."""
        return (
            self.repeat_count >= THRESHOLDS.repeat_count + _REPEAT_MARGIN * self._previous_repeat_count
            and len(self._differences) == self._differences.maxlen
            and self._differences[-1] > max(_NOISE_STEPS * self._resolution, self.output.noise)
            and self._differences[-1] > _MIN_SPEED_RATIO * max(self._differences)
        )

    def add_sample(self, time: float, value: float) -> None:
        if math.isnan(self.time):
            self.stationary_since, self.value, self._center = time, value, value
        elif value == self.value:
            self.repeat_count += 1
        else:
            self._add_difference(self._subtract(value, self.value))
        offset = self._subtract(value, self._center)
        if abs(offset) > THRESHOLDS.noise_band * self.noise:
            self.stationary_since, self._center, self._stationary_count, self.has_moved = time, value, 1, True
        else:
            self._stationary_count += 1
            self._center += offset / self._stationary_count
        self.time, self.value = time, value

    def _add_difference(self, difference: float) -> None:
        self._sample_count += 1
        gain, previous = max(1 / self._sample_count, _MIN_AVERAGING_GAIN), self._difference
        # Clipping keeps outliers and abrupt motion out of the noise estimate.
        jitter = min(abs(difference - previous) / _MEAN_SECOND_DIFFERENCE, 4 * self.noise)
        self._jitter += gain * (jitter - self._jitter)
        for step in (abs(difference), abs(difference - previous)):
            if _ROUNDING_ERROR * self.output.noise < step < self._resolution:
                self._resolution = step
        self._differences.append(abs(difference))
        min_step = max(_NOISE_STEPS * self._resolution, self.output.noise / 4)
        is_reversal = difference * previous < 0 and min(abs(difference), abs(previous)) > min_step
        self._reversal_count += is_reversal
        self._reversal_rate += gain * (is_reversal - self._reversal_rate)
        self._longest_repeat_count = max(self._longest_repeat_count, self.repeat_count)
        self._difference, self._previous_repeat_count, self.repeat_count = difference, self.repeat_count, 0

    def _subtract(self, value: float, reference: float) -> float:
        return math.remainder(value - reference, math.tau) if self.output.angle else value - reference
