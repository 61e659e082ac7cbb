"""The state machine that decides whether the robot may move. It does no I/O and never blocks."""

import math
from enum import IntEnum

import numpy as np

from ...drivers.interface import Fault, Reading
from ...drivers.wiring.interface import Observation, ParameterMeasurement, Values, WiringTest
from ...solver import Belief
from .limits import ObstacleRegion, SafetyLimits
from .plausibility_monitor import NO_FINDING, Activity, Assessment
from .stop_controller import StopController

_SENSOR_START_TIMEOUT = 3.0  # s after `start`: a ZeroMQ subscription takes time to connect
_RETURN_MARGIN = 0.1  # rad by which a held joint may first move further beyond a limit
_REST_HYSTERESIS = 2.0  # times safety.rest_below
_RELOCATION_TIME = 0.1  # s for the estimator to find the state after a wiring test has set a parameter


class Mode(IntEnum):
    IDLE = 0
    STARTING = 1
    """Waiting for the sensors, or running the wiring test."""
    RUNNING = 2
    STOPPING = 3
    FAULT = 4
    OBSERVING = 5


class Supervisor:
    def __init__(self, limits: SafetyLimits, *, observing: bool = False) -> None:
        self._stop_controller = StopController(limits)
        self.mode = self._inactive_mode = Mode.OBSERVING if observing else Mode.IDLE
        self.fault: Fault | None = None
        """The first cause, latched until `reset`."""
        self.home: Values = {}
        """The states and expressions when the run began."""
        self.wiring_measurement: ParameterMeasurement | None = None
        self.is_wiring_tested = False
        self._wiring_test: WiringTest | None = None
        self._wiring_controls: Values | None = None
        self._is_at_rest = self._is_shutting_down = False
        self._now = self._mode_start_time = 0.0
        self._relocation_end: float | None = None
        self._state: Values = {}
        self._initial_violations: dict[str, float] = {}
        """A held robot's states at its start, until they are inside their limits."""
        self._min_clearances: dict[ObstacleRegion, float] = {}
        """Below zero for an obstacle that the robot has not yet been clear of, so that it can leave."""
        self._sample_times: dict[str, float] = {}
        self._start_passive_test()

    @property
    def limits(self) -> SafetyLimits:
        return self._stop_controller.limits

    @limits.setter
    def limits(self, limits: SafetyLimits) -> None:
        self._stop_controller.limits = limits

    def set_belief(self, belief: Belief) -> None:
        """For the stop controller's gravity compensation."""
        self._stop_controller.belief = belief

    def start(self) -> str | None:
        """Returns the reason if it is refused."""
        if self.mode is Mode.OBSERVING:
            return "this daemon only observes; run it without --observe to let it drive"
        if self.fault:
            return f"a fault is latched ({self.fault.message}); correct it, then `dualctl reset`"
        if self._is_shutting_down:
            return "the daemon is shutting down"
        if self.mode in (Mode.IDLE, Mode.STOPPING):
            self._enter_mode(Mode.STARTING)
        return None

    def stop(self) -> None:
        if self.mode is Mode.RUNNING:
            self._stop_controller.engage()
            self._enter_mode(Mode.STOPPING)
        elif self.mode is Mode.STARTING:
            self._enter_mode(Mode.IDLE)

    def shut_down(self) -> None:
        """Stop permanently. The process should keep ticking while `is_stopping`."""
        self.stop()
        self._stop_controller.start_lowering()
        self._is_shutting_down = True

    def latch_fault(self, fault: Fault) -> None:
        if self.fault is None:
            self.stop()
            self.fault = fault
            self._enter_mode(Mode.FAULT)

    def reset(self) -> None:
        if self.fault:
            self.fault, self.mode = None, self._inactive_mode
            self._stop_controller.reset_hold_position()
            self._start_passive_test()

    @property
    def activity(self) -> Activity:
        if self.mode is Mode.RUNNING:
            return "driving"
        return "observing" if self.mode is Mode.OBSERVING and self._wiring_test is None else "idle"

    @property
    def may_learn(self) -> bool:
        """Whether the robot is taken to move under the reported controls."""
        return self.activity != "idle" or self._relocation_end is not None

    @property
    def is_stopping(self) -> bool:
        return self._stop_controller.is_stopping

    @property
    def fence_center(self) -> Values:
        """The position at the start. Empty if the model has none."""
        return {name: self.home[name] for name in self.limits.position if name in self.home}

    def check_missed_ticks(self, count: int) -> None:
        if count >= self.limits.max_missed and self._is_driving:
            hint = "lengthen loop.period, or qualify this computer with `dualctl latency`"
            limit = f"loop.max_missed is {self.limits.max_missed}"
            self.latch_fault(Fault("overrun", f"{count} ticks in a row were missed, and {limit}; {hint}"))

    def update(
        self, now: float, reading: Reading, state: Values, assessment: Assessment = NO_FINDING
    ) -> None:
        """`state` holds the values of the states and of the expressions."""
        self._now, self._state = now, state
        for sample in reading.outputs:
            for name, value in sample.values.items():
                if math.isfinite(value):
                    self._sample_times[name] = now
        self._stop_controller.update(now, reading, state)
        if fault := reading.fault or (assessment.fault if self.mode is not Mode.OBSERVING else None):
            self.latch_fault(fault)
        if self._wiring_test:
            self._advance_wiring_test(self._wiring_test, Observation(now, reading))
        elif self._relocation_end is not None:
            if now >= self._relocation_end:
                self._finish_wiring_test()
        elif self.mode is Mode.STARTING:
            self._begin_run()
        elif assessment.fault:  # an observer has nothing to stop, and starts again
            self._start_passive_test()
        if self._is_driving and (fault := self._find_sensor_timeout() or self._find_limit_violation()):
            self.latch_fault(fault)
        if self._has_unmeasured_joint():
            self._stop_controller.release()
        if self.mode is Mode.STOPPING and not self.is_stopping:
            self.mode = Mode.IDLE

    def limit_controls(self, requested: Values | None, assessment: Assessment = NO_FINDING) -> Values | None:
        """The controls to send. None keeps the motors off."""
        if self.mode is Mode.RUNNING and requested and not math.isfinite(sum(requested.values())):
            self.latch_fault(
                Fault("planner", f"the policy gave controls that are not finite: {dict(requested)}")
            )
        if self.mode is Mode.RUNNING and requested:
            self._stop_controller.release()
            requested = _apply_assessment(requested, assessment, list(self.limits.control_limits))
            threshold = self.limits.rest_below * (_REST_HYSTERESIS if self._is_at_rest else 1)
            self._is_at_rest = max(map(abs, requested.values())) < threshold
            controls = {} if self._is_at_rest else requested
        elif self.mode is Mode.STARTING and self._wiring_controls is not None:
            controls = self._wiring_controls
        else:
            controls = self._stop_controller.compute_controls()
        if controls is None:
            return None
        limits = self.limits.control_limits.items()
        return {name: min(max(controls.get(name, 0.0), low), high) for name, (low, high) in limits}

    @property
    def _is_driving(self) -> bool:
        return self.mode is Mode.RUNNING or (self.mode is Mode.STARTING and self._wiring_controls is not None)

    def _begin_run(self) -> None:
        if fault := self._find_sensor_timeout():
            if self._now - self._mode_start_time > _SENSOR_START_TIMEOUT:
                self.latch_fault(fault)
            return
        limits, is_held = self.limits, self._stop_controller.is_holding
        self.home, self.is_wiring_tested = self._state, is_held
        self._initial_violations = {name: self.home[name] for name in limits.value_limits} if is_held else {}
        self._min_clearances = {}
        # A robot that is being held has shown its wiring to be right, and an open-loop pulse would drop it.
        test = (
            None
            if is_held
            else limits.wiring_tests.create_test(self._now, limits.measure_clearance(self._state))
        )
        if test is None:
            self._enter_mode(Mode.RUNNING)
            return
        self._stop_controller.release()
        self._wiring_test = test
        self._advance_wiring_test(test, None)

    def _start_passive_test(self) -> None:
        if self.mode is Mode.OBSERVING and (test := self.limits.wiring_tests.create_passive_test()):
            self._wiring_test, self.is_wiring_tested = test, False
            next(test)

    def _advance_wiring_test(self, test: WiringTest, observation: Observation | None) -> None:
        try:
            self._wiring_controls = test.send(observation) if observation else next(test)
        except StopIteration as end:
            (fault, self.wiring_measurement), self._wiring_test = end.value, None
            self.is_wiring_tested = fault is None
            if fault:
                self.latch_fault(fault)
            elif self.mode is Mode.STARTING and self.wiring_measurement:
                self._wiring_controls, self._relocation_end = {}, self._now + _RELOCATION_TIME - 1e-9
            elif self.mode is Mode.STARTING:
                self._finish_wiring_test()

    def _finish_wiring_test(self) -> None:
        self.home = {**self._state, **self.fence_center}  # the test does not end where it began
        self._enter_mode(Mode.RUNNING)

    def _has_unmeasured_joint(self) -> bool:
        """Whether some joint could be braked only by prediction, which is worse than not braking."""
        limits = self.limits
        for joint in limits.joints.values():
            names = [joint.position] if joint.position in limits.outputs else limits.outputs
            if all(self._get_sample_age(name) > limits.timeouts[name] for name in names):
                return True
        return False

    def _get_sample_age(self, output: str) -> float:
        return self._now - self._sample_times.get(output, -math.inf)

    def _find_sensor_timeout(self) -> Fault | None:
        for name in self.limits.required_outputs:
            if (age := self._get_sample_age(name)) > (timeout := self.limits.timeouts[name]):
                duration = f"for {age:.2f} s (the limit is {timeout:g} s)" if age < math.inf else "yet"
                hint = (
                    "check that the sensor is connected, that its bridge or peer is running, and the endpoint"
                )
                return Fault("sensor", f"no sample of {name} {duration}; {hint}")
        return None

    def _find_limit_violation(self) -> Fault | None:
        limits, state = self.limits, self._state
        # Until the marker's offset is learned, the position is less certain than the clearance that a wiring
        # test keeps.
        is_position_known = self.mode is not Mode.STARTING
        for name, (low, high) in limits.value_limits.items():
            if name in limits.position and not is_position_known:
                continue
            if low <= state[name] <= high:
                self._initial_violations.pop(name, None)
            elif not self._is_returning(name, low, high):
                return Fault("limit", f"{name} is {state[name]:.4g}, outside its limits {low:g} to {high:g}")
        if limits.fence is not None:
            distance = math.hypot(*(state[name] - self.home[name] for name in limits.position))
            if not distance <= limits.fence:
                message = f"the robot is {distance:.3g} m from its start; task.fence is {limits.fence:g} m"
                hint = ". It has hardly moved, so check mocap.unit" if self.mode is Mode.STARTING else ""
                return Fault("fence", message + hint)
        return self._find_obstacle_violation() if limits.obstacles and is_position_known else None

    def _find_obstacle_violation(self) -> Fault | None:
        point = [self._state[name] for name in self.limits.position]
        previous, self._min_clearances = self._min_clearances, {}
        for number, obstacle in enumerate(self.limits.obstacles, 1):
            clearance, min_clearance = obstacle.measure_clearance(point), previous.get(obstacle, -math.inf)
            if not clearance >= min_clearance:
                position = ", ".join(f"{name} = {self._state[name]:.4g}" for name in self.limits.position)
                return Fault("obstacle", f"{position} is inside entry {number} of task.obstacles")
            if clearance >= 0:
                min_clearance = max(min_clearance, min(clearance - obstacle.exit_margin, 0.0))
            self._min_clearances[obstacle] = min_clearance
        return None

    def _is_returning(self, name: str, low: float, high: float) -> bool:
        initial = self._initial_violations.get(name)
        if initial is None or low <= initial <= high:
            return False
        return min(low, initial - _RETURN_MARGIN) <= self._state[name] <= max(high, initial + _RETURN_MARGIN)

    def _enter_mode(self, mode: Mode) -> None:
        self.mode, self._mode_start_time = mode, self._now
        self._wiring_test = self._wiring_controls = self._relocation_end = None


def _apply_assessment(controls: Values, assessment: Assessment, names: list[str]) -> Values:
    """Clip to the monitor's bounds, then add its dither."""
    if assessment.bounds is None and assessment.dither is None:
        return controls
    values = np.array([controls.get(name, 0.0) for name in names])
    if assessment.bounds is not None:
        values = np.clip(values, *assessment.bounds)
    if assessment.dither is not None:
        values += assessment.dither
    return dict(zip(names, values.tolist(), strict=True))
