"""Time series in bounded memory. Samples merge into buckets that keep their last value and their extremes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

type Column = tuple[str, str]
"""A group and a name, such as ("state", "x")."""

_LAST, _LOW, _HIGH = range(3)


class Signal(NamedTuple):
    """By bucket. NaN where a bucket has no sample."""

    last: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Window:
    def __init__(self, indices: dict[Column, int], buckets: np.ndarray) -> None:
        self._indices, self._buckets = indices, buckets
        self.times = buckets[:, _LAST, 0]
        """Of each bucket's last sample."""

    def __getitem__(self, column: Column) -> Signal:
        return Signal(*self._buckets[:, :, self._indices[column]].T)


class Timeline:
    def __init__(self, columns: Sequence[Column], capacity: int, width: float, *, is_rolling: bool) -> None:
        """Buckets are `width` seconds long. When full, it drops the oldest if `is_rolling`, or widens all."""
        self._indices = {column: index for index, column in enumerate(columns, 1)}
        self._buckets, self._count = np.empty((capacity, 3, 1 + len(columns))), 0
        self._width, self._is_rolling = width, is_rolling

    @property
    def times(self) -> np.ndarray:
        return self._buckets[: self._count, _LAST, 0]

    def add_rows(self, rows: np.ndarray) -> None:
        """Each row is a time, later than all before, and then a value for each column."""
        capacity, kept_count = len(self._buckets), max(self._count - 1, 0)
        samples = np.repeat(rows[:, None], 3, axis=1)
        buckets = _merge_buckets(
            np.concatenate([self._buckets[kept_count : self._count], samples]), self._width
        )
        if kept_count + len(buckets) > capacity:
            buckets, kept_count = np.concatenate([self._buckets[:kept_count], buckets]), 0
            while not self._is_rolling and len(buckets) > 0.75 * capacity:
                self._width *= 2
                buckets = _merge_buckets(buckets, self._width)
            buckets = buckets[-int(0.75 * capacity) :]
        self._count = kept_count + len(buckets)
        self._buckets[kept_count : self._count] = buckets

    def count_buckets(self, start_time: float, end_time: float) -> int:
        return len(self._get_buckets(start_time, end_time))

    def select_window(self, start_time: float, end_time: float, point_count: int) -> Window:
        """About `point_count` buckets at most, on a grid that stays fixed while the window moves."""
        buckets = self._get_buckets(start_time, end_time)
        if len(buckets) > point_count:
            buckets = _merge_buckets(buckets, 2 ** np.ceil(np.log2((end_time - start_time) / point_count)))
        return Window(self._indices, buckets.copy())

    def get_values(self, time: float) -> dict[Column, float]:
        """The last bucket's at or before `time`, or else the first's."""
        index = max(int(np.searchsorted(self.times, time, side="right")) - 1, 0)
        return dict(zip(self._indices, self._buckets[index, _LAST, 1:].tolist(), strict=True))

    def _get_buckets(self, start_time: float, end_time: float) -> np.ndarray:
        times = self.times
        return self._buckets[
            np.searchsorted(times, start_time) : np.searchsorted(times, end_time, side="right")
        ]


def _merge_buckets(buckets: np.ndarray, width: float) -> np.ndarray:
    starts = np.flatnonzero(np.diff(buckets[:, _LAST, 0] // width, prepend=np.nan))
    values = buckets[:, _LAST]
    present_indices = np.where(np.isnan(values), 0, np.arange(len(values))[:, None])
    last_indices = np.maximum(np.maximum.reduceat(present_indices, starts), starts[:, None])
    last = np.take_along_axis(values, last_indices, axis=0)
    low, high = np.fmin.reduceat(buckets[:, _LOW], starts), np.fmax.reduceat(buckets[:, _HIGH], starts)
    return np.stack([last, low, high], axis=1)
