"""Stops the robot without the planner and, where there are encoders, without the estimator."""

import math

from ...drivers.interface import Reading
from ...drivers.wiring.interface import Values
from ...solver import Belief
from .limits import SPEED_FILTER_TIME, SafetyLimits

_STOP_DURATIONS = {"zero": 0.05, "damp": 1.0, "hold": 0.5}  # s
_LOWERING_DURATION = 3.0  # s
_SETTLED_SPEED = 0.15  # rad/s
_MAX_SPRING_RATIO = 3.0  # times the error at which the spring reaches the control's limit
_MAX_GAP_TICKS = 5


class _Encoder:
    def __init__(self, time: float, position: float) -> None:
        self.time, self.position, self.speed = time, position, 0.0

    def add_sample(self, time: float, position: float, is_angle: bool) -> None:
        if (duration := time - self.time) > 0:
            change = (
                math.remainder(position - self.position, math.tau) if is_angle else position - self.position
            )
            self.speed += (change / duration - self.speed) * min(duration / SPEED_FILTER_TIME, 1.0)
            self.time, self.position = time, self.position + change


class StopController:
    """For each joint, u = stiffness * (hold position - position) - damping * speed.

    A model with `holding_controls`, such as gravity compensation, adds those of the hold position.
    """

    def __init__(self, limits: SafetyLimits) -> None:
        self.limits = limits
        self.belief: Belief | None = None
        """The newest, whose parameters give the holding controls."""
        self._encoders: dict[str, _Encoder] = {}
        self._state: Values = {}
        self._hold_state: Values | None = None
        self._now = self._start_time = self._last_motion_time = 0.0
        self._is_lowering = False

    def update(self, now: float, reading: Reading, state: Values) -> None:
        self._now, self._state = now, state
        for joint in self.limits.encoder_joints:
            name = joint.position
            for time, outputs in reading.outputs:
                if math.isfinite(position := outputs.get(name, math.nan)):
                    if name not in self._encoders:
                        self._encoders[name] = _Encoder(time, position)
                    self._encoders[name].add_sample(time, position, self.limits.outputs[name].angle)
            if encoder := self._encoders.get(name):
                # In a gap the spring continues to bear the load, but a stale speed would drive the joint.
                is_recent = now - encoder.time < _MAX_GAP_TICKS * self.limits.period
                self._state = {**self._state, name: encoder.position, joint.speed: is_recent * encoder.speed}
        joints = self.limits.joints.values()
        if self._is_lowering and any(abs(self._state[joint.speed]) > _SETTLED_SPEED for joint in joints):
            self._last_motion_time = now
        if self.is_holding and self._compute_spring_ratio() > _MAX_SPRING_RATIO:
            self.release()  # overloaded, switched off, or pushing the wrong way

    def engage(self) -> None:
        self._hold_state, self._start_time = self._state, self._now

    def release(self) -> None:
        self._hold_state = None

    def reset_hold_position(self) -> None:
        """The motors may have been off, and must not pull the joints back abruptly when they return."""
        if self.is_holding and self._compute_spring_ratio() > 1:
            self._hold_state = self._state

    def start_lowering(self) -> None:
        """The process is about to end, so let held joints descend on their dampers.

        A compensated arm stays where it is, for its brakes or servos to take over.
        """
        if self.is_holding and not (self.belief and self.belief.model.holding_controls):
            self._is_lowering, self._start_time = True, self._now

    @property
    def is_holding(self) -> bool:
        return self._hold_state is not None and self.limits.stop == "hold" and not self._is_lowering

    @property
    def is_stopping(self) -> bool:
        """Whether the robot may still be coming to rest."""
        if self._hold_state is None:
            return False
        duration = _STOP_DURATIONS[self.limits.stop]
        is_descending = self._is_lowering and self._now - self._last_motion_time < duration
        return self._now - self._start_time < (_LOWERING_DURATION if is_descending else duration)

    def compute_controls(self) -> Values | None:
        if self.limits.stop == "zero" or not (self.is_holding or self.is_stopping):
            return None
        springs = self._compute_spring_efforts() if self.is_holding else {}
        offsets = self._compute_holding_controls()
        controls = {
            name: offsets.get(name, 0.0) + springs.get(name, 0.0) - joint.damping * self._state[joint.speed]
            for name, joint in self.limits.joints.items()
        }
        return controls if math.isfinite(sum(controls.values())) else None

    def _compute_holding_controls(self) -> Values:
        if not (self.belief and (model := self.belief.model).holding_controls):
            return {}
        state, y = self._hold_state if self.is_holding else self._state, self.belief.mean.copy()
        y[: len(model.states)] = [(state or self._state)[name] for name in model.state_names]
        return dict(zip(model.control_names, model.holding_controls(y).tolist(), strict=True))

    def _compute_spring_efforts(self) -> Values:
        target, joints = self._hold_state or self._state, self.limits.joints.items()
        return {
            name: joint.stiffness * (target[joint.position] - self._state[joint.position])
            for name, joint in joints
        }

    def _compute_spring_ratio(self) -> float:
        """The largest spring effort, over its control's limit."""
        efforts = self._compute_spring_efforts().items()
        return max(abs(effort) / self.limits.get_max_effort(name) for name, effort in efforts)
