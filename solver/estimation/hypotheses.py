"""A bank of filters, each under its own hypothesis about the gains of the actuators and sensors."""

import math
from typing import NamedTuple

import numpy as np

from ..compiler.jit import compiled, copy, entry_point
from .actuators import DELAY
from .filtering import Filter, correct_belief, predict_outputs, predict_snapshot
from .history import OUTPUTS, TIME
from .sensors import round_to_whole_turns

_MAX_SQUARED_SURPRISE = 36.0  # bounds one sample's cost. A first sample beyond it is taken as an outlier


class Bank(NamedTuple):
    """Arrays have one row per hypothesis."""

    is_active: np.ndarray
    snapshots: np.ndarray
    control_gains: np.ndarray
    added_delays: np.ndarray
    """s, on every control."""
    output_gains: np.ndarray
    """The true output is gain * measurement + offset. A gain of NaN ignores the sensor."""
    output_offsets: np.ndarray
    costs: np.ndarray
    """Sums of squared surprises, to which `run_bank` adds."""
    expected: np.ndarray
    """`Filter.expected` at the last row."""
    was_outlier: np.ndarray
    """By output too: whether the last sample was beyond the bound."""
    is_angle: np.ndarray
    """By output."""
    outputs: np.ndarray
    """Workspace, by output."""


def create_bank(count: int, snapshot_size: int, control_count: int, is_angle: np.ndarray) -> Bank:
    output_count = len(is_angle)
    return Bank(
        is_active=np.zeros(count, bool),
        snapshots=np.zeros((count, snapshot_size)),
        control_gains=np.ones((count, control_count)),
        added_delays=np.zeros(count),
        output_gains=np.ones((count, output_count)),
        output_offsets=np.zeros((count, output_count)),
        costs=np.zeros(count),
        expected=np.zeros((count, 2 * output_count)),
        was_outlier=np.zeros((count, output_count), bool),
        is_angle=is_angle.copy(),
        outputs=np.zeros(output_count),
    )


@entry_point(nogil=False)
def run_bank(f: Filter, bank: Bank, rows: np.ndarray, commands: np.ndarray) -> None:
    """Advance each active hypothesis over the `rows` that are later than its snapshot."""
    output_count = len(bank.outputs)
    for h in range(len(bank.snapshots)):
        snapshot = bank.snapshots[h]
        belief, start_time = snapshot[f.belief_offset :], snapshot[0]
        copy(bank.control_gains[h], f.control_gains)
        _add_delay(f, bank.added_delays[h])
        for row in rows:
            if not bank.is_active[h] or row[TIME] <= start_time:
                continue
            predict_snapshot(f, commands, snapshot, row[TIME])
            predict_outputs(f, belief)
            for j in range(output_count):
                error = bank.output_gains[h, j] * row[OUTPUTS + j] + bank.output_offsets[h, j] - f.expected[j]
                if bank.is_angle[j]:
                    error -= round_to_whole_turns(error)
                bank.outputs[j] = f.expected[j] + error
                if math.isfinite(bank.output_gains[h, j] * row[OUTPUTS + j]):
                    squared_surprise = (error / f.expected[output_count + j]) ** 2
                    is_bounded = squared_surprise < _MAX_SQUARED_SURPRISE  # false for NaN
                    bank.costs[h] += squared_surprise if is_bounded else _MAX_SQUARED_SURPRISE
                    if not (is_bounded or bank.was_outlier[h, j]):
                        bank.outputs[j] = math.nan
                    bank.was_outlier[h, j] = not is_bounded
            copy(f.expected, bank.expected[h])
            correct_belief(f, bank.outputs, f.is_learned, belief)
        _add_delay(f, -bank.added_delays[h])


@compiled
def _add_delay(f: Filter, delay: float) -> None:
    for j in range(len(f.control_gains)):
        f.actuators[DELAY, j] += delay
