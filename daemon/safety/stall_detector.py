"""Bounds the motion that the applied effort could have caused while an output was stationary.

For each stationary output, a filter runs on from the start of the stall without that sensor and without
learning. Where it departs from the measurement, the sensor has failed, a motor is dead, or friction holds.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...solver import Belief, Estimator
from ...solver.estimation.filtering import copy_filter, copy_nuisance, forecast_snapshot
from ...solver.estimation.hypotheses import create_bank, run_bank
from ...solver.estimation.state_reset import set_parameter_marginal
from .response import ResponseModel
from .signals import SignalTracker
from .thresholds import THRESHOLDS

_MAX_PREDICTION_RESPONSE_TIMES = 12.0  # a prediction that has shown no clear motion then restarts
_SIGNIFICANT_STDS = 4.0
# Predicted motion, in noise bands, that is significant, that a sensor would surely show, and that is a fault.
_SIGNIFICANT_BANDS, _VISIBLE_BANDS, _FAULT_BANDS = 1.5, 3.0, 10.0
_MIN_LIMIT_DISTANCE = 0.1  # of a state's half range: friction beside a limit must not be a fault


class Stall(NamedTuple):
    output_index: int
    severity: float
    """Unseen motion as a fraction of its bound."""
    is_visible: bool
    """Whether the predicted motion has at some time been well beyond the noise."""
    predicted_motion: float
    duration: float


@dataclass
class _Prediction:
    onset: float
    start_time: float
    start_output: float
    start_sample: float
    is_significant: bool = False
    is_visible: bool = False


class StallDetector:
    def __init__(self, estimator: Estimator, response: ResponseModel) -> None:
        model, history, self._estimator, self._response = (
            estimator.model,
            estimator.history,
            estimator,
            response,
        )
        self._filter = copy_filter(estimator.filter)._replace(robust=False)
        self._filter.is_learned[:] = 0
        self._bank = create_bank(
            len(model.outputs), history.snapshots.shape[1], len(model.controls), estimator.sensors["angle"]
        )
        np.fill_diagonal(self._bank.output_gains, math.nan)
        self._predictions: dict[int, _Prediction] = {}
        run_bank(self._filter, self._bank, history.rows[:0], history.commands)

    def reset(self) -> None:
        self._predictions.clear()

    def find_worst_stall(
        self,
        signals: Sequence[SignalTracker],
        belief: Belief,
        start_times: Sequence[float],
        reference: Belief,
        *,
        is_filter_suspect: bool,
    ) -> Stall | None:
        """Considers the time since `start_times`. The `reference` gives parameters that the filter cannot."""
        estimator, bank, history = self._estimator, self._bank, self._estimator.history
        onsets = {
            i: onset
            for i, signal in enumerate(signals)
            if signal.time > (onset := max(signal.stationary_since, start_times[i]))
            and not signal.output.component_of  # feedback holds these still against an unknown load
        }
        if not onsets:
            return None
        copy_nuisance(estimator.filter, self._filter)
        bank.is_active[:] = [i in onsets for i in range(len(signals))]
        max_duration = _MAX_PREDICTION_RESPONSE_TIMES * self._response.response_time
        for i, onset in onsets.items():
            prediction, signal = self._predictions.get(i), signals[i]
            source = reference if is_filter_suspect or not signal.has_moved else None
            if prediction is None or prediction.onset != onset:
                self._predictions[i] = _Prediction(
                    onset, onset, self._start_prediction(i, onset, source), signal.value
                )
            elif not prediction.is_visible and signal.time - prediction.start_time > max_duration:
                self._predictions[i] = _Prediction(
                    onset, signal.time, self._start_prediction(i, signal.time, source), signal.value
                )
        first = history.find_index(bank.snapshots[bank.is_active, 0].min(), may_be_sealed=True)
        run_bank(self._filter, bank, history.rows[first : estimator.final_index], history.commands)
        stalls = (self._measure_stall(i, signals[i], belief) for i in onsets)
        return max(filter(None, stalls), key=lambda stall: stall.severity, default=None)

    def _start_prediction(self, index: int, time: float, source: Belief | None) -> float:
        """From the filter's state at `time`, with the parameters of `source` if given. Returns the output."""
        history, snapshot = self._estimator.history, self._bank.snapshots[index]
        snapshot[:] = history.get_snapshot(
            min(history.find_index(time, may_be_sealed=True), history.filtered_count)
        )
        if source:
            # An uncertain gain would make any predicted motion insignificant. `gain_ratio` allows for it.
            belief, exact = (
                history.get_belief(snapshot),
                Belief.from_moments(source.model, time, source.mean, 1e-12 * source.covariance),
            )
            belief.packed[:] = set_parameter_marginal(belief, exact).packed
        forecast_snapshot(self._filter, history.commands, snapshot, snapshot.item(0))
        self._bank.expected[index] = self._filter.expected
        return self._filter.expected.item(index)

    def _measure_stall(self, index: int, signal: SignalTracker, belief: Belief) -> Stall | None:
        prediction, (output, std) = (
            self._predictions[index],
            self._bank.expected[index].reshape(2, -1)[:, index].tolist(),
        )
        motion, band = abs(output - prediction.start_output), THRESHOLDS.noise_band * signal.noise
        # A stationary output may still cross its noise band.
        motion -= min(abs(signal.value - prediction.start_sample), 2 * band)
        # The filter's noise level may not have been estimated yet.
        std *= max(signal.noise / self._filter.noise.item(belief.model.size + index) ** 0.5, 1)
        prediction.is_significant |= motion > max(_SIGNIFICANT_STDS * std, _SIGNIFICANT_BANDS * band)
        if not prediction.is_significant:
            return None
        prediction.is_visible |= motion > _VISIBLE_BANDS * band
        severity = motion / self._response.max_unseen_motion[index]
        ratio = 1.0 if signal.has_moved else self._response.gain_ratio
        unseen_mean = self._estimator.history.get_belief(self._bank.snapshots[index]).mean
        for state, seen, unseen in zip(
            belief.model.states, belief.mean.tolist(), unseen_mean.tolist(), strict=False
        ):
            low, high = state.limits
            min_distance = _MIN_LIMIT_DISTANCE * (high - low) / 2 if math.isfinite(high - low) else 1e-9
            distance = max(high - seen if unseen > seen else seen - low, min_distance)
            severity = max(
                severity, ratio * abs(unseen - seen) / (THRESHOLDS.unseen_limit_fraction * distance)
            )
        severity = min(float(severity), ratio * motion / (_FAULT_BANDS * band))
        return Stall(index, severity, prediction.is_visible, motion, signal.time - prediction.onset)
