"""Whether the outputs respond to the controls as any plausible robot's would. It only reads the estimator."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from ...drivers.interface import Fault, Reading
from ...solver import Belief, Estimator
from ...solver.modeling.rigid_body.model import RigidBodyModel
from .authority import AuthorityRamp, Dither
from .failure_hypotheses import Failure, FailureHypotheses
from .gain_monitor import GainMonitor
from .response import ResponseModel
from .signals import SignalTracker
from .stall_detector import Stall, StallDetector
from .stray_detector import StrayDetector
from .thresholds import THRESHOLDS

type Activity = Literal["idle", "observing", "driving"]

_EVALUATIONS_PER_RESPONSE_TIME = 8  # bounds the cost in a fast loop
_EPISODE_RESPONSE_TIMES = 10.0  # for which the hypotheses run on after a trigger
_MAX_DITHER_CYCLES = 2.5  # the estimate needs time to recover after static friction
_NO_FAILURE = Failure("dead_control", 0, 0.0)
_CONVERGENCE_TICKS = 6
_LOST_WINDOW = 2.0  # s


class Assessment(NamedTuple):
    fault: Fault | None = None
    bounds: np.ndarray | None = None
    """Rows of low and high for the controls. None allows their whole range."""
    dither: np.ndarray | None = None
    """To add to the controls."""
    is_suspicious: bool = False
    """A failure is being tested."""
    is_verified: bool = True
    """The outputs have been seen to respond to the controls in this run."""
    fault_age: float = math.inf
    """s since the failure began, if that is known."""


NO_FINDING = Assessment()


class PlausibilityMonitor:
    def __init__(self, estimator: Estimator, step: float, period: float) -> None:
        self._estimator, self._response = estimator, ResponseModel(estimator, step, period)
        self._signals = [SignalTracker(output) for output in estimator.model.outputs]
        self._hypotheses = FailureHypotheses(estimator, self._response, step)
        self._stalls, self._stray = StallDetector(estimator, self._response), StrayDetector()
        self._authority, self._dither = AuthorityRamp(self._response), Dither(self._response)
        self._gains, self._has_collapsed_gain = GainMonitor(estimator.belief()), False
        self._held_times = np.full(len(self._signals), -math.inf)
        self._get_holding_std = lru_cache(maxsize=1)(self._response.compute_holding_std)
        self._lost_times: deque[float] = deque(maxlen=THRESHOLDS.lost_count)
        self._interval = self._response.response_time / _EVALUATIONS_PER_RESPONSE_TIME - period / 2
        self._convergence_time = max(self._response.response_time / 2, _CONVERGENCE_TICKS * period)
        """s until the filter knows the unmeasured states well enough to predict from them."""
        self._start_time = self._time = self._evaluation_time = math.nan
        self._assessment, self._episode_end = NO_FINDING, -math.inf
        self._reference = self._next_reference = estimator.belief()
        """The estimate from before anything unexpected happened, and its successor."""
        self._alarm_time, self._reversal_onset = -math.inf, math.inf

    def assess(
        self,
        reading: Reading,
        belief: Belief,
        activity: Activity,
        *,
        is_wiring_tested: bool,
        stray_limits: Mapping[str, float],
        predictions: Sequence[float],
    ) -> Assessment:
        """Call it on every tick. `predictions`, from before the `reading`, serve `stray_limits`."""
        now, estimator = belief.time, self._estimator
        for time, outputs in reading.outputs:
            for signal in self._signals:
                if math.isfinite(value := outputs.get(signal.output.name, math.nan)):
                    signal.add_sample(time, value)
        if activity == "idle":
            self._start_time = math.nan
            self._assessment = Assessment(is_verified=self._assessment.is_verified)
            return self._assessment
        if math.isnan(self._start_time):
            self._start_run(belief, is_ramped=activity == "driving" and not is_wiring_tested)
            self._hypotheses.is_verified[:] = is_wiring_tested

        fault, duration, self._time = (
            self._find_frozen_sensor() or self._count_resets(now),
            now - self._time,
            now,
        )
        fault_age = math.inf
        if stray_limits and predictions:
            updated = estimator.predict_outputs(now)
            if stray := self._stray.update(
                estimator.model.outputs, stray_limits, predictions, updated, duration
            ):
                fault, fault_age = stray, self._stray.onset_age
        if estimator.last_jump_time + self._convergence_time >= now:
            self._episode_end = -math.inf  # the hypotheses restart once the filter has the new state
        is_surprised = max(map(abs, estimator.sensors["surprise"].tolist())) > THRESHOLDS.trigger_surprise
        if is_surprised or estimator.is_change_suspected:
            self._alarm_time = now
            self._extend_episode(belief)
        if not fault and not now - self._evaluation_time < self._interval:
            self._assessment = self._evaluate(
                belief, may_dither=activity == "driving", is_strict=bool(stray_limits)
            )
        if fault or self._assessment.fault:
            self._start_time = math.nan
            self._assessment = Assessment(
                fault or self._assessment.fault, is_suspicious=True, is_verified=False, fault_age=fault_age
            )
        return self._assessment

    def _start_run(self, belief: Belief, *, is_ramped: bool) -> None:
        self._start_time = self._time = belief.time
        self._evaluation_time, self._episode_end, self._assessment = math.nan, -math.inf, NO_FINDING
        self._stray, self._reference, self._next_reference = StrayDetector(), belief, belief
        self._gains.start(belief)
        self._stalls.reset()
        self._dither.stop()
        self._lost_times.clear()
        for signal in self._signals:
            signal.has_moved = False
        if is_ramped:
            self._authority.restart(self._get_holding_std(belief))
        self._extend_episode(belief, lookback=False)

    def _extend_episode(self, belief: Belief, *, lookback: bool = True) -> None:
        if belief.time <= self._estimator.last_jump_time + self._convergence_time:
            return
        if belief.time > self._episode_end:
            lookback &= belief.time > self._estimator.last_jump_time + 4 * self._convergence_time
            self._hypotheses.start(self._reference, lookback=lookback)
        self._episode_end = belief.time + _EPISODE_RESPONSE_TIMES * self._response.response_time

    def _evaluate(self, belief: Belief, *, may_dither: bool, is_strict: bool) -> Assessment:
        """With `is_strict`, a stall that the filter takes for a collapsed gain needs no dither cycle."""
        now, hypotheses, response = belief.time, self._hypotheses, self._response
        duration, self._evaluation_time = max(0.0, now - self._evaluation_time), now
        is_collapsed = self._gains.find_collapsed_controls(
            belief, is_calibrated=self._estimator.was_calibrated and not self._estimator.is_change_suspected
        )
        if is_collapsed.any() and not self._has_collapsed_gain:
            self._stalls.reset()
        self._has_collapsed_gain = bool(is_collapsed.any())
        # A jump in one output corrupts the predictions of the others.
        start_times = [max(self._start_time, self._estimator.last_jump_time) + self._convergence_time] * len(
            self._signals
        )
        start_times[self._estimator.last_jump_output] = self._start_time + self._convergence_time
        if isinstance(model := belief.model, RigidBodyModel):  # a joint that friction holds is not stalled
            self._held_times[model.find_held_joints(belief, self._estimator.history.commands[-1, 1:])] = now
            start_times = np.maximum(start_times, self._held_times).tolist()
        stall = self._stalls.find_worst_stall(
            self._signals, belief, start_times, self._reference, is_filter_suspect=self._has_collapsed_gain
        )
        dead, reversal = (
            hypotheses.update(self._signals, self._reference)
            if now <= self._episode_end
            else (_NO_FAILURE, _NO_FAILURE)
        )

        is_unresponsive = is_collapsed | hypotheses.is_unresponsive
        is_doubtful = is_unresponsive | hypotheses.find_suspected_reversals()
        is_dithered, stall_severity = is_doubtful.copy(), stall.severity if stall else 0.0
        if stall and stall_severity > THRESHOLDS.dither_onset:
            is_dithered |= response.is_relevant[stall.output_index]
        if is_doubtful.any() or stall_severity > THRESHOLDS.suspicious_severity:
            self._authority.restart(self._get_holding_std(self._reference))
        is_suspicious = bool(
            is_dithered.any() or max(dead.severity, reversal.severity) > THRESHOLDS.suspicious_severity
        )
        is_verified = bool(hypotheses.is_verified.any())
        if is_suspicious or not is_verified:
            self._extend_episode(belief)
        self._update_reference(belief, is_suspicious)

        self._reversal_onset = (
            min(self._reversal_onset, now) if reversal.severity > THRESHOLDS.suspicious_severity else math.inf
        )
        if stall and stall.is_visible and is_strict and self._has_collapsed_gain:
            stall = stall._replace(severity=math.inf)
        fault = self._decide_fault(now, stall, dead, reversal, is_unresponsive)
        if fault and now - self._estimator.last_jump_time < _EPISODE_RESPONSE_TIMES * response.response_time:
            name = self._signals[self._estimator.last_jump_output].output.name
            fault = Fault(
                "stray", f"{name} jumped, so its sensor may be disconnected or reversed; {fault.message}"
            )
        bounds = dither = None
        if is_dithered.any():
            if not self._dither.is_active:
                efforts = self._estimator.history.commands[-1, 1:] - response.compute_holding_control(
                    belief.mean
                )
                self._dither.start(now, np.abs(efforts / response.half_ranges)[is_dithered].max())
            dither = self._dither.compute_offsets(now, is_dithered)
        else:
            self._dither.stop()
        if may_dither and not self._authority.is_full:
            first = len(belief.model.states)
            mean = np.concatenate([belief.mean[:first], self._reference.mean[first:]])
            bounds = self._authority.compute_bounds(duration, mean, hypotheses.is_verified)
        return Assessment(fault, bounds, dither if may_dither else None, is_suspicious, is_verified)

    def _update_reference(self, belief: Belief, is_suspicious: bool) -> None:
        """An estimate becomes the reference once a response time has passed with no alarm."""
        if is_suspicious:
            self._alarm_time = belief.time
        if belief.time - self._next_reference.time >= self._response.response_time:
            if self._alarm_time < self._next_reference.time - self._response.response_time:
                self._reference = self._next_reference
            self._next_reference = belief

    def _decide_fault(
        self, now: float, stall: Stall | None, dead: Failure, reversal: Failure, is_unresponsive: np.ndarray
    ) -> Fault | None:
        dither_cycles, signal = self._dither.count_full_cycles(now), self._get_signal(reversal)
        # An impact or an abrupt stop also fits a reversal, but only briefly.
        if (
            reversal.severity > 1
            and self._reversal_onset < now - self._convergence_time < signal.stationary_since
        ):
            return self._describe_failure(reversal)
        if stall and ((stall.severity > 1 and dither_cycles > 0) or (stall.is_visible and dither_cycles > 1)):
            return self._describe_stall(stall)
        if dead.severity > 1 and dither_cycles > 1:
            return self._describe_failure(dead)
        if is_unresponsive.any() and dither_cycles > _MAX_DITHER_CYCLES:
            is_reversed = reversal.severity > max(dead.severity, THRESHOLDS.suspicious_severity)
            return self._describe_failure(
                reversal if is_reversed else Failure("dead_control", int(is_unresponsive.argmax()), 1.0)
            )
        return None

    def _find_frozen_sensor(self) -> Fault | None:
        for index, signal in enumerate(self._signals):
            if signal.repeat_count < THRESHOLDS.repeat_count:
                continue
            is_unexpected = abs(self._estimator.sensors["surprise"][index]) > THRESHOLDS.trigger_surprise
            if signal.is_frozen or (is_unexpected and signal.has_stopped_abruptly):
                return Fault(
                    "sensor",
                    f"{signal.output.name} has repeated {signal.value:.6g} for {signal.repeat_count} samples "
                    "where noise or motion was expected; the sensor is frozen or disconnected",
                )
        return None

    def _count_resets(self, now: float) -> Fault | None:
        if self._estimator.last_reset_time > (self._lost_times[-1] if self._lost_times else self._start_time):
            self._lost_times.append(self._estimator.last_reset_time)
            if len(self._lost_times) == THRESHOLDS.lost_count and now - self._lost_times[0] < _LOST_WINDOW:
                return Fault(
                    "stray",
                    f"the prediction failed {THRESHOLDS.lost_count} times in {_LOST_WINDOW:g} s; check the "
                    "sensors' units, signs and connections, and their `noise`",
                )
        return None

    def _get_signal(self, failure: Failure) -> SignalTracker:
        index = failure.variable_index
        return self._signals[
            index if failure.kind == "reversed_output" else self._response.main_outputs[index]
        ]

    def _get_control_names(self, output_index: int) -> str:
        return ", ".join(
            np.compress(self._response.is_relevant[output_index], self._estimator.model.control_names)
        )

    def _describe_stall(self, stall: Stall) -> Fault:
        signal = self._signals[stall.output_index]
        return Fault(
            "stray",
            f"{signal.output.name} has stayed at {signal.value:.4g} {signal.output.unit} for "
            f"{stall.duration:.2f} s, while {self._get_control_names(stall.output_index)} should have moved "
            f"it by {stall.predicted_motion:.3g}; {_describe_missing_response(signal)}",
        )

    def _describe_failure(self, failure: Failure) -> Fault:
        signal, index = self._get_signal(failure), failure.variable_index
        if failure.kind == "reversed_output":
            controls, cause = self._get_control_names(index), "the sensor is reversed, or else the motor"
        else:
            controls, cause = (
                self._estimator.model.control_names[index],
                "the motor is reversed, or else the sensor",
            )
        if failure.kind == "dead_control":
            return Fault(
                "stray",
                f"{signal.output.name} does not respond to {controls}; {_describe_missing_response(signal)}",
            )
        return Fault("stray", f"{signal.output.name} moves opposite to the effect of {controls}; {cause}")


def _describe_missing_response(signal: SignalTracker) -> str:
    causes = ["the motor is disabled or blocked", "the sensor is frozen or disconnected"]
    return ", or ".join(reversed(causes) if signal.repeat_count >= THRESHOLDS.repeat_count else causes)
