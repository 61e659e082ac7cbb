"""How much of each control's range feedback and probing may use, and the dither that tests for friction."""

import math

import numpy as np

from .response import ResponseModel
from .thresholds import THRESHOLDS

_FULL_AUTHORITY = 2.0  # half ranges, which reach both limits from any holding control


class AuthorityRamp:
    def __init__(self, response: ResponseModel) -> None:
        self._response = response
        self._fractions = np.full(len(response.half_ranges), _FULL_AUTHORITY)
        self.is_full = True

    def restart(self, holding_std: np.ndarray | float = 0.0) -> None:
        """`holding_std` adds authority where an unknown load may need it."""
        fractions = holding_std / self._response.half_ranges
        self._fractions[:] = np.clip(
            fractions, THRESHOLDS.initial_authority, THRESHOLDS.max_initial_authority
        )
        self.is_full = False

    def compute_bounds(self, duration: float, mean: np.ndarray, is_verified: np.ndarray) -> np.ndarray:
        """Grow for `duration` (s), and return rows of low and high about the holding control at `mean`."""
        doubling = np.where(is_verified, THRESHOLDS.verified_doubling, THRESHOLDS.unverified_doubling)
        self._fractions *= 2 ** np.minimum(duration / (doubling * self._response.response_time), 8)
        np.minimum(self._fractions, _FULL_AUTHORITY, out=self._fractions)
        self.is_full = bool(self._fractions.min() == _FULL_AUTHORITY)
        widths = self._fractions * self._response.half_ranges
        return self._response.compute_holding_control(mean) + np.array([-widths, widths])


class Dither:
    """A square wave whose amplitude doubles every response time, up to the breakaway effort."""

    def __init__(self, response: ResponseModel) -> None:
        self._response, self._start_time = response, math.nan
        self._doubling_count = math.log2(THRESHOLDS.breakaway_effort / THRESHOLDS.initial_authority)

    @property
    def is_active(self) -> bool:
        return not math.isnan(self._start_time)

    def start(self, time: float, effort: float) -> None:
        """Skip the amplitudes below the `effort` (of a half range) that is already being applied."""
        doubling_count = math.log2(max(effort / THRESHOLDS.initial_authority, 1))
        self._start_time = time - self._response.response_time * min(doubling_count, self._doubling_count - 1)

    def stop(self) -> None:
        self._start_time = math.nan

    def count_full_cycles(self, time: float) -> float:
        """Cycles at the largest amplitude so far. Negative or NaN before it is reached."""
        return ((time - self._start_time) / self._response.response_time - self._doubling_count) / 2

    def compute_offsets(self, time: float, is_dithered: np.ndarray) -> np.ndarray:
        phase = (time - self._start_time) / self._response.response_time
        amplitude = THRESHOLDS.initial_authority * 2 ** min(phase, self._doubling_count)
        # The first pulse is half as long, which centers the velocity. Controls differ in phase.
        signs = np.sign(np.cos(np.pi * (phase + np.arange(len(is_dithered)) / 3) + 1e-9))
        return amplitude * signs * is_dithered * self._response.half_ranges
