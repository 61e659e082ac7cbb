"""Recent samples, commands and filter snapshots, so that late data are used at their own time."""

import bisect
import math

import numpy as np

from ..modeling.belief import Belief
from ..modeling.model import Model

CAPACITY = 12_288
SNAPSHOT_COUNT = 1024

# A sample row is (TIME, LATENCY, STATUS, raw outputs, accepted outputs), with NaN for absent values.
# LATENCY was subtracted from the capture time to give TIME.
TIME, LATENCY, STATUS, OUTPUTS = range(4)
UNGATED, STATES_ONLY, LEARNING = 0.0, 1.0, 2.0


def get_belief_offset(model: Model) -> int:
    """Of the packed belief in a snapshot."""
    return 1 + len(model.controls) + 2 * len(model.parameters)


class History:
    def __init__(self, prior: Belief) -> None:
        self.model = model = prior.model
        control_count = len(model.controls)
        self.belief_offset = get_belief_offset(model)
        self.rows = np.empty((CAPACITY, OUTPUTS + 2 * len(model.outputs)))
        self.times: list[float] = []
        self.snapshots = np.zeros((SNAPSHOT_COUNT, self.belief_offset + len(prior.packed)))
        """A ring. Entry i precedes row i: time, actuator responses, cumulative scores, belief."""
        self.snapshots[0, 0] = math.nan  # the prior holds at the time of the first row
        self.snapshots[0, self.belief_offset :] = prior.packed
        self.filtered_count = 0
        self.sealed_count = 0
        """Rows before this index will not change, or be filtered again."""
        self._command_buffer = np.zeros((CAPACITY, 1 + control_count))
        self._command_buffer[0, 0] = -math.inf
        self.commands = self._command_buffer[:1]
        """Rows of (time, controls). Existing rows never change, so another thread may hold this view."""
        self._last_command: list[float] = self.commands[0].tolist()

    def insert_row(self, row: list[float]) -> bool:
        """False if the row is older than the oldest snapshot."""
        count = len(self.times)
        index = bisect.bisect_right(self.times, row[TIME])
        if index < count and (
            index < self.oldest_index or row[TIME] < self.get_snapshot(self.oldest_index)[0]
        ):
            return False
        self.times.insert(index, row[TIME])
        if index < count:
            self.rows[index + 1 : count + 1] = self.rows[index:count]
        self.rows[index] = row
        self.filtered_count = min(self.filtered_count, index)
        return True

    def insert_command(self, time: float, values: list[float], delay: float) -> None:
        """A value that is not finite keeps the previous one. Rows after `time + delay` are filtered again."""
        count = index = len(self.commands)
        previous = self._last_command
        if time < previous[0]:
            index = int(np.searchsorted(self.commands[:, 0], time, side="right"))
            previous = self.commands[index - 1].tolist()
        pairs = zip(values, previous[1:], strict=True)
        command = [time, *(value if math.isfinite(value) else held for value, held in pairs)]
        if index == count and command[1:] == previous[1:]:
            return
        if index < count or count == len(self._command_buffer):
            buffer = np.empty((max(CAPACITY, count + count // 2), len(command)))
            buffer[:index], buffer[index + 1 : count + 1] = self.commands[:index], self.commands[index:]
            self._command_buffer = buffer
        self._command_buffer[index] = command
        self.commands = self._command_buffer[: count + 1]
        if index == count:
            self._last_command = command
        if self.times and time + delay < self.times[-1]:
            self.filtered_count = min(self.filtered_count, self.find_index(time + delay))

    @property
    def oldest_index(self) -> int:
        """The first row to which the filter can rewind."""
        return min(self.filtered_count, max(self.sealed_count, len(self.times) - SNAPSHOT_COUNT + 2))

    def get_snapshot(self, index: int) -> np.ndarray:
        return self.snapshots[index % SNAPSHOT_COUNT]

    def find_index(self, time: float, *, may_be_sealed: bool = False) -> int:
        """Of the last snapshot at or before `time`, but not before `oldest_index` unless `may_be_sealed`."""
        first = len(self.times) - SNAPSHOT_COUNT + 2 if may_be_sealed else self.oldest_index
        return max(bisect.bisect_right(self.times, time), first)

    def get_belief(self, snapshot: np.ndarray) -> Belief:
        return Belief(self.model, snapshot.item(0), snapshot[self.belief_offset :])

    def replace_belief(self, index: int, belief: Belief) -> None:
        """Continue from `belief` before row `index`."""
        snapshot = self.get_snapshot(index)
        snapshot[0], snapshot[self.belief_offset :] = belief.time, belief.packed
        self.filtered_count = self.sealed_count = index

    def drop_rows(self, end_index: int, command_margin: float) -> int:
        """Drop rows before `end_index`, and commands `command_margin` (s) older. Returns the row count.

        The tables are reallocated, since a solver thread may be reading the old ones.
        """
        count = end_index // SNAPSHOT_COUNT * SNAPSHOT_COUNT  # whole turns keep the ring's numbering
        retained = self.rows[count : len(self.times)]
        self.rows = np.empty_like(self.rows)
        self.rows[: len(retained)] = retained
        first_time = self.times[max(end_index - 1, 0)] - command_margin
        commands = self.commands[max(int(np.searchsorted(self.commands[:, 0], first_time)) - 1, 0) :]
        self._command_buffer = np.empty((len(commands) + CAPACITY, commands.shape[1]))
        self.commands = self._command_buffer[: len(commands)]
        self.commands[:] = commands
        del self.times[:count]
        self.filtered_count, self.sealed_count = (
            self.filtered_count - count,
            max(self.sealed_count - count, 0),
        )
        return count
