"""Builds the `plan` message on the planner's thread, for the telemetry and the recorder."""

import logging
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..solver.planning.policy import Policy
from ..solver.planning.problem import Problem
from ..solver.planning.summary import PlanSummary
from .control.control_laws import PlanningControlLaw
from .control.controller import Controller

log = logging.getLogger("dualctl")

_SAMPLE_INTERVAL = 0.1  # s


class PlanSampler:
    def __init__(self, controller: Controller) -> None:
        self._controller, self._next_time = controller, -math.inf
        self.message: dict[str, Any] | None = None
        """The newest message. It is replaced, never changed, so any thread may read it."""

    def sample_if_due(self) -> None:
        """Call between two solves, on the thread that runs them."""
        control_law, now = self._controller.control_law, self._controller.belief.time
        if now < self._next_time or not isinstance(control_law, PlanningControlLaw):
            return
        policy, planner = control_law.policy, control_law.planner
        if policy is None or now >= policy.end:
            return
        self._next_time = now + _SAMPLE_INTERVAL
        try:
            if summary := planner.summarize_plan():
                self.message = build_plan_message(now, policy, summary, planner.problem)
        except Exception:
            # An exception that left this thread would latch a `solver` fault.
            log.exception("summarizing the plan has failed; control continues without plan messages")
            self._next_time = math.inf


def build_plan_message(time: float, policy: Policy, summary: PlanSummary, problem: Problem) -> dict[str, Any]:
    model, task, full_effort, costs = policy.model, problem.task, problem.effort, summary.information_costs
    targets = _name_columns(model.state_names, summary.targets)
    for name, column in targets.items():
        if task.state_weights.get(name) == 0 and task.Q is None and task.final_Q is None:
            targets[name] = [math.nan] * len(column)
        elif task.reference is None and name in task.position and name in task.goal:
            targets[name] = [task.goal[name]] * len(column)  # the planner's may be a waypoint
    return {
        "time": time,
        "times": policy.table[:, 0].tolist(),
        "state": _name_columns(model.state_names, policy.states),
        "std": _name_columns(model.state_names, summary.state_stds),
        "target": targets,
        "control": _name_columns(model.control_names, policy.planned_controls),
        "probing_share": compute_probing_share(
            policy.planned_controls / full_effort, summary.task_controls / full_effort
        ),
        "probing_for": dict(zip(model.parameter_names, (costs / (costs.sum() or 1)).tolist(), strict=True)),
    }


def compute_probing_share(controls: np.ndarray, task_controls: np.ndarray) -> float:
    """|u - v|^2 / (|u - v|^2 + |v|^2) over the horizon, for controls u and the task's own controls v."""
    probing_effort, task_effort = np.square(controls - task_controls).sum(), np.square(task_controls).sum()
    return float(probing_effort and probing_effort / (probing_effort + task_effort))


def _name_columns(names: Sequence[str], table: np.ndarray) -> dict[str, list[float]]:
    return dict(zip(names, table.T.tolist(), strict=True))
