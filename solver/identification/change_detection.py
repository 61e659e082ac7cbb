"""The change detector: a score test raises an alarm, and a fit of the data after the alarm confirms it.

A step too slight for an alarm shows when a validated fit compares early data with late. All thresholds scale
with the largest score statistic in the validated data, so that model error that was present before is not a
change.
"""

from typing import NamedTuple

import numpy as np

from ..estimation.filtering import SCORE_WINDOWS
from ..modeling.belief import Belief
from .gauss_newton import invert_scaled
from .validation import SIGNIFICANT_Z_SCORE, Finding

_ALARM_STATISTICS = np.square([4.0, 5.0, 5.0, 5.0])  # by window; a false alarm on a long one delays the fits
_LEARNING_WINDOW_COUNT = 2  # fits pause during an alarm, so while learning they cover the longer windows
_PEAK_MARGIN, _REPEATED_STEP_MARGIN = 2.0, 4.0
_CONFIRMATION_STATISTIC, _CONFIRMATION_PER_PARAMETER = 25.0, 2.0  # about 1e-6 for a chi-squared variable
_MAX_TAIL_MARGIN = 4.0
_MAX_NOISE_PEAK = 18.0  # white noise seldom gives more in a window
ONSET_ROW_COUNT = 2
"""Rows that raised an alarm and so follow the change."""
_FIRST_TEST_ROW_COUNT = 4
_TEST_GROWTH = 1.5
_MAX_TEST_WINDOWS = 3  # lengths of the alarm's window, after which an unconfirmed alarm is dropped
_MIN_LAST_TEST_ROW_COUNT = 96


class Alarm(NamedTuple):
    row_index: int
    """The first row after the alarm."""
    belief: Belief
    """Before that row."""
    next_row_count: int
    """Rows after the alarm at which the next confirmation is due."""
    last_row_count: int
    window_length: int
    """Rows of the score window that raised it."""

    @property
    def is_abrupt(self) -> bool:
        return self.window_length == SCORE_WINDOWS[0]


class _Change(NamedTuple):
    before: Belief
    peaks: np.ndarray
    """The score statistics that would have explained it."""


class ChangeDetector:
    """A `margin` multiplies the statistic that a change must reach."""

    def __init__(self) -> None:
        self._last_change: _Change | None = None
        self._last_step_statistic = 0.0
        """A model error that depends on the trajectory would pass for such a step again and again."""
        self.restart(np.zeros(len(SCORE_WINDOWS)), is_armed=False)

    def restart(self, peaks: np.ndarray, *, is_armed: bool) -> None:
        """For a new window, after one with these `peaks`."""
        self.alarm: Alarm | None = None
        self.is_armed = is_armed
        self._carried_peaks, self._step_free_peak = peaks / 2, float(peaks.max())
        self._set_peaks(peaks)

    def record_fit(self, peaks: np.ndarray, finding: Finding) -> None:
        """Take the score statistics and the finding of a validated fit."""
        self._set_peaks(np.maximum(peaks, self._carried_peaks))
        if finding.cause != "time" or finding.z_score < SIGNIFICANT_Z_SCORE:
            self._step_free_peak = float(self.peaks.max())
        self.is_armed = True

    def record_recalibration(self, belief: Belief) -> None:
        """If probing has found the parameters from before the last change again, that was a false one."""
        if self._last_change and _compute_wald_ratio(self._last_change.before, belief) < 1:
            self._carried_peaks = np.maximum(self._carried_peaks, self._last_change.peaks)
            self._set_peaks(np.maximum(self.peaks, self._carried_peaks))
        self._last_change = None

    def record_stable_period(self) -> None:
        """The model has long explained the data, so the last step was a real one."""
        self._last_step_statistic = 0.0

    def find_alarm_level(self, statistics: list[float], *, is_learning: bool) -> int | None:
        """The shortest of `SCORE_WINDOWS` whose statistic is above its threshold.

        An alarm on a long window stays open for long, so one on the shortest window replaces it.
        """
        level_count = _LEARNING_WINDOW_COUNT if is_learning else len(statistics)
        if self.alarm:
            level_count = int(self.alarm.window_length > SCORE_WINDOWS[1])
        for level in range(level_count * self.is_armed):
            if statistics[level] > self._thresholds[level]:
                return level
        return None

    def raise_alarm(self, row_index: int, belief: Belief, level: int) -> None:
        length = SCORE_WINDOWS[level]
        last_row_count = max(_MAX_TEST_WINDOWS * length, _MIN_LAST_TEST_ROW_COUNT)
        self.alarm = Alarm(row_index, belief, max(_FIRST_TEST_ROW_COUNT, length // 2), last_row_count, length)

    def confirm_alarm(
        self, before: Belief, after: Belief | None, row_count: int, peaks: np.ndarray, margin: float
    ) -> bool:
        """Whether the parameters fitted to `row_count` rows after the alarm differ from those `before` it.

        If not, the alarm waits for more rows. After the last test it is dropped, and the detector is
        disarmed until a fit has added the alarm's data to the thresholds.
        """
        alarm = self.alarm
        assert alarm
        chance = _get_chance_statistic(before)
        ratio = _compute_wald_ratio(before, after) if after else 0.0
        peak = np.interp(np.log(row_count), np.log(SCORE_WINDOWS), peaks)
        if ratio > margin * max(1, _bound_model_error(peak) / chance):
            statistics = ratio * chance * np.maximum(np.divide(SCORE_WINDOWS, row_count), 1)
            self._last_change = _Change(before, statistics)
            return True
        if row_count < alarm.last_row_count:
            self.alarm = alarm._replace(
                next_row_count=min(int(_TEST_GROWTH * row_count), alarm.last_row_count)
            )
        else:
            self.alarm, self.is_armed = None, False
        return False

    def confirm_step(self, before: Belief, finding: Finding, margin: float) -> bool:
        """Whether a validated fit's `finding` is a step in a parameter, away from the estimate `before`."""
        threshold = margin * max(_CONFIRMATION_STATISTIC, _bound_model_error(self._step_free_peak))
        threshold = max(threshold, _REPEATED_STEP_MARGIN * self._last_step_statistic)
        is_step = finding.cause == "time" and finding.z_score**2 > threshold
        if is_step:
            self._last_step_statistic = finding.z_score**2
            self._last_change = _Change(before, np.full(len(SCORE_WINDOWS), finding.z_score**2))
        return is_step

    def _set_peaks(self, peaks: np.ndarray) -> None:
        self.peaks, self._thresholds = peaks, np.maximum(_ALARM_STATISTICS, _PEAK_MARGIN * peaks).tolist()


def _bound_model_error(peak: float) -> float:
    """The statistic that data with this `peak` may yet reach. Model error has heavier tails than noise."""
    return _PEAK_MARGIN * peak * min(max(peak / _MAX_NOISE_PEAK, 1), _MAX_TAIL_MARGIN)


def _get_chance_statistic(belief: Belief) -> float:
    return _CONFIRMATION_STATISTIC + _CONFIRMATION_PER_PARAMETER * len(belief.model.parameters)


def _compute_wald_ratio(before: Belief, after: Belief) -> float:
    """d' (C_before + C_after)^-1 d for the parameters' difference d, over what chance can give."""
    first = len(before.model.states)
    difference = (after.mean - before.mean)[first:]
    covariance = (before.covariance + after.covariance)[first:, first:]
    return float(difference @ invert_scaled(covariance) @ difference) / _get_chance_statistic(before)
