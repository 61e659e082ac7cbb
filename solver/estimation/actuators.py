"""The effort that actuators deliver: each command is held, delayed, and passed through a first-order lag.

    lag w' = command - w,    effort(t) = w(t - delay)

`commands` is a table of (time, controls...) in time order. Its first row also holds before its own time.
"""

import math

import numpy as np

from ..compiler.jit import compiled

# Rows of an actuator workspace, which has one column per control.
DELAY, LAG, RESPONSE, LAG_SENSITIVITY, EFFORT, EFFORT_BY_DELAY, EFFORT_BY_LAG = range(7)
WORKSPACE_ROW_COUNT = 7

_MIN_STEP_FRACTION = 0.02  # of the maximum step: a command this near a step's end is averaged into it
_SHARED_DELAY_FRACTION = 0.1  # of the maximum step: controls this near the mean delay switch in one step
_MAX_STEPS_PER_GAP = 10_000


@compiled
def find_command(commands: np.ndarray, time: float) -> int:
    """Index of the command that is held at `time`."""
    low, high = 0, len(commands)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if commands[middle, 0] <= time else (low, middle)
    return low


@compiled
def clip_gap_start(start: float, end: float, max_step: float) -> float:
    """A huge gap is crossed only in part. A start of NaN, as before the first sample, gives no gap."""
    return max(start, end - _MAX_STEPS_PER_GAP * max_step) if start < end else end


@compiled
def step_actuators(
    commands: np.ndarray, cursor: int, actuators: np.ndarray, start: float, end: float, max_step: float
) -> tuple[float, int]:
    """Take one integration step from `start` towards `end`. Returns its end time and the next `cursor`.

    A step ends where a command takes effect. The workspace receives the mean effort over the step and its
    derivatives, from integral(w) = integral(command) - lag (w(end) - w(start)).
    """
    control_count, min_step = actuators.shape[1], _MIN_STEP_FRACTION * max_step
    mean_delay = 0.0
    for j in range(control_count):
        mean_delay += actuators[DELAY, j] / control_count
    cursor = _move_cursor(commands, cursor, start + min_step - mean_delay)
    for j in range(control_count):
        is_distinct = abs(actuators[DELAY, j] - mean_delay) > _SHARED_DELAY_FRACTION * max_step
        delay = actuators[DELAY, j] if is_distinct else mean_delay
        index = _move_cursor(commands, cursor, start + min_step - delay) + 1
        if index < len(commands) and commands[index, 0] + delay < end - min_step:
            end = commands[index, 0] + delay
    if end - start > max_step * (1 + 1e-6):
        end = start + (end - start) / math.ceil((end - start) / max_step - 1e-6)

    for j in range(control_count):
        delay, lag = actuators[DELAY, j], actuators[LAG, j]
        # `sensitivity` is lag * dw / dlag.
        response, sensitivity = actuators[RESPONSE, j], actuators[LAG_SENSITIVITY, j]
        time, integral, tolerance = start - delay, 0.0, 1e-6 * (end - start)
        index = _move_cursor(commands, cursor, time + tolerance)
        while time < end - delay:
            is_last = index + 1 == len(commands) or commands[index + 1, 0] >= end - delay - tolerance
            until = end - delay if is_last else commands[index + 1, 0]
            command, duration = commands[index, 1 + j], until - time
            if duration < 30 * lag:
                decay = math.exp(-duration / lag)
                sensitivity = decay * (sensitivity + (response - command) * duration / lag)
                response = command + (response - command) * decay
            else:
                response, sensitivity = command, 0.0
            time, index, integral = until, index + 1, integral + command * duration
        change, duration = response - actuators[RESPONSE, j], time - (start - delay)
        actuators[EFFORT, j] = (integral - lag * change) / duration if duration > 0 else response
        actuators[EFFORT_BY_DELAY, j] = -change / (end - start)
        actuators[EFFORT_BY_LAG, j] = -(change + sensitivity - actuators[LAG_SENSITIVITY, j]) / (end - start)
        actuators[RESPONSE, j], actuators[LAG_SENSITIVITY, j] = response, sensitivity
    return end, cursor


@compiled
def _move_cursor(commands: np.ndarray, index: int, time: float) -> int:
    """`find_command` by linear search from a nearby index."""
    while index > 0 and commands[index, 0] > time:
        index -= 1
    while index + 1 < len(commands) and commands[index + 1, 0] <= time:
        index += 1
    return index
