"""Operations on one lane of an array shaped (knot, entry, lane).

Inner loops are the long ones. They index the flat array, where numba does not check for a negative index.
"""

import numpy as np

from ..compiler.jit import compiled
from .blocks import LANES


@compiled
def copy_lane(source: np.ndarray, source_lane: int, target: np.ndarray, lane: int) -> None:
    for i in range(target.size // LANES):
        target.flat[i * LANES + lane] = source.flat[i * LANES + source_lane]


@compiled
def copy_entries(source: np.ndarray, source_lane: int, target: np.ndarray, lane: int, entries: int) -> None:
    """The first entries of each knot."""
    stride = target.shape[1] * LANES
    for entry in range(entries):
        for t in range(len(target)):
            target.flat[t * stride + entry * LANES + lane] = source.flat[
                t * stride + entry * LANES + source_lane
            ]


@compiled
def read_lane(source: np.ndarray, lane: int, first: int, table: np.ndarray, column: int, count: int) -> None:
    """Entries from `first` on, into a table's columns from `column` on."""
    stride, width = source.shape[1] * LANES, table.shape[1]
    for i in range(count):
        for t in range(len(table)):
            table.flat[t * width + column + i] = source.flat[t * stride + (first + i) * LANES + lane]
