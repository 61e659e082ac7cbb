"""Aligns the clocks of log files by cross-correlating their motion with the controls."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...config import InputError
from ...solver import Model
from .cleaning import repair_signal
from .runs import Run
from .streams import Signal, Stream

_MAX_RATE_ERROR = 0.05
_MAX_BIN_COUNT, _MAX_LAG_BIN_COUNT = 3000, 20_000
_MIN_SCORE = 0.1  # summed squared correlation


class Clock(NamedTuple):
    """A file's time t is `start + (t - its first time) * rate` on the run's clock."""

    start: float
    rate: float


def find_clocks(run: Run, model: Model) -> dict[Path, Clock]:
    """Estimates the clock of each file without controls. Files with controls are the reference."""
    controls = [run.get_signal(name) for name in model.control_names]
    measurement_streams = [
        stream for stream in run.streams if stream.signals.keys().isdisjoint(model.control_names)
    ]
    return {stream.path: _estimate_clock(controls, stream, model) for stream in measurement_streams}


def apply_clocks(run: Run, clocks: Mapping[Path, Clock]) -> Run:
    def shift_stream(stream: Stream, clock: Clock) -> Stream:
        signals = {
            name: Signal(clock.start + (times - stream.start) * clock.rate, values)
            for name, (times, values) in stream.signals.items()
        }
        return stream._replace(signals=signals)

    return Run(
        [
            shift_stream(stream, clocks[stream.path]) if stream.path in clocks else stream
            for stream in run.streams
        ]
    )


def find_response_lag(control: Signal, outputs: list[Signal], max_fraction: float) -> float:
    """The lag (s), up to `max_fraction` of the duration, at which `outputs` best follow `control`."""
    start, end = min(signal.times[0] for signal in outputs), max(signal.times[-1] for signal in outputs)
    bin_count = min(max(len(signal.times) for signal in outputs) - 1, _MAX_LAG_BIN_COUNT)
    if bin_count < 10:
        return 0.0
    edges = np.linspace(start, end, bin_count + 1)
    efforts, motion = _average_over_bins([control], edges), _extract_motion_features(outputs, edges)
    efforts = _whiten_features(np.vstack([efforts, np.gradient(efforts, axis=1)]))
    spectra = np.fft.rfft(efforts, 2 * bin_count).conj()[:, None] * np.fft.rfft(motion, 2 * bin_count)
    scores = np.square(np.fft.irfft(spectra)).sum(axis=(0, 1))[: int(max_fraction * bin_count)]
    return float(scores.argmax() * (end - start) / bin_count)


def _extract_motion_features(outputs: list[Signal], edges: np.ndarray) -> np.ndarray:
    """Whitened rows that span the outputs' speeds and accelerations, and the speeds' norm."""
    speeds = np.gradient(_average_over_bins(outputs, edges), axis=1)
    return _whiten_features(np.vstack([speeds, np.gradient(speeds, axis=1), np.linalg.norm(speeds, axis=0)]))


def _estimate_clock(controls: list[Signal], stream: Stream, model: Model) -> Clock:
    """The rate and lag at which the outputs' speeds and accelerations correlate best with the controls."""
    logged_outputs = [output for output in model.outputs if output.name in stream.signals]
    outputs = [repair_signal(stream.signals[output.name], angle=output.angle)[0] for output in logged_outputs]
    start, end = min(signal.times[0] for signal in controls), max(signal.times[-1] for signal in controls)
    duration = stream.end - stream.start
    bin_width = max(
        max(end - start, duration) / _MAX_BIN_COUNT,
        2 * duration / max(len(signal.times) for signal in outputs),
    )
    alignment_error = InputError(
        f"--align: the motion in {stream.path} matches the controls at no offset. "
        "Are the logs of one run, and does the robot move in both?"
    )
    if not min(end - start, duration) > 10 * bin_width:
        raise alignment_error

    motion = _extract_motion_features(outputs, np.arange(stream.start, stream.end, bin_width))
    fft_size = 1 << int(motion.shape[1] + 1.1 * (end - start) / bin_width).bit_length()
    spectrum = np.fft.rfft(motion, fft_size).conj()
    step_count = int(_MAX_RATE_ERROR * min(end - start, duration) / bin_width / 1.5)
    best_clock, best_score = None, _MIN_SCORE
    for rate in (1 + _MAX_RATE_ERROR * np.arange(-step_count, step_count + 1) / max(step_count, 1)).tolist():
        efforts = _average_over_bins(controls, np.arange(start, end, bin_width * rate))
        efforts = _whiten_features(np.vstack([efforts, np.abs(efforts.sum(axis=0))]))
        correlations = np.fft.irfft(np.fft.rfft(efforts, fft_size)[:, None] * spectrum, fft_size)
        lengths = efforts.shape[1], motion.shape[1]
        scores = np.square(correlations).sum(axis=(0, 1)) * max(lengths) / min(lengths)
        lag = int(scores.argmax())
        if scores[lag] > best_score:
            lag_bins = lag if lag < efforts.shape[1] else lag - fft_size
            best_clock, best_score = Clock(float(start + lag_bins * bin_width * rate), rate), scores[lag]
    if best_clock is None:
        raise alignment_error
    return best_clock


def _average_over_bins(signals: list[Signal], edges: np.ndarray) -> np.ndarray:
    """One row per signal, each value held until the next."""
    means = []
    for times, values in signals:
        area = np.concatenate([[0], np.cumsum((values[:-1] - values[0]) * np.diff(times))])
        area_at = np.interp(edges, times, area) + (edges - times[-1]).clip(0) * (values[-1] - values[0])
        means.append(values[0] + np.diff(area_at) / np.diff(edges))
    return np.array(means)


def _whiten_features(features: np.ndarray) -> np.ndarray:
    """Orthonormal rows that span the centered rows of `features`."""
    centered = features - features.mean(axis=1, keepdims=True)
    varying = centered.std(axis=1) > 1e-9 * np.abs(features).max(axis=1)
    _, singular_values, rows = np.linalg.svd(
        centered[varying] / centered[varying].std(axis=1)[:, None], full_matrices=False
    )
    return rows[singular_values > 1e-3 * singular_values.max(initial=0)]
