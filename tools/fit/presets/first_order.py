"""Guesses for first-order plants, whose scales are not known in advance."""

from collections.abc import Sequence

import numpy as np
lazy from scipy.signal import lfilter

from ....solver import Model
from ..segments import LogSegment

type Guesses = dict[str, tuple[float, float]]
"""By parameter: the guess and its standard deviation."""

_MAX_BIN_COUNT, _GRID_SIZE = 20_000, 30


def estimate_process_guesses(model: Model, segments: Sequence[LogSegment]) -> Guesses:
    times, inputs, outputs = _resample_longest(segments, 0)
    time_constant, (gain, offset) = _fit_first_order(times, outputs, [inputs, np.ones(len(times))])
    gain_std = abs(gain) + 2 * np.ptp(outputs) / (np.ptp(inputs) or np.abs(inputs).max() or 1)
    return {
        "gain": (gain, gain_std),
        "time_constant": (time_constant, 2 * time_constant),
        "offset": (offset, np.ptp(outputs) + gain_std * np.abs(inputs).max()),
    }


def estimate_motor_guesses(model: Model, segments: Sequence[LogSegment]) -> Guesses:
    has_velocity = bool(np.isfinite(max(segments, key=lambda item: len(item.samples)).samples[:, 2]).any())
    times, voltages, values = _resample_longest(segments, int(has_velocity))
    velocities = values if has_velocity else np.gradient(values, times)
    time_constant, (gain, _) = _fit_first_order(times, velocities, [voltages, np.sign(voltages)])
    kV = 1 / abs(gain) if gain else np.nan
    return {"kV": (kV, kV), "kA": (kV * time_constant, 2 * kV * time_constant)}


def _resample_longest(segments: Sequence[LogSegment], output_index: int) -> tuple[np.ndarray, ...]:
    """Even times, the first control and one output, from the longest segment."""
    segment = max(segments, key=lambda item: len(item.samples))
    samples = segment.samples[np.isfinite(segment.samples[:, 1 + output_index])]
    times = np.linspace(samples[0, 0], samples[-1, 0] + 1e-9, int(np.clip(len(samples), 2, _MAX_BIN_COUNT)))
    rows = (np.searchsorted(segment.commands[:, 0], times, side="right") - 1).clip(0)
    return times, segment.commands[rows, 1], np.interp(times, samples[:, 0], samples[:, 1 + output_index])


def _fit_first_order(
    times: np.ndarray, outputs: np.ndarray, inputs: list[np.ndarray]
) -> tuple[float, np.ndarray]:
    """The time constant (s) and the inputs' gains with the least simulation error.

    For a given time constant and dead time the problem is linear, so those two are searched on grids.
    """
    step, count = times[1] - times[0], len(times)
    best = np.inf, step, np.zeros(len(inputs))
    for time_constant in np.geomspace(step, count * step, _GRID_SIZE):
        decay = np.exp(-step / time_constant)
        responses = np.column_stack(
            [row[0] + lfilter([0, 1 - decay], [1, -decay], row - row[0]) for row in inputs]
        )
        # The dead time is where the response best matches the output, by cross-correlation.
        spectra = np.fft.rfft(np.diff([outputs, responses[:, 0]]), 2 * count)
        lag = np.abs(np.fft.irfft(spectra[0] * spectra[1].conj())[: count // 3 + 1]).argmax()
        for shift in {0, lag}:
            delayed = responses[(np.arange(count) - shift).clip(0)]
            regressors = np.column_stack([delayed, decay ** np.arange(count)])
            gains = np.linalg.lstsq(regressors, outputs)[0]
            error = np.linalg.norm(regressors @ gains - outputs)
            best = (error, time_constant, gains[:-1]) if error < best[0] else best
    return best[1:]
