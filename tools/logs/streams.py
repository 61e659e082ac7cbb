"""One log file as signals in time order."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...config import InputError
from ...solver.modeling.quaternions import align_quaternion_signs
from .columns import MAX_ROWS, TIME, ColumnRequest, Table
from .dropouts import blank_dropouts
from .ros.bag_files import is_bag
lazy from .delimited import read_delimited
lazy from .matlab import read_matlab
lazy from .parquet import read_parquet
lazy from .recorded import read_recording
lazy from .ros.bag import read_bag
lazy from .spreadsheets import read_spreadsheet

MAX_FILE_BYTES = 300_000_000
_MAX_UNIX_TIME = 1e11
_MAX_BACKWARD_STEPS = 20  # in median time steps; a larger jump back means that the clock restarted
_MAX_VALUE = 1e30


class Signal(NamedTuple):
    times: np.ndarray
    """Seconds, strictly increasing."""
    values: np.ndarray


class Stream(NamedTuple):
    path: Path
    signals: dict[str, Signal]
    notes: Sequence[str] = ()
    """What the reader chose or left out, for the user."""
    dropout_count: int = 0
    origins: Mapping[str, str] = frozendict()
    """By signal of a bag: its topic."""
    hints: Mapping[str, str] = frozendict()
    """By variable that a bag does not give: the reason."""

    @property
    def start(self) -> float:
        return min(float(signal.times[0]) for signal in self.signals.values())

    @property
    def end(self) -> float:
        return max(float(signal.times[-1]) for signal in self.signals.values())


def read_stream(path: Path, request: ColumnRequest) -> Stream:
    try:
        tables, notes, hints = (
            read_bag(path, request) if is_bag(path) else ([_read_table(path, request)], [], {})
        )
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}; give the path of a log file") from None
    signals, dropout_count = {}, 0
    for table in tables:
        if len(table.line_numbers) > MAX_ROWS:
            raise InputError(f"{path}: a log may hold {MAX_ROWS:,} rows; fit a part of it")
        columns = {name: np.array(values) for name, values in table.columns.items()}
        if request.period and TIME in columns and not table.origin:
            notes.append(f"{path.name} has a time column, so --period does not apply to it.")
        times = (
            columns.pop(TIME)
            if TIME in columns
            else (request.period or 0) * np.arange(len(table.line_numbers))
        )
        # Velocities do drop to zero together.
        positions = {
            name: values
            for name, values in columns.items()
            if name not in request.controls and not request.units[name].endswith("/s")
        }
        dropout_count += table.dropout_count + blank_dropouts(positions)
        for names in request.quaternions.values():
            if columns.keys() >= set(names):
                aligned = align_quaternion_signs(np.column_stack([columns[name] for name in names]))
                columns |= dict(zip(names, aligned.T, strict=True))
        signals |= _extract_signals(f"{path}, {table.row_name}", times, columns, table.line_numbers)
        notes += table.notes
    if not signals:
        names = [name for table in tables for name in table.columns if name != TIME]
        raise InputError(f"{path}: no numbers below the header in {', '.join(names)}; is this the right log?")
    origins = {name: table.origin for table in tables for name in table.columns}
    return Stream(path, signals, notes, dropout_count, origins, hints)


def _read_table(path: Path, request: ColumnRequest) -> Table:
    """Each reader's library is imported only here, when a file needs it."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path}: a log may hold {MAX_FILE_BYTES // 10**6} MB; fit a part of it")
    match path.suffix.lower():
        case ".mcap":
            return read_recording(path, request)
        case ".mat":
            return read_matlab(path, request)
        case ".parquet" | ".pq":
            return read_parquet(path, request)
        case ".xlsx" | ".xlsm" | ".xls" | ".ods":
            return read_spreadsheet(path, request)
        case ".bag":
            raise InputError(f"{path}: a ROS 1 bag; convert it with `rosbags-convert --src BAG --dst NEW`")
    return read_delimited(path, request)


def _extract_signals(
    location: str, times: np.ndarray, columns: dict[str, np.ndarray], line_numbers: np.ndarray
) -> dict[str, Signal]:
    """`location` precedes a line number in an error message."""
    signals = {}
    for name, values in columns.items():
        is_present = ~np.isnan(values)
        for is_invalid, message in (
            (is_present & ~np.isfinite(times), "the row has no time; fill it in or remove the row"),
            (np.abs(values) > _MAX_VALUE, f"{name} is too large to be a reading; leave the cell empty"),
        ):
            if is_invalid.any():
                raise InputError(f"{location} {line_numbers[is_invalid.argmax()]}: {message}")
        if is_present.any():
            signals[name] = _sort_by_time(
                location, times[is_present], values[is_present], line_numbers[is_present]
            )
    return signals


def _sort_by_time(location: str, times: np.ndarray, values: np.ndarray, line_numbers: np.ndarray) -> Signal:
    if np.abs(times).max() > _MAX_UNIX_TIME:
        row = np.abs(times).argmax()
        raise InputError(
            f"{location} {line_numbers[row]}: the time {times[row]:.0f} cannot be seconds; "
            "give --scale time=ms, us or ns"
        )
    steps = np.diff(times)
    if (steps < 0).sum() > 9 * (steps > 0).sum():  # newest first
        times, values, line_numbers, steps = times[::-1], values[::-1], line_numbers[::-1], -steps[::-1]
    if (steps < 0).any() and steps.min() < -_MAX_BACKWARD_STEPS * np.median(np.abs(steps[steps != 0])):
        row = steps.argmin()
        raise InputError(
            f"{location} {line_numbers[row + 1]}: "
            f"time goes back from {times[row]:.15g} to {times[row + 1]:.15g}. "
            "If a new run starts here, split the file and give --runs; otherwise sort it by time"
        )
    order = np.argsort(times, kind="stable")
    times, values = times[order], values[order]
    timestamps, first_indices, counts = np.unique(times, return_index=True, return_counts=True)
    last_indices = first_indices + counts - 1
    if len(timestamps) > 1 and np.mean(values[first_indices] != values[last_indices]) > 0.25:
        # The clock is coarser than the sampling: spread each stamp's samples until the next stamp.
        widths = np.diff(timestamps, append=np.inf).clip(max=1.5 * np.median(np.diff(timestamps)))
        widths[-1] = widths[-2]
        rank = np.arange(len(times)) - first_indices.repeat(counts)
        return Signal(times + rank * (widths / counts).repeat(counts), values)
    return Signal(timestamps, values[last_indices])
