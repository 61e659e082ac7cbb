"""Detects a new payload on an arm that holds still, where static friction hides it from the estimator.

Friction only dissipates. So if the model's gravity is right, the effort beyond it does positive work on each
joint, apart from the kinetic energy that it takes out. Negative work means that the load has changed.
"""

import math
from collections import deque
from collections.abc import Mapping

import numpy as np

from ...solver import Belief, Estimate, Estimator
from ...solver.estimation.estimator import Event
from ...solver.modeling.rigid_body.model import RigidBodyModel

_INTERVAL, _INTERVAL_COUNT = 0.1, 10  # s; the window holds this many
_MAX_SPEED = 0.3  # rad/s or m/s; faster motion is the estimator's to judge
_MIN_DISPLACEMENT = 8.0  # standard deviations of the encoder's noise
_EFFORT_MARGIN = 0.003  # of the effort limit
_SIGNIFICANT_STDS = 3.0
_CHANGE_MESSAGE = "the arm yields to a load that it was not calibrated with; learning again"


class HoldMonitor:
    def __init__(self, model: RigidBodyModel) -> None:
        self.payload_names = [name for name in model.regressor.payload_names if name in model.parameter_names]
        self._indices = [j for j, joint in enumerate(model.tree.joints) if joint.actuation != "passive"]
        self._inertias = (model.scales.armatures + model.scales.locked_inertias)[self._indices]
        self._margins = _EFFORT_MARGIN * model.scales.efforts[self._indices]
        self._window: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_INTERVAL_COUNT + 1)
        """Each interval's mean positions, and its mean efforts beyond the holding ones."""
        self._samples: list[list[float]] = []
        self._end_time = -math.inf
        self._mass_at_alarm: Estimate | None = None

    def update(self, estimator: Estimator, belief: Belief, controls: Mapping[str, float] | None) -> None:
        """Call it on each tick. `controls` are None unless the task drives the robot and learning is on."""
        is_settled = (estimator.was_calibrated or estimator.mismatch) and not estimator.is_change_suspected
        if not (controls and self.payload_names and is_settled):
            self._reset()
        elif self._detect_change(belief, controls):
            estimator.reopen(self.payload_names)
            estimator.events.append(Event(belief.time, "change", _CHANGE_MESSAGE))

    def _reset(self) -> None:
        self._window.clear()
        self._samples.clear()

    def _detect_change(self, belief: Belief, controls: Mapping[str, float]) -> bool:
        model, count = belief.model, len(belief.model.outputs)
        assert isinstance(model, RigidBodyModel)
        if not self._samples:
            self._end_time = belief.time + _INTERVAL
        self._samples.append([*belief.mean[:count].tolist(), *controls.values()])
        if belief.time < self._end_time:
            return False
        y = belief.mean.copy()
        y[:count], mean_controls = np.split(np.mean(self._samples, axis=0), [count])
        self._samples.clear()
        self._window.append((y[self._indices], model.compute_excess_efforts(y, mean_controls)))
        if len(self._window) <= _INTERVAL_COUNT:
            return False
        if previous := self._mass_at_alarm:
            mass, self._mass_at_alarm = belief.parameters[self.payload_names[0]], None
            if abs(mass.value - previous.value) < _SIGNIFICANT_STDS * math.hypot(mass.std, previous.std):
                self._margins = 2 * self._margins  # a model's error must not restart probing forever
        if not self._has_negative_work(model, belief):
            return False
        self._mass_at_alarm = belief.parameters[self.payload_names[0]]
        self._reset()
        return True

    def _has_negative_work(self, model: RigidBodyModel, belief: Belief) -> bool:
        positions, efforts = map(np.array, zip(*self._window, strict=True))
        steps = np.diff(positions, axis=0)
        speeds, noise = np.abs(steps).max(axis=0) / _INTERVAL, np.array([o.noise for o in model.outputs])
        has_moved = np.abs(steps.sum(axis=0)) > _MIN_DISPLACEMENT * noise[self._indices]
        # The kinetic energy of any joint can pass to any other.
        work = (steps * (efforts[1:] + efforts[:-1]) / 2).sum(axis=0) + self._inertias @ speeds**2
        opposing_efforts = -work / np.abs(steps).sum(axis=0).clip(1e-12) * has_moved
        if speeds.max() > _MAX_SPEED or not (opposing_efforts > self._margins).any():
            return False
        return bool(
            (opposing_efforts > self._margins + _SIGNIFICANT_STDS * self._compute_stds(model, belief)).any()
        )

    def _compute_stds(self, model: RigidBodyModel, belief: Belief) -> np.ndarray:
        """Of the holding efforts, as far as the payload's mass and moments cause them."""
        assert model.holding_controls
        indices = [len(model.states) + model.parameter_names.index(name) for name in self.payload_names[:4]]
        controls = model.holding_controls(belief.mean)
        slopes = np.array(
            [
                model.compute_excess_efforts(belief.mean + unit, controls)
                for unit in np.eye(model.size)[indices]
            ]
        )
        return np.sqrt(np.abs((slopes * (belief.covariance[np.ix_(indices, indices)] @ slopes)).sum(axis=0)))
