"""When the next fit of a growing window is due."""

import math

import numpy as np

MAX_WINDOW_ROWS = 8192
_MIN_VALIDATED_ROWS, _MIN_VALIDATED_STEPS = 48, 20
_EARLY_GROWTH, _LEARNING_GROWTH, _SETTLED_GROWTH = 1.4, 1.1, 1.4  # of the window between fits
_MIN_GROWTH = 1.03
_SMALL_WINDOW_ROWS = 1000  # cheap enough to fit at the faster rate in any case
_MAX_CHEAP_SENSITIVITIES = 150  # a larger model is fitted less often
_REFIT_VARIANCE_RATIO = 0.5


def is_long_enough_to_validate(row_count: int, step_count: float) -> bool:
    is_long = row_count >= _MIN_VALIDATED_ROWS and step_count >= _MIN_VALIDATED_STEPS
    return is_long or row_count >= MAX_WINDOW_ROWS


class FitSchedule:
    """For one window, whose length is given in rows and in planner steps."""

    def __init__(self, parameter_count: int, sensitivity_count: int) -> None:
        """A fit's cost per row is proportional to `sensitivity_count`, the states times the unknowns."""
        exponent = min(max(sensitivity_count / _MAX_CHEAP_SENSITIVITIES, 1), 3)
        self._min_growth, self._learning_growth = _MIN_GROWTH**exponent, _LEARNING_GROWTH**exponent
        self.fitted_step_count, self._due_step_count, self._has_validated = 0.0, 1.0, False
        self._due_variances = np.zeros(parameter_count)

    def has_grown(self, row_count: int, step_count: float) -> bool:
        return step_count >= self._due_step_count or row_count >= MAX_WINDOW_ROWS

    def has_new_information(self, variances: np.ndarray, step_count: float) -> bool:
        """Whether the filter has halved one of the parameters' `variances` since the last fit."""
        # It soon halves a variance that a systematic error has inflated, so bound the rate of fits.
        is_recent = self._has_validated and step_count < self._min_growth * self.fitted_step_count
        return not is_recent and bool((variances < self._due_variances).any())

    def is_first_validation(self, row_count: int, step_count: float) -> bool:
        return not self._has_validated and is_long_enough_to_validate(row_count, step_count)

    def record_fit(
        self, variances: np.ndarray, row_count: int, step_count: float, *, is_settled: bool
    ) -> None:
        self._has_validated = is_long_enough_to_validate(row_count, step_count)
        growth = _SETTLED_GROWTH if is_settled and row_count > _SMALL_WINDOW_ROWS else self._learning_growth
        growth = growth if self._has_validated else _EARLY_GROWTH
        self.fitted_step_count = step_count
        self._due_step_count = max(math.floor(step_count) + 1, growth * step_count)
        self.record_variances(variances)

    def record_variances(self, variances: np.ndarray) -> None:
        self._due_variances = _REFIT_VARIANCE_RATIO * variances

    def request_fit(self) -> None:
        self._due_step_count = 0.0
