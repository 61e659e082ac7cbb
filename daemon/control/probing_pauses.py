"""Interrupts long probing, so that it does not stay on one side of the goal.

The planner's belief holds no sensor bias. It may therefore repeat a one-sided motion, in which a bias
cannot be told from a parameter such as a weight. After a pause it starts afresh, often on the other side.
"""

import math

_FIRST_PAUSE_STEPS, _PAUSE_STEPS = 150, 12  # planner steps
_INTERVAL_GROWTH = 1.3  # of the time since probing began


class ProbingPauses:
    def __init__(self, step: float) -> None:
        """`step` (s) is the planner's."""
        self._step, self._start_time, self._next_duration = step, math.nan, math.inf

    def is_paused(self, time: float, *, is_probing: bool) -> bool:
        """Call it on every tick of a run."""
        if not is_probing or math.isnan(self._start_time):
            self._start_time, self._next_duration = time, _FIRST_PAUSE_STEPS * self._step
        elapsed = time - self._start_time - self._next_duration
        if elapsed >= _PAUSE_STEPS * self._step:
            self._next_duration = _INTERVAL_GROWTH * (time - self._start_time)
        return 0 <= elapsed < _PAUSE_STEPS * self._step
