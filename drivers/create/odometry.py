"""Recovers a Create 2 wheel's signed rotation from an encoder that cannot sense direction.

The encoder counts with the sign of the commanded speed, and upward at zero command. A wheel that is still
braking after a reversal, or coasting backward to a stop, is therefore counted with the wrong sign.
"""

import math
from typing import NamedTuple

from ..counters import WrappingCounter
from .open_interface import COUNTS_PER_RADIAN, STREAM_PERIOD

# Speeds are in counts per frame, and times in frames.
_WHEEL_RADIUS = 36.0  # mm
_COUNTS_PER_FRAME = STREAM_PERIOD * COUNTS_PER_RADIAN / _WHEEL_RADIUS  # at 1 mm/s
_TIME_CONSTANTS = [0.01, *(1.3**exponent for exponent in range(14))]  # up to 0.45 s
_SWITCH_TIMES = [index / 8 for index in range(9)]
_FORGETTING_FACTOR = 0.998
_OBSERVER_GAIN = 0.25
_COASTING_TIME_CONSTANTS = 5  # after this many at zero command, any motion has an external cause


class _Motion(NamedTuple):
    end_speed: float
    displacement: float
    encoder_count: float


def _simulate_lag(speed: float, command: float, time_constant: float, duration: float) -> _Motion:
    """The exact response of a first-order lag, and what the encoder counts during it."""
    end_speed = command + (speed - command) * math.exp(-duration / time_constant)
    displacement = command * duration + time_constant * (speed - end_speed)
    distance = abs(displacement)
    if speed * command < 0 < end_speed * command:
        braking_displacement = time_constant * (speed + command * math.log(1 - speed / command))
        distance = abs(braking_displacement) + abs(displacement - braking_displacement)
    return _Motion(end_speed, displacement, -distance if command < 0 else distance)


def _simulate_frame(
    speed: float, old_command: float, command: float, time_constant: float, switch_time: float
) -> _Motion:
    if command == old_command:
        return _simulate_lag(speed, command, time_constant, 1.0)
    before = _simulate_lag(speed, old_command, time_constant, switch_time)
    after = _simulate_lag(before.end_speed, command, time_constant, 1 - switch_time)
    return _Motion(
        after.end_speed, before.displacement + after.displacement, before.encoder_count + after.encoder_count
    )


class _LagHypothesis:
    """An open-loop lag model, scored by a least-squares fit of its counts to the measured ones."""

    def __init__(self, time_constant: float) -> None:
        self.time_constant = time_constant
        self._speed = self._correlation = self._energy = 0.0

    @property
    def gain(self) -> float:
        """The wheel's speed over its command. It is 1 until there is data."""
        return max((self._correlation + 1) / (self._energy + 1), 0.1)

    @property
    def score(self) -> float:
        """The sum of squared counts that the model explains."""
        return self._correlation**2 / (self._energy + 1e-9)

    def update(self, old_command: float, command: float, switch_time: float, count: int | None) -> None:
        self._speed, _, predicted_count = _simulate_frame(
            self._speed, old_command, command, self.time_constant, switch_time
        )
        if count is not None:
            self._correlation = _FORGETTING_FACTOR * self._correlation + predicted_count * count
            self._energy = _FORGETTING_FACTOR * self._energy + predicted_count**2


class WheelOdometer:
    """The counts give the distance. A speed observer, with the best-fitting lag, gives the direction."""

    def __init__(self) -> None:
        self._counter = WrappingCounter()
        self._hypotheses = [_LagHypothesis(time_constant) for time_constant in _TIME_CONSTANTS]
        self._command = self._speed = self._total_count = 0.0
        self._coasting_time = math.inf

    @property
    def angle(self) -> float:
        """In rad since the first frame."""
        return self._total_count / COUNTS_PER_RADIAN

    def resynchronize(self) -> None:
        """Ignore the change up to the next frame, since the robot may have restarted."""
        self._counter.resynchronize()

    def update(self, reading: int, requested_speed: int) -> None:
        """Call once per frame. `requested_speed` is the robot's echo of its active command, in mm/s."""
        previous_total = self._counter.total
        count = self._counter.update(reading) - previous_total
        old_command, command = self._command, requested_speed * _COUNTS_PER_FRAME
        self._command = command
        self._coasting_time = 0.0 if command or old_command else self._coasting_time + 1
        best_hypothesis = max(self._hypotheses, key=lambda hypothesis: hypothesis.score)
        spans_lost_frame = abs(count) > 1.5 * max(abs(self._speed), abs(command)) + 1.5

        def predict_motion(switch_time: float) -> _Motion:
            return _simulate_frame(
                self._speed,
                best_hypothesis.gain * old_command,
                best_hypothesis.gain * command,
                best_hypothesis.time_constant,
                switch_time,
            )

        switch_time = 0.5
        if (command < 0) != (old_command < 0):
            # Counts before and after the switch cancel, so their sum reveals when it happened.
            switch_time = min(_SWITCH_TIMES, key=lambda time: abs(predict_motion(time).encoder_count - count))
            self._speed, displacement, predicted_count = predict_motion(switch_time)
            self._total_count += count + displacement - predicted_count
        elif self._coasting_time > _COASTING_TIME_CONSTANTS * max(best_hypothesis.time_constant, 1.0):
            self._speed = 0.0  # the direction of a pushed wheel is unknown, so its counts are dropped
        else:
            self._speed, displacement, predicted_count = predict_motion(switch_time)
            direction = displacement / abs(predicted_count) if predicted_count else 0.0
            self._total_count += direction * abs(count)
            if not spans_lost_frame:
                self._speed += _OBSERVER_GAIN * direction * (abs(count) - abs(predicted_count))
        is_informative = not spans_lost_frame and (command or count)
        for hypothesis in self._hypotheses:
            hypothesis.update(old_command, command, switch_time, count if is_informative else None)
