"""A run as segments of continuous samples. The state is re-estimated at the start of each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...config import InputError
from ...solver import Model
from ..logs.cleaning import remove_spikes, repair_signal
from ..logs.runs import Run
from ..logs.streams import Signal

_GAP_FACTOR = 8.0  # times the 90th percentile of the sample intervals
_MIN_SAMPLE_COUNT = 8


@dataclass(frozen=True)
class LogSegment:
    """Times are in seconds from the start of the run."""

    run_index: int
    samples: np.ndarray
    """Rows of (time, outputs)."""
    commands: np.ndarray
    """Rows of (time, controls), for every change in the whole run."""
    origin: float
    """The start of the run on its own clock."""
    middle_time: float
    starts_run: bool

    def slice_samples(self, first: int, end: int) -> LogSegment:
        return replace(self, samples=self.samples[first:end], starts_run=self.starts_run and first == 0)

    def freeze_controls(self) -> LogSegment:
        """With each control held at its median."""
        return replace(self, commands=np.median(self.commands, axis=0, keepdims=True))


def cut_segments(runs: Sequence[Run], model: Model) -> tuple[list[LogSegment], int]:
    """Also returns the number of samples removed as spikes."""
    segments, spike_count = [], 0
    for index, run in enumerate(runs):
        logged_controls = [run.get_signal(name) for name in model.control_names]
        controls = [
            remove_spikes(signal, valid_range=control.limits)
            for signal, control in zip(logged_controls, model.controls, strict=True)
        ]
        spike_count += sum(len(signal.times) for signal in logged_controls)
        spike_count -= sum(len(signal.times) for signal in controls)
        start = max((signal.times[0] for signal in controls), default=run.start)
        # The last control holds for no longer than any before it did; a single one holds indefinitely.
        ends = [signal.times[-1] + (np.diff(signal.times).max(initial=0) or np.inf) for signal in controls]
        end = min(ends, default=np.inf)
        outputs = []
        for output in model.outputs:
            signal, removed_count = repair_signal(
                _crop_signal(run.get_signal(output.name), start, end), angle=output.angle
            )
            outputs.append(signal)
            spike_count += removed_count
        samples, commands = _build_table(outputs, start), _build_table(controls, start, hold=True)
        commands = commands[np.concatenate([[True], np.diff(commands[:, 1:], axis=0).any(axis=1)])]
        gap_ends = np.concatenate([_find_gap_ends(signal.times) for signal in outputs]) - start
        parts = np.split(samples, np.searchsorted(samples[:, 0], np.unique(gap_ends)))
        usable_parts = [part for part in parts if len(part) >= _MIN_SAMPLE_COUNT]
        if not usable_parts:
            raise InputError(_explain_missing_samples(run, len(samples)))
        middle_time = float(samples[-1, 0]) / 2
        segments += [
            LogSegment(index, part, commands, float(start), middle_time, part is parts[0])
            for part in usable_parts
        ]
    return segments, spike_count


def select_excerpt(
    segments: Sequence[LogSegment], sample_count: int, part_count: int = 6
) -> list[LogSegment]:
    """About `sample_count` samples in evenly spaced parts, for work that does not need them all."""
    offsets = np.cumsum([0] + [len(segment.samples) for segment in segments])
    if offsets[-1] <= sample_count:
        return list(segments)
    parts, length = [], sample_count // part_count
    for first in np.linspace(0, offsets[-1] - length, part_count).astype(int):
        for segment, offset in zip(segments, offsets, strict=False):
            part = segment.slice_samples(max(first - offset, 0), max(first + length - offset, 0))
            parts += [part] * (len(part.samples) >= _MIN_SAMPLE_COUNT)
    return parts or list(segments)


def _crop_signal(signal: Signal, start: float, end: float) -> Signal:
    is_inside = (signal.times >= start) & (signal.times <= end)
    return Signal(signal.times[is_inside], signal.values[is_inside])


def _build_table(signals: Sequence[Signal], origin: float, *, hold: bool = False) -> np.ndarray:
    times = np.unique(np.concatenate([signal.times for signal in signals] or [[origin]]))
    times = times[times >= origin]
    table = np.full((len(times), 1 + len(signals)), np.nan)
    table[:, 0] = times - origin
    for column, signal in enumerate(signals, 1):
        if hold:
            table[:, column] = signal.values[np.searchsorted(signal.times, times, side="right") - 1]
        else:
            table[np.searchsorted(times, signal.times), column] = signal.values
    return table


def _find_gap_ends(times: np.ndarray) -> np.ndarray:
    intervals = np.diff(times)
    return times[1:][intervals > _GAP_FACTOR * np.quantile(intervals, 0.9)] if len(intervals) else intervals


def _explain_missing_samples(run: Run, sample_count: int) -> str:
    if len(run.streams) == 1 or sample_count >= _MIN_SAMPLE_COUNT:
        return f"{run.label}: fewer than {_MIN_SAMPLE_COUNT} samples in a row with known controls; log more"
    spans = "; ".join(
        f"{stream.path} runs from {stream.start:.12g} to {stream.end:.12g} s" for stream in run.streams
    )
    return f"the logs hardly overlap in time: {spans}. If their clocks differ, give --align"
