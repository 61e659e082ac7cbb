"""What chooses the controls while the robot runs."""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ...drivers.interface import Fault
from ...solver import Belief, Planner
from ...solver.identification.priors import get_variance_indices
from ...solver.modeling.expressions import get_expression_tolerances, linearize_expressions
from ...solver.planning.policy import Policy
from ...solver.planning.problem import Problem

_UNMET_TOLERANCE_RATIO = 1.25  # just above the planner's hysteresis


class ControlOutput(NamedTuple):
    controls: Mapping[str, float] | None
    policy_age: float = 0.0
    """Seconds since the belief that the policy was planned from."""
    finished: bool = False
    fault: Fault | None = None


class ControlLaw(Protocol):
    def restart(self, home: Mapping[str, float]) -> None:
        """A run begins. A state that `home` leaves out is at home in the first belief."""

    def apply_tuning(self, problem: Problem) -> None: ...

    def compute_controls(self, belief: Belief) -> ControlOutput: ...


class PlanningConditions(NamedTuple):
    """What the monitor and the estimator tell the planner besides the belief."""

    control_bounds: np.ndarray | None = None
    may_probe: bool = True
    min_variances: np.ndarray | None = None
    """Of the parameters' coordinates, so that probing continues until a tolerance is validated."""
    noise_variances: np.ndarray | None = None
    unmet_expressions: Sequence[str] = ()
    """Those whose tolerance is not yet validated."""


class PlanningControlLaw:
    """`compute_controls` queues the newest belief for `run_planner`, and evaluates its newest policy.

    Each handover is one assignment of a finished object, which the GIL orders on any processor.
    """

    def __init__(self, planner: Planner, *, inline: bool, interval: float = 0.0, period: float = 0.0) -> None:
        """If not `inline`, another thread must call `run_planner`. Replans are `interval` (s) apart."""
        self._interval, self._period = interval, period
        self.planner, self._inline = planner, inline
        self.conditions, self.plan_count = PlanningConditions(), 0
        self._problem = self._planned_problem = planner.problem
        self._run_index, self._run_start_time = 0, math.nan
        self._home: Mapping[str, float] = {}
        self._request: tuple[int, Belief] | None = None
        self._served_request: tuple[int, Belief | None] = 0, None
        self._result: tuple[int, Policy | None] = 0, None

    @property
    def policy(self) -> Policy | None:
        run_index, policy = self._result
        return policy if run_index == self._run_index else None

    @property
    def has_request(self) -> bool:
        return self._request is not None and self._request is not self._served_request

    def restart(self, home: Mapping[str, float]) -> None:
        self._home, self._run_index, self._run_start_time = home, self._run_index + 1, math.nan

    def apply_tuning(self, problem: Problem) -> None:
        self._problem = problem

    def compute_controls(self, belief: Belief) -> ControlOutput:
        if self._is_replan_due(belief.time):
            self._request = self._run_index, belief
            if self._inline:
                self.run_planner(math.inf)
        if math.isnan(self._run_start_time):
            self._run_start_time = belief.time
        policy, planner = self.policy, self.planner
        age = belief.time - (policy.start if policy else self._run_start_time)
        controls = policy.controls(belief.time, belief.mean) if policy else None
        if controls or (policy is None and age < max(planner.horizon * planner.step, 1.0)):
            return ControlOutput(controls, age)
        if policy and planner.mode != "receding":
            return ControlOutput(None, age, finished=True)
        cause = (
            "its costs are not finite; check the model" if planner.failed else "it is too slow or has hung"
        )
        return ControlOutput(None, age, fault=Fault("planner", f"no new plan for {age:.2f} s: {cause}"))

    def run_planner(self, deadline: float) -> None:
        request, (bounds, may_probe, min_variances, noise, unmet_expressions) = self._request, self.conditions
        if request is None or request is self._served_request:
            return
        run_index, belief = request
        self._update_problem(self._problem, noise)
        if run_index != self._served_request[0]:
            self.planner.restart(self._home)
        self._served_request = request
        if min_variances is not None:
            belief, indices = (
                Belief(belief.model, belief.time, belief.packed.copy()),
                get_variance_indices(belief),
            )
            pairs = zip(belief.model.parameters, self._problem.fixed_weights, strict=True)
            is_tolerance_driven = [
                weight is None or parameter.tolerance is not None for parameter, weight in pairs
            ]
            belief.packed[indices] = np.maximum(belief.packed[indices], min_variances * is_tolerance_driven)
        if unmet_expressions:
            belief = inflate_expression_variances(belief, unmet_expressions)
        # A single plan outlasts the bounds, which the supervisor applies in any case.
        bounds = None if self.planner.mode == "basic" else bounds
        deadline += max(self._interval - self._period, 0.0) * (self.policy is not None)
        policy = self.planner.plan(belief, deadline, control_bounds=bounds, probing=may_probe)
        if policy and policy is not self._result[1]:
            self._result = run_index, policy
            self.plan_count += 1

    def _is_replan_due(self, time: float) -> bool:
        if not self._interval or self._request is None or self.policy is None:
            return True
        elapsed = time - self._request[1].time
        return self._problem is not self._planned_problem or elapsed >= self._interval - self._period / 2

    def _update_problem(self, problem: Problem, noise: np.ndarray | None) -> None:
        if problem is not self._planned_problem or (
            noise is not None and noise is not self.planner.problem.noise
        ):
            self._planned_problem, problem = problem, copy.copy(problem)
            problem.noise = problem.noise if noise is None else noise
            self.planner.problem = problem


def inflate_expression_variances(belief: Belief, names: Sequence[str]) -> Belief:
    """`belief`, with the named expressions' standard deviations raised to just above their tolerances.

    For a gradient g, P grows along P g only. That leaves every quantity that is independent of g'y as it was.
    """
    model, P, tolerances = belief.model, belief.covariance, get_expression_tolerances(belief.model)
    gradients = linearize_expressions(belief)[1]
    gradients[:, : len(model.states)] = 0
    for name, g in zip(model.expression_names, gradients, strict=True):
        if name in names and name in tolerances:
            direction, min_variance = P @ g, (_UNMET_TOLERANCE_RATIO * tolerances[name]) ** 2
            if 0 < (variance := g @ direction) < min_variance:
                P += (min_variance - variance) / variance**2 * np.outer(direction, direction)
    return Belief.from_moments(model, belief.time, belief.mean, P)
