"""Live identification: which window to fit, and what its results mean."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..estimation.filtering import SCORE_WINDOWS
from ..estimation.history import TIME, History
from ..modeling.belief import Belief
from .change_detection import ONSET_ROW_COUNT, Alarm, ChangeDetector
from .layout import Setting
from .mismatch import MismatchTest, has_excess_noise
from .nuisance import Nuisance, TermPriors
from .predictor import Predictor, Segment
from .priors import (
    Identification,
    build_prior,
    compute_drift_variances,
    condition_belief,
    get_parameter_variances,
    get_variance_indices,
)
from .schedule import MAX_WINDOW_ROWS, FitSchedule, is_long_enough_to_validate
from .tolerances import ToleranceTracker
from .validation import SIGNIFICANT_Z_SCORE, Finding, Validation
from .window_fit import FitJob, Window, WindowFit, fit_and_validate, fit_parameters

_MEASURED_STD = 0.1  # of the configured prior: below this, only fits update a parameter
_CONSISTENT_STDS, _RECENT_FIT_COUNT = 2.0, 8
_CONVERGED_VARIANCE_RATIO = 4.0  # over the recent fits
_EARLY_STEP_COUNT, _STABLE_STEP_COUNT = 40, 200
_LEARNING_MARGIN = 2.0  # on the change tests
_MODEL_ERROR_MARGIN = 4.0  # the same, while the model's errors are unknown or significant


class Outcome(NamedTuple):
    belief: Belief | None = None
    """For the filter to continue from, after the job's last row."""
    is_reopened: bool = False
    """Newer data contradict the estimate, so learning starts again."""
    is_change: bool = False
    """That estimate had converged. One that had not is more likely to have been a poor one."""
    new_mismatch: Finding | None = None


class _Record(NamedTuple):
    """What was known after the data up to `time`."""

    time: float
    identification: Identification
    belief: Belief


class Identifier:
    """Call it from one thread."""

    def __init__(
        self,
        history: History,
        step: float,
        max_step: float,
        options: Nuisance,
        terms: TermPriors,
        noise: np.ndarray,
    ) -> None:
        self._history, self._step, self._max_step = history, step, max_step
        self._options, self._terms, self._generation = options, terms, 0
        prior = history.get_belief(history.get_snapshot(0).copy())
        self._state_count, self._variance_indices = len(prior.model.states), get_variance_indices(prior)
        self.identification = Identification(
            Setting(terms.mean, noise),
            np.diag(terms.std[terms.std > 0] ** 2),
            np.zeros(len(prior.model.parameters)),
            np.zeros(len(SCORE_WINDOWS)),
            np.full(len(prior.model.outputs), step),
        )
        self.tolerances, self.changes = ToleranceTracker(prior), ChangeDetector()
        self._recent_fits: deque[_Record] = deque(maxlen=_RECENT_FIT_COUNT)
        self.restart(0, prior)

    @property
    def term_std(self) -> np.ndarray:
        """In the order of `Layout`."""
        return self.identification.compute_term_std(self._history.model, self._terms)

    @property
    def is_delay_unknown(self) -> bool:
        """Whether a delay is estimated, and has not been measured to within half a step."""
        first, model = len(self._variance_indices), self._history.model
        return bool((self.term_std[first : first + len(model.controls)] > self._step / 2).any())

    @property
    def first_index(self) -> int:
        return self._anchors[0][0]

    def warm_up(self) -> None:
        prior = Belief.prior(self._history.model)
        segment = Segment(np.zeros((1, 1 + len(prior.model.outputs))), self._history.commands, prior)
        predictor = Predictor([segment], self._max_step)
        predictor.compute_residuals(self.identification.setting, self._prior.columns)

    def restart(self, index: int, belief: Belief, identification: Identification | None = None) -> None:
        """Begin a new window at row `index`, with the parameters of `belief` as its prior."""
        self._recent_fits.clear()
        self._start_window(index, belief, identification or self.identification)
        self._mismatch_test: MismatchTest | None = None
        self._has_converged = self._was_calibrated
        self._is_final = False
        """A whole window has ended calibrated, so later ones replace the estimate only if they disagree."""

    def add_segment(self, index: int, belief: Belief) -> None:
        """The state is discontinuous at row `index`."""
        self._anchors = [*(anchor for anchor in self._anchors if anchor[0] < index), (index, belief)]
        self._generation += 1

    def shift_indices(self, row_count: int) -> None:
        self._anchors = [(index - row_count, belief) for index, belief in self._anchors]
        if alarm := self.changes.alarm:
            self.changes.alarm = alarm._replace(row_index=alarm.row_index - row_count)
        self._generation += 1

    def check_scores(self, statistics: list[float], index: int) -> None:
        """Raise an alarm at row `index` if one of the score `statistics` is above its threshold."""
        level = self.changes.find_alarm_level(statistics, is_learning=not self._is_settled)
        if level is not None:
            index, history = max(index - ONSET_ROW_COUNT, self._anchors[-1][0]), self._history
            self._generation += self.changes.alarm is not None  # a test of the replaced alarm may be running
            self.changes.raise_alarm(index, history.get_belief(history.get_snapshot(index).copy()), level)

    def request_job(self, end: int, reopen: Callable[[Belief], Belief]) -> FitJob | None:
        """The fit of the rows before `end` that is due, if any. `reopen` gives the prior after a change."""
        history, schedule, row_count = self._history, self._schedule, end - self.first_index
        if self.changes.alarm:
            return self._request_change_test(end, reopen)
        if row_count < 1:
            return None
        step_count = (history.times[end - 1] - history.times[self.first_index]) / self._step + 1e-6
        is_due, is_long = (
            schedule.has_grown(row_count, step_count),
            is_long_enough_to_validate(row_count, step_count),
        )
        if not (self._has_unmeasured or (is_due and is_long)):
            return None
        latest = history.get_belief(history.get_snapshot(end))
        variances = latest.packed[self._variance_indices]
        is_due |= schedule.is_first_validation(row_count, step_count)
        if not is_due and (self._is_settled or not schedule.has_new_information(variances, step_count)):
            return None
        schedule.record_fit(variances, row_count, step_count, is_settled=self._is_settled)

        prior, (values, noise), options = self._prior, self.identification.setting, self._options
        setting = Setting(np.concatenate([latest.mean[self._state_count :], values[len(variances) :]]), noise)
        if not is_long:
            with_delay = self.is_delay_unknown
            return self._create_job(
                self._anchors, end, lambda data: fit_parameters(data, prior, setting, with_delay=with_delay)
            )
        status = {
            "noise_sample_count": self._noise_sample_count,
            "is_prior_measured": self._is_prior_measured,
        }
        return self._create_job(
            self._anchors, end, lambda data: fit_and_validate(data, prior, setting, options, **status)
        )

    def install(self, job: FitJob, result: WindowFit | None) -> Outcome:
        """Take a job's result, unless the window has been restarted while it ran."""
        if job.generation != self._generation:
            return Outcome()
        if job.is_change_test:
            return self._install_change_test(job, result)
        if result is None:
            self.changes.is_armed = self._is_monitoring
            return Outcome()
        belief, (start_time, end_time) = result.belief, job.window.rows[[0, -1], TIME].tolist()
        variances = belief.packed[self._variance_indices]
        drift_variances = compute_drift_variances(belief, end_time - start_time)
        max_variances = np.square([parameter.coordinate_std for parameter in belief.model.parameters])
        # The end of a random walk lies a third of its variance from its average.
        variances += np.minimum(drift_variances / 3, np.maximum(max_variances - variances, 0))
        # Only the filter knows how long ago the information arrived.
        variances = np.maximum(variances, job.filter_variances * (drift_variances > 0))
        belief.packed[self._variance_indices] = variances = np.maximum(
            variances, self._carried_systematic_std**2
        )
        self._schedule.record_variances(variances)
        if result.validation is None:
            values, noise = self.identification.setting
            values = np.concatenate([values[: len(variances)], result.setting.values[len(variances) :]])
            self.identification = self.identification._replace(setting=Setting(values, noise))
            self.changes.is_armed = self._is_monitoring
            return Outcome(belief)
        outcome = self._install_validated_fit(result, result.validation, end_time)
        self._recent_fits.append(_Record(end_time, self.identification, self.tolerances.validated_belief))
        is_full = len(job.window.rows) >= MAX_WINDOW_ROWS or (drift_variances > variances).any()
        if is_full and outcome.belief:
            self._start_window(job.first_index + len(job.window.rows), outcome.belief, self.identification)
            self._is_final = self._was_calibrated
        return outcome

    @property
    def _is_settled(self) -> bool:
        """Whether probing has ended."""
        return self.tolerances.are_all_met or self.identification.mismatch is not None

    def _install_validated_fit(self, result: WindowFit, validation: Validation, time: float) -> Outcome:
        belief, finding, previous = result.belief, validation.finding, self.identification
        changes, tolerances, first = self.changes, self.tolerances, self._state_count
        self._noise_sample_count, ratios = (
            result.noise_sample_count,
            np.array(tolerances.compute_ratios(belief)),
        )
        may_step = self._is_monitoring and ratios.max() > 1
        may_step &= previous.mismatch is None or previous.mismatch.cause == "time"
        margin = 1.0 if self._was_calibrated else _LEARNING_MARGIN
        margin = _MODEL_ERROR_MARGIN if previous.mismatch else margin
        if may_step and changes.confirm_step(tolerances.validated_belief, finding, margin):
            return Outcome(is_reopened=True, is_change=self._has_converged)
        if self._is_settled and self._is_inferior(belief, ratios):
            changes.record_fit(validation.peaks, finding)
            setting = previous.setting._replace(noise=result.setting.noise)
            belief = condition_belief(belief, tolerances.validated_belief)
            self._set_identification(previous._replace(setting=setting, peaks=changes.peaks), belief)
            return Outcome(belief)

        changes.record_fit(validation.peaks, finding)
        covariance, count = validation.covariance.copy(), len(self._variance_indices)
        covariance[:count, :count] = belief.covariance[first:, first:]
        is_significant = finding.z_score > SIGNIFICANT_Z_SCORE
        if not is_significant and self._schedule.fitted_step_count > _STABLE_STEP_COUNT:
            changes.record_stable_period()
        systematic_std = np.maximum(self._carried_systematic_std, validation.systematic_std * is_significant)
        current = Identification(
            result.setting, covariance, systematic_std, changes.peaks, result.sample_intervals
        )
        self._set_identification(current, belief)
        tolerances.update(tolerances.validated_ratios)
        self._is_monitoring, mismatch = True, None
        if tolerances.are_all_met:
            self._mismatch_test, self._was_calibrated = None, True
        else:
            mismatch = previous.mismatch or self._find_mismatch(belief, finding, ratios, time)
        if mismatch or tolerances.are_all_met:
            changes.record_recalibration(belief)
        self.identification = current._replace(peaks=changes.peaks, mismatch=mismatch)
        self._has_converged |= self._is_settled or self._has_stopped_improving()
        return Outcome(belief, new_mismatch=None if previous.mismatch else mismatch)

    def _find_mismatch(
        self, belief: Belief, finding: Finding, ratios: np.ndarray, time: float
    ) -> Finding | None:
        start_time = time if self._was_calibrated else self._history.times[self.first_index]
        test = self._mismatch_test = self._mismatch_test or MismatchTest(start_time, self._step)
        setting, _, systematic_std, *_ = self.identification
        covariance = np.diag([*np.zeros(self._state_count), *systematic_std**2])
        systematic_part = Belief.from_moments(belief.model, time, belief.mean, covariance)
        systematic_ratio = max(self.tolerances.compute_ratios(systematic_part))
        if test.update(time, ratios.max(), systematic_ratio, is_significant=bool(systematic_std.any())):
            return finding
        if test.is_overdue(time, ratios.max()) and has_excess_noise(belief.model, setting.noise):
            return finding._replace(cause="noise", name=self.tolerances.names[ratios.argmax()])
        return None

    def _has_stopped_improving(self) -> bool:
        """Whether the estimate is nearly as uncertain as it was several validated fits ago."""
        if len(self._recent_fits) < _RECENT_FIT_COUNT or self.is_unmeasured.all():
            return False
        earlier, count = self._recent_fits[0].identification, len(self._variance_indices)
        ratios = earlier.covariance.diagonal()[:count] / self.identification.covariance.diagonal()[:count]
        return bool(ratios.max() < _CONVERGED_VARIANCE_RATIO)

    def _is_inferior(self, belief: Belief, ratios: np.ndarray) -> bool:
        """Whether a fit agrees with the last one, and either misses a tolerance or follows a final one.

        At rest, noise passes for excitation: over hours it would narrow an interval about a biased value.
        """
        previous, previous_ratios = self.tolerances.validated_belief, self.tolerances.validated_ratios
        if any(parameter.drift for parameter in belief.model.parameters):
            return False
        shifts = (
            np.abs(belief.mean - previous.mean)[self._state_count :]
            / get_parameter_variances(previous) ** 0.5
        )
        is_required = (ratios[: len(shifts)] > 0) | self.tolerances.has_expressions
        is_wider = ratios > np.maximum(previous_ratios, 1)
        return bool((self._is_final or is_wider.any()) and (shifts[is_required] < _CONSISTENT_STDS).all())

    def _find_record_before(self, alarm: Alarm) -> _Record:
        """A fit that saw the change begin has mistaken it for noise, delay or model error."""
        onset_time = self._history.times[max(alarm.row_index - alarm.window_length, 0)]
        earlier = [record for record in self._recent_fits if record.time < onset_time]
        if len(earlier) == len(self._recent_fits) or not earlier:
            return _Record(onset_time, self.identification, alarm.belief)
        return earlier[-1]

    def _request_change_test(self, end: int, reopen: Callable[[Belief], Belief]) -> FitJob | None:
        alarm = self.changes.alarm
        if not alarm or end - alarm.row_index < alarm.next_row_count:
            return None
        identification = self._find_record_before(alarm).identification
        anchors = [(alarm.row_index, reopen(alarm.belief))]
        anchors += [anchor for anchor in self._anchors if anchor[0] > alarm.row_index]
        prior = build_prior(self._history.model, anchors[0][1], identification, self._terms)
        job = self._create_job(anchors, end, lambda data: fit_parameters(data, prior, identification.setting))
        return job._replace(is_change_test=True)

    def _install_change_test(self, job: FitJob, result: WindowFit | None) -> Outcome:
        alarm, margin = self.changes.alarm, 1.0 if self._is_settled else _LEARNING_MARGIN
        assert alarm
        _, identification, before = self._find_record_before(alarm)
        is_early = not self._is_settled and self._schedule.fitted_step_count < _EARLY_STEP_COUNT
        if is_early or identification.systematic_std.any():
            margin = _MODEL_ERROR_MARGIN
        belief, has_converged = result.belief if result else None, self._has_converged
        if not self.changes.confirm_alarm(before, belief, len(job.window.rows), identification.peaks, margin):
            if self.changes.alarm is None:
                self._schedule.request_fit()
            return Outcome()
        self.restart(alarm.row_index, job.window.anchors[0][1], identification)
        self._anchors += [(alarm.row_index + index, anchor) for index, anchor in job.window.anchors[1:]]
        return Outcome(belief, is_reopened=True, is_change=has_converged)

    def _create_job(
        self, anchors: Sequence[tuple[int, Belief]], end: int, fit: Callable[[Predictor], WindowFit]
    ) -> FitJob:
        history, first = self._history, anchors[0][0]
        history.sealed_count = max(history.sealed_count, end)
        anchors = [(index - first, belief) for index, belief in anchors if index < end]
        window = Window(history.rows[first:end], history.commands, anchors, self._max_step)
        variances = history.get_belief(history.get_snapshot(end)).packed[self._variance_indices]
        return FitJob(window, fit, self._generation, first, variances)

    def _start_window(self, index: int, belief: Belief, identification: Identification) -> None:
        self._prior = prior = build_prior(self._history.model, belief, identification, self._terms)
        if identification.is_reopened_by(belief):
            identification = identification._replace(
                systematic_std=0 * identification.systematic_std, mismatch=None
            )
        values = identification.setting.values.copy()
        values[self._terms.std > 0] = prior.mean
        setting = identification.setting._replace(values=values)
        self._set_identification(
            identification._replace(setting=setting, covariance=prior.covariance), belief
        )
        self.tolerances.update(self.tolerances.validated_ratios)
        self._was_calibrated, self._carried_systematic_std = (
            self.tolerances.are_all_met,
            identification.systematic_std,
        )
        self._is_monitoring = self._is_prior_measured = self._was_calibrated or not self.is_unmeasured.all()
        self.changes.restart(identification.peaks, is_armed=self._is_monitoring)
        self._anchors = [(index, belief)]
        self._schedule = FitSchedule(len(self._variance_indices), self._state_count * len(prior.mean))
        self._noise_sample_count = 0
        self._generation += 1

    def _set_identification(self, identification: Identification, belief: Belief) -> None:
        self.identification = identification
        self.tolerances.set_validated_belief(belief)
        pairs = zip(self._history.model.parameters, identification.covariance.diagonal(), strict=False)
        self.is_unmeasured = np.array(
            [p.drift > 0 or variance > (_MEASURED_STD * p.coordinate_std) ** 2 for p, variance in pairs]
        )
        """By parameter: whether the filter should update it between fits."""
        self._has_unmeasured = bool(self.is_unmeasured.any())
