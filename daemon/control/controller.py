"""One tick of control, on any clock. It holds no socket and reads no clock."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

from ...config.schema import Config
from ...drivers.interface import Fault, Reading
from ...solver import Belief, Estimate, Estimator, Model, Nuisance, Planner, Task, evaluate_expressions
from ...solver.estimation.estimator import Event
from ...solver.identification.nuisance import TERM_KINDS, NuisanceEstimates
from ...solver.modeling.rigid_body.model import RigidBodyModel
from ...solver.planning.information_weights import get_tolerances
from ...solver.planning.problem import Problem
from ..safety.limits import SafetyLimits
from ..safety.plausibility_monitor import NO_FINDING, Assessment, PlausibilityMonitor
from ..safety.supervisor import Mode, Supervisor
from .builders import (
    apply_constants,
    build_model,
    build_planner,
    build_task,
    get_planner_step,
    load_declared_model,
)
from .control_laws import ControlLaw, ControlOutput, PlanningConditions, PlanningControlLaw
from .hold_monitor import HoldMonitor
from .identification_scheduler import IdentificationScheduler
from .learning_gate import LearningGate
from .moving_average import MovingAverage
from .probing_pauses import ProbingPauses
from .quaternion_signs import QuaternionSigns
lazy from .trained_policy_law import TrainedPolicyControlLaw

_MAX_POLICY_AGE_TICKS = 2.5
_LOAD_SETTLING_TIME = 0.15  # s in which an arm catches its unknown load, before it probes
_NO_OUTPUT = ControlOutput(None)


class Tuning(NamedTuple):
    """The objects derived from a config that can be replaced between two ticks."""

    config: Config
    model: Model
    problem: Problem
    limits: SafetyLimits


class Tick(NamedTuple):
    """The inputs and results of one step."""

    time: float
    mode: Mode
    fault: Fault | None
    reading: Reading
    belief: Belief
    parameters: Mapping[str, Estimate]
    calibrated: bool
    mismatch: str | None
    nuisance: NuisanceEstimates
    is_plausible: bool
    """The outputs have responded to the controls, and no failure or change is suspected."""
    surprises: Mapping[str, float]
    """Each output's last innovation, in standard deviations."""
    controls: Mapping[str, float] | None
    policy_age: float
    fallback: bool
    fit_installed: bool
    events: list[Event]
    expressions: Mapping[str, Estimate] = {}
    """At `belief`, under the controls that acted until this tick."""


class Controller:
    """Call every method but `build_tuning` from one thread."""

    def __init__(
        self,
        config: Config,
        *,
        declared_model: Model | None = None,
        prior: Belief | None = None,
        saved_nuisance: NuisanceEstimates | None = None,
        control_law: ControlLaw | None = None,
        threaded: bool = False,
        observing: bool = False,
    ) -> None:
        """Unless `threaded`, planning and fitting run within `step`, so that a seed fixes the run."""
        self._declared_model = apply_constants(config, declared_model or load_declared_model(config))
        self._planner: Planner | None = None
        self.tuning, self.saved_nuisance = self.build_tuning(config), saved_nuisance or {}
        step = get_planner_step(config, self.tuning.model)
        self.estimator = Estimator(
            self.tuning.model,
            step,
            prior,
            nuisance=build_nuisance(config),
            saved_nuisance=saved_nuisance,
            fit_inline=False,
        )
        self.identification = IdentificationScheduler(inline=not threaded)
        self.control_law = control_law or _create_control_law(self.tuning, inline=not threaded)
        if isinstance(self.control_law, PlanningControlLaw):
            self._planner = self.control_law.planner
        self.supervisor = Supervisor(self.tuning.limits, observing=observing)
        # A simulated plant is the model itself: it has no wiring, and nobody moves it by hand.
        is_real = config.driver.kind != "simulated" or bool(config.safety.nudge or config.safety.stray)
        self._monitor = PlausibilityMonitor(self.estimator, step, config.loop.period) if is_real else None
        model = self.tuning.model
        self._hold_monitor = HoldMonitor(model) if isinstance(model, RigidBodyModel) else None
        self._learning_gate = LearningGate(self.estimator, is_open=not is_real)
        self._tune_estimator()
        self.belief, self._average = self.estimator.belief(), MovingAverage()
        self._last_controls = self.tuning.model.neutral_controls.tolist()
        self._expressions, self._evaluated_belief = evaluate_expressions(self.belief), self.belief
        self._quaternion_signs = QuaternionSigns(self.tuning.model)
        self._run_home: Mapping[str, float] | None = None
        self._probing_start_time, self._pauses = 0.0, ProbingPauses(step)
        self._last_step = 0.0, Reading(), NO_FINDING, None, _NO_OUTPUT, False
        self._reported_states: dict[str, str] = {}

    def warm_up(self) -> None:
        """Compile or load all that a step can need."""
        self.estimator.warm_up()
        if isinstance(self.control_law, PlanningControlLaw):
            self.control_law.planner.warm_up()
        else:
            self.control_law.compute_controls(Belief.prior(self.tuning.model))

    def step(self, now: float, reading: Reading) -> Mapping[str, float] | None:
        """The controls to send, or None to keep the motors off."""
        fit_installed = self.identification.install_result(self.estimator)
        reading = self._quaternion_signs.align_reading(reading)
        belief, predictions = self._run_filter(now, reading)
        assessment = self._assess_plausibility(reading, belief, predictions)
        self.supervisor.update(now, reading, self._evaluate_values(belief, reading), assessment)
        self.belief = self._gate_learning(self.estimator.hold_parameters(belief), assessment)
        self.supervisor.set_belief(self.belief)
        output = (
            self._run_control_law(now, assessment) if self.supervisor.mode is Mode.RUNNING else _NO_OUTPUT
        )
        controls = self.supervisor.limit_controls(output.controls, assessment)
        if self._hold_monitor:
            section = self.tuning.config.estimator
            is_learning = self.supervisor.mode is Mode.RUNNING and section.learning and section.robust
            self._hold_monitor.update(self.estimator, self.belief, controls if is_learning else None)
        self._last_step = now, reading, assessment, controls, output, fit_installed
        return controls

    def build_tick(self) -> Tick:
        """The last step's record. It is built apart from `step`, so that the controls are sent sooner."""
        now, reading, assessment, controls, output, fit_installed = self._last_step
        (config, model, _, _), estimator, supervisor = self.tuning, self.estimator, self.supervisor
        estimates = self.belief.parameters
        expressions = self._expressions
        if expressions and self.belief is not self._evaluated_belief:
            expressions = evaluate_expressions(self.belief, self._last_controls)
        calibrated = all(estimator.get_met_tolerances(estimates))
        max_policy_age = _MAX_POLICY_AGE_TICKS * max(config.loop.period, config.planner.interval)
        is_stale = output.policy_age > max_policy_age and config.planner.mode != "basic"
        is_suspect = (
            assessment.is_suspicious or estimator.is_change_suspected or estimator.sensors["noisy"].any()
        )
        return Tick(
            time=now,
            mode=supervisor.mode,
            fault=supervisor.fault,
            reading=reading,
            belief=self.belief,
            parameters=self._average.update(estimates, config.estimator.average),
            calibrated=calibrated,
            mismatch=estimator.mismatch,
            nuisance=estimator.nuisance,
            is_plausible=assessment.is_verified and not is_suspect,
            surprises=dict(zip(model.output_names, estimator.sensors["surprise"].tolist(), strict=True)),
            controls=controls,
            policy_age=output.policy_age,
            fallback=supervisor.mode is Mode.RUNNING and (is_stale or output.controls is None),
            fit_installed=fit_installed,
            events=self._collect_events(now, calibrated),
            expressions=expressions,
        )

    def build_tuning(self, config: Config, **task_changes: object) -> Tuning:
        """Check a config against the model, for `apply_tuning`. It is slow, and any thread may call it."""
        model = build_model(config, self._declared_model)
        task: Task = dataclasses.replace(build_task(config, model), **task_changes)
        problem = Problem(model, task, get_planner_step(config, model))
        if self._planner:
            self._planner.prepare_problem(problem)
        return Tuning(config, model, problem, SafetyLimits(config, model))

    def apply_tuning(self, tuning: Tuning) -> None:
        """Keys that size or compile anything must be unchanged. The estimates are kept."""
        self.tuning, self.supervisor.limits = tuning, tuning.limits
        self._tune_estimator()
        self.control_law.apply_tuning(tuning.problem)

    def _run_filter(self, now: float, reading: Reading) -> tuple[Belief, list[float]]:
        """The belief and, if `safety.stray` needs them, the output predictions before the samples."""
        estimator = self.estimator
        for time, controls in reading.controls:
            estimator.apply(time, controls)
        needs_predictions = self.tuning.config.safety.stray and self._learning_gate.is_open
        predictions = estimator.predict_outputs(now) if needs_predictions else []
        for time, outputs in reading.outputs:
            estimator.observe(time, outputs)
        belief = estimator.get_control_belief(now)
        self.identification.request_job(estimator)
        return belief, predictions

    def _evaluate_values(self, belief: Belief, reading: Reading) -> dict[str, float]:
        """The states and expressions, by name."""
        if not self._expressions:
            return belief.state
        for _, controls in reading.controls:
            pairs = zip(belief.model.control_names, self._last_controls, strict=True)
            self._last_controls = [controls.get(name, previous) for name, previous in pairs]
        self._expressions, self._evaluated_belief = evaluate_expressions(belief, self._last_controls), belief
        return belief.state | {name: estimate.value for name, estimate in self._expressions.items()}

    def _assess_plausibility(self, reading: Reading, belief: Belief, predictions: list[float]) -> Assessment:
        supervisor = self.supervisor
        if supervisor.activity == "driving" and self.estimator.events:
            for event in self.estimator.events:
                if (
                    event.kind == "diverged"
                    and event.time > belief.time - self.tuning.config.safety.sensor_timeout
                ):
                    return Assessment(Fault("model", event.message))
        if self._monitor is None:
            return NO_FINDING
        return self._monitor.assess(
            reading,
            belief,
            supervisor.activity if self._learning_gate.is_open else "idle",
            is_wiring_tested=supervisor.is_wiring_tested,
            stray_limits=self.tuning.config.safety.stray,
            predictions=predictions,
        )

    def _gate_learning(self, belief: Belief, assessment: Assessment) -> Belief:
        """Returns the belief to continue with."""
        gate, supervisor, estimator = self._learning_gate, self.supervisor, self.estimator
        fault = assessment.fault or supervisor.fault
        if self._monitor is None:
            return belief
        if gate.is_open and supervisor.may_learn and not fault:
            if not (assessment.is_suspicious or estimator.is_change_suspected):
                gate.add_checkpoint(belief)
            return belief
        if gate.is_open:
            gate.close()
            if fault:
                gate.roll_back(fault, belief.time - assessment.fault_age)
            if assessment.fault and not supervisor.fault:
                estimator.events.append(Event(belief.time, "stray", assessment.fault.message))
        else:
            estimator.events.clear()  # an idle robot may be moved by hand
            if not supervisor.may_learn:
                return belief
            measurement = supervisor.wiring_measurement if self.tuning.config.estimator.learning else None
            estimator.events += filter(None, [gate.open(belief, measurement)])
        self._tune_estimator()
        return estimator.belief(belief.time)

    def _run_control_law(self, now: float, assessment: Assessment) -> ControlOutput:
        supervisor, estimator, control_law = self.supervisor, self.estimator, self.control_law
        if self._run_home is not supervisor.home:
            self._run_home = supervisor.home
            self._probing_start_time = now + _LOAD_SETTLING_TIME * bool(self.tuning.model.holding_controls)
            state_names = self.tuning.model.state_names
            control_law.restart(
                {name: value for name, value in supervisor.fence_center.items() if name in state_names}
            )
        if isinstance(control_law, PlanningControlLaw):
            is_waiting = estimator.is_change_suspected and estimator.was_calibrated
            is_waiting |= self._pauses.is_paused(
                now, is_probing="bias" in estimator.nuisance and not estimator.was_calibrated
            )
            control_law.conditions = PlanningConditions(
                assessment.bounds,
                now >= self._probing_start_time and not (estimator.mismatch or is_waiting),
                estimator.get_unvalidated_variances(),
                estimator.filter.noise,
                estimator.get_unmet_expressions(),
            )
        delay = self.tuning.config.driver.delay + estimator.command_delay
        output = control_law.compute_controls(
            estimator.get_control_belief(now + delay)
            if delay or estimator.is_change_suspected
            else self.belief
        )
        if output.fault:
            supervisor.latch_fault(output.fault)
        elif output.finished:
            supervisor.stop()
        return output

    def _tune_estimator(self) -> None:
        config, model, problem, _ = self.tuning
        section, learning = config.estimator, config.estimator.learning and self._learning_gate.is_open
        self.estimator.tune(
            model,
            robust=section.robust,
            gate=section.gate,
            learning=learning,
            tolerances=get_tolerances(problem),
        )

    def _collect_events(self, now: float, calibrated: bool) -> list[Event]:
        events, self.estimator.events = self.estimator.events, []
        fault, flags = self.supervisor.fault, self.estimator.sensors["noisy"].tolist()
        names = [
            name for name, is_noisy in zip(self.tuning.model.output_names, flags, strict=True) if is_noisy
        ]
        states = {
            "mode": self.supervisor.mode.name.lower(),
            "fault": f"{fault.cause}: {fault.message}" if fault else "",
            "calibrated": "every tolerance is met" if calibrated else "",
            "noisy": f"{', '.join(names)}: far noisier than estimated so far" if names else "",
        }
        if states != self._reported_states:
            events += [
                Event(now, *item) for item in states.items() - self._reported_states.items() if item[1]
            ]
            self._reported_states = states
        return sorted(events)


def build_nuisance(config: Config) -> Nuisance:
    """The paper's plain EKF estimates no terms, but uses those that are fixed."""
    options = config.estimator.model_dump(include={*TERM_KINDS, "correlation_time", "noise"})
    if not config.estimator.robust:
        options = {kind: option is not True and option for kind, option in options.items()}
    return Nuisance(**options, min_delay=-config.driver.delay)


def _create_control_law(tuning: Tuning, *, inline: bool) -> ControlLaw:
    if policy_path := tuning.config.planner.policy:
        return TrainedPolicyControlLaw(policy_path, tuning.problem, tuning.config.loop.period)
    config = tuning.config
    return PlanningControlLaw(
        build_planner(config, tuning.model),
        inline=inline,
        interval=config.planner.interval,
        period=config.loop.period,
    )
