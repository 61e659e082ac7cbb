"""Model-free signal repair: repeated samples, spikes and wrapped angles."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .streams import Signal

_MEDIAN_WINDOW = 11  # samples; detects bursts shorter than half of it
_SPIKE_THRESHOLD = 12.0  # typical steps from the running median


def repair_signal(signal: Signal, *, angle: bool) -> tuple[Signal, int]:
    """Returns the repaired `signal` and the number of spikes removed."""
    deduplicated = _remove_repeated_samples(signal)
    filtered = remove_spikes(deduplicated, angle=angle)
    return _unwrap_angle(filtered) if angle else filtered, len(deduplicated.times) - len(filtered.times)


def remove_spikes(
    signal: Signal, *, angle: bool = False, valid_range: tuple[float, float] | None = None
) -> Signal:
    """Values inside the given range are never treated as spikes."""
    if len(signal.times) < 2 * _MEDIAN_WINDOW:
        return signal
    points = np.column_stack([np.cos(signal.values), np.sin(signal.values)] if angle else [signal.values])
    steps = np.linalg.norm(np.diff(points, axis=0, append=points[-2:-1]), axis=1)
    if not steps.any():
        return signal
    medians = np.column_stack(
        [_compute_running_median(coordinate, _MEDIAN_WINDOW) for coordinate in points.T]
    )
    # A quantized signal at rest has a median step of zero, so the median nonzero step is a lower bound.
    typical_steps = np.maximum(
        _compute_running_median(steps, _MEDIAN_WINDOW + 4), np.median(steps[steps > 0])
    )
    keep_mask = np.linalg.norm(points - medians, axis=1) <= _SPIKE_THRESHOLD * typical_steps
    if valid_range:
        keep_mask |= (signal.values >= valid_range[0]) & (signal.values <= valid_range[1])
    return Signal(signal.times[keep_mask], signal.values[keep_mask])


def _remove_repeated_samples(signal: Signal) -> Signal:
    """A logger faster than its sensor writes each reading several times; only the first is a measurement.

    A coarse sensor repeats itself too, but then it moves in steps of about its resolution.
    """
    change_indices = np.flatnonzero(np.diff(signal.values, prepend=np.nan))
    run_lengths = np.diff(change_indices, append=len(signal.values))
    if len(change_indices) < 2 * _MEDIAN_WINDOW or np.mean(run_lengths > 1) < 0.25:
        return signal
    resolution = np.diff(np.unique(signal.values)).min()
    if np.median(np.abs(np.diff(signal.values[change_indices]))) < 5 * resolution:
        return signal
    age = np.arange(len(signal.values)) - change_indices.repeat(run_lengths)
    keep_mask = (
        age % int(np.quantile(run_lengths, 0.9) + 1) == 0
    )  # a long constant stretch keeps some samples
    return Signal(signal.times[keep_mask], signal.values[keep_mask])


def _unwrap_angle(signal: Signal) -> Signal:
    """An angle that spans more than a turn was never wrapped, and may really move half a turn a sample."""
    if len(signal.values) and np.ptp(signal.values) < 1.05 * math.tau:
        return Signal(signal.times, np.unwrap(signal.values))
    return signal


def _compute_running_median(values: np.ndarray, window: int) -> np.ndarray:
    windows = sliding_window_view(np.pad(values, window // 2, mode="reflect"), window)
    return np.sort(windows, axis=1)[:, window // 2]
