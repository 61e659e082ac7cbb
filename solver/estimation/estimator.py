"""The estimator: a joint EKF for each sample, with its parameters set by validated fits."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from ..identification.friction import find_smoothed_friction
from ..identification.identifier import Identifier
from ..identification.nuisance import (
    Nuisance,
    NuisanceEstimates,
    apply_saved_terms,
    build_initial_noise,
    build_term_priors,
    describe_nuisance,
    get_declared_noise,
    iterate_fixed_values,
)
from ..identification.priors import Identification
from ..identification.window_fit import FitJob, WindowFit
from ..modeling.belief import Belief, Estimate
from ..modeling.expressions import evaluate_expressions, get_expression_tolerances
from ..modeling.model import Model
from ..modeling.tracing import describe_unknown_name
from ..modeling.variables import ModelError
from ..planning.information_weights import DEFAULT_TOLERANCE
from . import actuators, filtering
from .compensation import (
    compensate_filter,
    compute_state_offsets,
    drop_insignificant_latencies,
    group_outputs_by_latency,
)
from .divergence import describe_divergence
from .history import CAPACITY, OUTPUTS, STATES_ONLY, TIME, UNGATED, History
from .sensors import create_sensors
from .state_reset import WIDE_VARIANCE, fit_states, reopen_belief, replace_parameters, set_parameter_marginal

_RELAPSE_ROW_COUNT = 40  # a state that is lost twice within this many rows means a changed robot
_CHANGE_STATE_INFLATION = 1000.0  # of the states' variance, so that an impact does not pass for a change
_COMMAND_MARGIN_STEPS = 40
_MAX_EVENT_COUNT = 100
_CHANGE_MESSAGE = "the robot no longer moves as calibrated; learning again"
_NO_NUISANCE = Nuisance(delay=False, lag=False, latency=False, bias=False, noise=False)


class Event(NamedTuple):
    time: float
    kind: str
    """`change`, `mismatch`, `lost` or `diverged`."""
    message: str


class Checkpoint(NamedTuple):
    """All that has been learned up to one time."""

    belief: Belief
    identification: Identification
    reopen_count: int


class Estimator:
    """Give it controls with `apply` and measurements with `observe`, in any order; ask it for a `belief`."""

    def __init__(
        self,
        model: Model,
        step: float = 0.05,
        prior: Belief | None = None,
        *,
        robust: bool = True,
        learning: bool = True,
        gate: float = 6.0,
        nuisance: Nuisance | None = None,
        saved_nuisance: NuisanceEstimates | None = None,
        fit_inline: bool = True,
    ) -> None:
        """`step` (s) is the longest integration step. Unless `fit_inline`, call `request_job`."""
        self.model, self._step, self._fit_inline = model, step, fit_inline
        self.filter = filtering.create_filter(model, step)
        self.filter.friction_noise[1] = find_smoothed_friction(model).widths
        self.history = History(prior or Belief.prior(model))
        self.sensors = create_sensors(model)
        """A `sensors.SENSOR` record for each output."""
        self.events: list[Event] = []
        """For the caller to read and clear."""
        options, saved = nuisance or (Nuisance() if robust else _NO_NUISANCE), saved_nuisance or {}
        list(iterate_fixed_values(model, options, "correlation_time"))  # checks the names
        terms = build_term_priors(model, step, self.filter.max_step, options)
        self.excluded_terms = terms.exclusions
        """Why nuisance terms are left out."""
        terms, noise = (
            apply_saved_terms(model, terms, saved),
            build_initial_noise(model, step, options, saved),
        )
        self._identifier = Identifier(self.history, step, self.filter.max_step, options, terms, noise)
        self._absent_outputs = [math.nan] * len(model.outputs)
        self._newest_sample_time = self._newest_command_time = -math.inf
        self._lateness, self._lost_index, self._is_provisional = 0.0, -math.inf, False
        self.continuous_index, self.last_reset_time = 0, -math.inf
        """The row since which the state has not been reinitialized, and when it was last lost."""
        self.reopen_count = 0
        """How often learning has restarted, for a detected change or for `reopen`."""
        self.last_jump_time, self.last_jump_output = -math.inf, 0
        """When it was last lost because an output jumped, and that output's index."""
        self.tune(model, robust=robust, learning=learning, gate=gate)
        self._identifier.restart(0, self.history.get_belief(self.history.get_snapshot(0).copy()))

    def tune(
        self,
        model: Model,
        *,
        robust: bool = True,
        learning: bool = True,
        gate: float = 6.0,
        tolerances: Iterable[float] | None = None,
    ) -> None:
        """Take new noise levels, limits and tolerances for the same equations. What was learned stays."""
        self._filter_new_rows()
        identifier, old_noise, new_noise = self._identifier, *map(get_declared_noise, (self.model, model))
        setting = identifier.identification.setting
        setting = setting._replace(noise=np.where(old_noise == new_noise, setting.noise, new_noise))
        identifier.identification = identifier.identification._replace(setting=setting)
        default = math.inf if get_expression_tolerances(model) else DEFAULT_TOLERANCE
        identifier.tolerances.set_tolerances(
            model, list(tolerances or (p.tolerance or default * p.std for p in model.parameters))
        )
        was_identifying = self._is_identifying if self.history.times else False
        self.model = self.history.model = model
        self._is_learning, self._is_identifying = learning, learning and robust
        settings = filtering.get_model_settings(model)
        self.filter = self.filter._replace(
            gate=float(gate) if robust else math.inf, robust=robust, **settings
        )
        if self._is_identifying != was_identifying and self.history.times:
            self._restart(*self._get_latest_belief())
        self._apply_identification()

    def warm_up(self) -> None:
        """Compile or load now what later calls would."""
        history = self.history
        snapshot = history.get_snapshot(history.filtered_count).copy()
        filtering.filter_rows(
            self.filter, history.rows, history.commands, 0, 0, history.snapshots, self.sensors, 0
        )
        filtering.forecast_snapshot(self.filter, history.commands, snapshot, 0.0)
        self._identifier.warm_up()
        evaluate_expressions(Belief.prior(self.model))

    def apply(self, time: float, controls: Mapping[str, float]) -> None:
        """The controls that act from `time` on. One left out keeps its value, at first zero."""
        history = self.history
        _require_finite_time(time)
        values = [controls.get(name, math.nan) for name in self.model.control_names]
        history.insert_command(float(time), values, self._min_delay)
        self._newest_command_time = max(self._newest_command_time, time)
        # Without samples, empty rows keep each forecast short.
        if not history.times or time > history.times[-1] + _COMMAND_MARGIN_STEPS / 4 * self._step:
            self._insert_row([time, 0.0, STATES_ONLY, *self._absent_outputs, *self._absent_outputs])

    def observe(self, time: float, outputs: Mapping[str, float]) -> None:
        """Measurements captured at `time`. Leave out, or give NaN for, those that are missing."""
        _require_finite_time(time)
        for latency, names in self._latency_groups:
            values = [outputs.get(name, math.nan) if name else math.nan for name in names]
            if len(self._latency_groups) > 1 and not any(map(math.isfinite, values)):
                continue
            self._insert_row([time - latency, latency, UNGATED, *values, *self._absent_outputs])
            self._lateness = max(0.999 * self._lateness, self._newest_sample_time - (time - latency))
            self._newest_sample_time = max(self._newest_sample_time, time - latency)

    def belief(self, time: float | None = None) -> Belief:
        """Predicted to `time`; by default, as of the newest sample or control."""
        return self.hold_parameters(self.get_control_belief(time))

    def hold_parameters(self, belief: Belief) -> Belief:
        """`belief` with the parameters from before a suspected change, until a fit has confirmed it."""
        alarm = self._identifier.changes.alarm
        return set_parameter_marginal(belief, alarm.belief) if alarm else belief

    def get_control_belief(self, time: float | None = None) -> Belief:
        """As `belief`, but following an abrupt change before it is confirmed."""
        self._filter_new_rows()
        if self._fit_inline and (job := self.request_job()):
            self.install(job, job.run())
            self._filter_new_rows()
        if time is None:
            time = max(self._newest_sample_time, self._newest_command_time)
        belief = self.history.get_belief(self._forecast(time, with_outputs=False))
        if self._state_offsets is not None:
            belief.packed[: len(self._state_offsets)] += self._state_offsets
        return belief

    def predict_outputs(self, time: float) -> list[float]:
        """Each output's prediction for `time`, then each one's standard deviation."""
        self._filter_new_rows()
        self._forecast(time, with_outputs=True)
        return self.filter.expected.tolist()

    def get_met_tolerances(self, estimates: Mapping[str, Estimate] | None = None) -> list[bool]:
        """By parameter, then by expression with a tolerance: whether a validated estimate meets it."""
        tolerances = self._identifier.tolerances
        belief = (
            tolerances.validated_belief if estimates and not tolerances.has_expressions else self.belief()
        )
        tolerances.update(tolerances.compute_ratios(belief, estimates), is_validated=self.filter.robust)
        return tolerances.is_met

    def get_unmet_expressions(self) -> list[str]:
        """Those whose tolerance no validated estimate met at the last evaluation."""
        tolerances, first = self._identifier.tolerances, len(self.model.parameters)
        pairs = zip(tolerances.names[first:], tolerances.is_met[first:], strict=True)
        return [name for name, is_met in pairs if not is_met]

    @property
    def calibrated(self) -> bool:
        return all(self.get_met_tolerances())

    @property
    def was_calibrated(self) -> bool:
        """`calibrated` when it was last evaluated."""
        return self._identifier.tolerances.are_all_met

    @property
    def mismatch(self) -> str | None:
        """Why the model cannot explain the data well enough to meet the tolerances, if it cannot."""
        finding = self._identifier.identification.mismatch
        return finding and finding.describe()

    @property
    def is_change_suspected(self) -> bool:
        return self._identifier.changes.alarm is not None

    @property
    def validated_coordinates(self) -> np.ndarray:
        """The parameters' coordinates in the last validated estimate, or else in the prior."""
        return self._identifier.identification.setting.values[: len(self.model.parameters)]

    def get_unvalidated_variances(self) -> np.ndarray | None:
        """By parameter coordinate: the validated variance where that does not meet the tolerance, else 0."""
        return self._identifier.tolerances.unmet_variances if self.filter.robust else None

    @property
    def final_index(self) -> int:
        """Rows before this index are filtered, and no later sample is expected among them."""
        return min(
            self.history.find_index(self._newest_sample_time - self._lateness), self.history.filtered_count
        )

    def reopen(self, names: Iterable[str]) -> None:
        """These parameters have just changed: give them back their prior variance."""
        names = list(names)
        for name in names:
            if name not in self.model.parameter_names:
                raise ModelError(describe_unknown_name("parameter", name, self.model.parameter_names))
        self._filter_new_rows()
        index, belief = self._get_latest_belief()
        self._restart(index, reopen_belief(belief, names, _CHANGE_STATE_INFLATION))
        self.reopen_count += 1

    def create_checkpoint(self, belief: Belief) -> Checkpoint:
        return Checkpoint(belief, self._identifier.identification, self.reopen_count)

    def restore(self, checkpoint: Checkpoint) -> None:
        """Continue with what was learned at `checkpoint`, and let the next measurements decide the states."""
        self._filter_new_rows()
        index, latest = self._get_latest_belief()
        self._restart(index, replace_parameters(latest, checkpoint.belief), checkpoint.identification)
        self.sensors[:] = create_sensors(self.model)

    def request_job(self) -> FitJob | None:
        """The fit that is due, if any. It must be installed before the next is requested."""
        if not self._is_identifying:
            return None
        return self._identifier.request_job(self.final_index, self._reopen_after_change)

    def install(self, job: FitJob, result: WindowFit | None) -> None:
        if not self._is_identifying:
            return
        history, end = self.history, job.first_index + len(job.window.rows)
        alarm = self._identifier.changes.alarm
        belief, is_reopened, is_change, new_mismatch = self._identifier.install(job, result)
        if alarm and self._is_provisional and not job.is_change_test:
            belief = None  # the filter has moved on from that fit
        elif alarm and self._is_provisional and not (belief or self.is_change_suspected):
            self._filter_new_rows()
            end, latest = self._get_latest_belief()
            belief = set_parameter_marginal(latest, alarm.belief)
        time = job.window.rows.item(-1, TIME)
        if belief:
            if end < history.oldest_index:  # the fit outlasted the snapshots
                end, latest = self._get_latest_belief()
                belief = replace_parameters(latest, belief)
            history.replace_belief(end, belief)
        elif is_reopened:
            index, latest = self._get_latest_belief()
            self._restart(index, self._reopen_after_change(latest))
        if belief or (job.is_change_test and not self.is_change_suspected):
            self.continuous_index = end if is_reopened or job.is_change_test else self.continuous_index
            self._apply_identification()
        self.reopen_count += is_reopened
        if is_change:
            self._add_event(time, "change", _CHANGE_MESSAGE)
        if new_mismatch:
            message = (
                f"{new_mismatch.describe()}. The tolerances cannot be met with this model, so probing ends"
            )
            self._add_event(time, "mismatch", message)

    def _forecast(self, time: float, *, with_outputs: bool) -> np.ndarray:
        snapshot = self.history.get_snapshot(self.history.find_index(time)).copy()
        if math.isfinite(time) and (with_outputs or time != snapshot[0]):
            filtering.forecast_snapshot(self.filter, self.history.commands, snapshot, float(time))
        return snapshot

    def _get_latest_belief(self) -> tuple[int, Belief]:
        index = self.history.find_index(self._newest_sample_time)
        return index, self.hold_parameters(self.history.get_belief(self.history.get_snapshot(index).copy()))

    def _reopen_after_change(self, belief: Belief) -> Belief:
        names = [parameter.name for parameter in self.model.parameters if parameter.may_jump]
        return reopen_belief(belief, names, _CHANGE_STATE_INFLATION)

    def _apply_identification(self) -> None:
        """Give the filter the nuisance terms, the noise levels, and the parameters that it is to update."""
        model, identifier = self.model, self._identifier
        setting, std = identifier.identification.setting, identifier.term_std
        applied = setting._replace(values=drop_insignificant_latencies(model, setting.values, std))
        self.filter = f = compensate_filter(
            self.filter, model, identifier.identification._replace(setting=applied)
        )
        latest = self.history.get_belief(self.history.get_snapshot(self.history.filtered_count))
        self._state_offsets = compute_state_offsets(latest, setting.values, std)
        delay, lag = f.actuators[actuators.DELAY], f.actuators[actuators.LAG]
        self.is_delay_unknown, self._min_delay = identifier.is_delay_unknown, float(min(delay, default=0))
        self.command_delay = float((delay + lag).sum() / max(len(delay), 1))
        """s from the time given to `apply` until a command takes effect, on average."""
        self._latency_groups = group_outputs_by_latency(model, applied.values)
        self.nuisance = describe_nuisance(model, setting, std)
        """The estimated delays, lags, latencies, biases and noise levels."""
        self._is_provisional &= self.is_change_suspected
        f.is_learned[:] = self._is_learning * (
            identifier.is_unmeasured | self._is_provisional | (not f.robust)
        )

    def _insert_row(self, row: list[float]) -> None:
        history, identifier = self.history, self._identifier
        if len(history.times) == CAPACITY or len(history.commands) > 4 * CAPACITY:
            self._filter_new_rows()
            if identifier.first_index < CAPACITY // 3:  # no fit has ended this window
                self._restart(*self._get_latest_belief())
            end_index = min(identifier.first_index, max(len(history.times) - len(history.snapshots), 0))
            row_count = history.drop_rows(end_index, _COMMAND_MARGIN_STEPS * self._step)
            identifier.shift_indices(row_count)
            self._lost_index, self.continuous_index = (
                self._lost_index - row_count,
                self.continuous_index - row_count,
            )
        history.insert_row(row)

    def _filter_new_rows(self) -> None:
        history = self.history
        while history.filtered_count < len(history.times):
            f, first, end = self.filter, history.filtered_count, len(history.times)
            history.filtered_count, reason = filtering.filter_rows(
                f,
                history.rows,
                history.commands,
                first,
                end,
                history.snapshots,
                self.sensors,
                self.continuous_index,
            )
            if self._is_identifying:
                self._identifier.check_scores(f.peaks.tolist(), history.filtered_count)
            f.peaks.fill(0)
            if reason != filtering.DONE:
                self._repair_belief(history.filtered_count, reason)
            alarm = self._identifier.changes.alarm
            if alarm and alarm.is_abrupt and not self._is_provisional:
                self._follow_suspected_change(max(alarm.row_index, history.oldest_index))

    def _follow_suspected_change(self, index: int) -> None:
        belief = self.history.get_belief(self.history.get_snapshot(index).copy())
        self.history.replace_belief(index, self._reopen_after_change(belief))
        self.filter.is_learned[:], self._is_provisional = 1, True

    def _repair_belief(self, index: int, reason: int) -> None:
        """Continue from a belief that can take row `index`."""
        history, model, sensors = self.history, self.model, self.sensors
        belief = history.get_belief(history.get_snapshot(index + 1).copy())
        outputs = history.rows[index, OUTPUTS : OUTPUTS + len(sensors)]
        if reason == filtering.DIVERGED or not np.isfinite(belief.packed).all():
            message = describe_divergence(history, index)
            prior = Belief.prior(model, belief.time)
            prior.mean[len(model.states) :] = self.validated_coordinates
            history.rows[index, OUTPUTS:] = math.nan
            self._restart(index, prior)
            sensors[:] = create_sensors(model)
            self._add_event(belief.time, "diverged", message)
            return
        is_free = ~model.has_initial_value | (reason == filtering.LOST)
        belief = fit_states(self.filter, belief, outputs, is_free, sensors)
        is_present, is_relapse = np.isfinite(outputs), False
        if reason == filtering.LOST:
            worst = int(np.argmax(np.abs(sensors["surprise"]) * is_present))
            is_relapse = index - self._lost_index < _RELAPSE_ROW_COUNT and not sensors["noisy"].any()
            is_relapse &= self._is_learning and bool(sensors["jumped"].any())
            belief = (
                self._reopen_after_change(belief) if is_relapse else reopen_belief(belief, [], WIDE_VARIANCE)
            )
            self._lost_index, self.last_reset_time = index, belief.time
            if sensors["jumped"].any():
                self.last_jump_time, self.last_jump_output = belief.time, worst
            message = (
                f"{model.output_names[worst]} is {abs(sensors['surprise'][worst]):.3g} standard deviations "
                "from its prediction; the state was reinitialized"
            )
            self._add_event(belief.time, "change" if is_relapse else "lost", message)
        if is_relapse:
            self._restart(index, belief)
        else:
            history.replace_belief(index, belief)
            if reason == filtering.UNINITIALIZED or sensors["jumped"].any():
                self._identifier.add_segment(index, belief)
            elif self._is_identifying and not sensors["noisy"].any():
                self._identifier.check_scores([math.inf] * len(self.filter.peaks), index)
            self.continuous_index = index
        sensors["located"] |= is_present
        sensors["accepted"][is_present] = math.nan
        sensors["rejections"] = sensors["jumped"] = sensors["surprise"] = 0

    def _restart(self, index: int, belief: Belief, identification: Identification | None = None) -> None:
        self.history.replace_belief(index, belief)
        self._identifier.restart(index, belief, identification)
        self.continuous_index = index
        self._apply_identification()

    def _add_event(self, time: float, kind: str, message: str) -> None:
        self.events.append(Event(time, kind, message))
        del self.events[:-_MAX_EVENT_COUNT]


def _require_finite_time(time: float) -> None:
    if not math.isfinite(time):
        raise ModelError(f"a sample's time must be a finite number of seconds, not {time}")
