"""Control law that runs a trained policy instead of the planner."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ...solver import Belief
from ...solver.planning.problem import Problem
from ...solver.training.policy import TrainedPolicy
from .control_laws import ControlOutput


class TrainedPolicyControlLaw:
    """Evaluates the policy once per policy step, with a zero-order hold in between."""

    def __init__(self, path: str, problem: Problem, period: float) -> None:
        self._policy = TrainedPolicy.load(Path(path), problem.model)
        self._problem, self._period = problem, period
        self.restart({})

    def restart(self, home: Mapping[str, float]) -> None:
        self._policy.reset()
        self._home = home
        self._first_belief: Belief | None = None
        self._last_step_index, self._output = -1, ControlOutput(None)

    def apply_tuning(self, problem: Problem) -> None:
        self._problem = problem

    def compute_controls(self, belief: Belief) -> ControlOutput:
        first_belief = self._first_belief = self._first_belief or belief
        step_index = math.floor((belief.time - first_belief.time + self._period / 2) / self._policy.step)
        if step_index > self._last_step_index:
            model = self._problem.model
            home = np.array([*{**first_belief.state, **self._home}.values()])
            goal = self._problem.compute_targets(belief.time, first_belief.time, home)[: len(home)]
            controls = self._policy.act(belief.mean, goal)
            self._last_step_index = step_index
            self._output = ControlOutput(dict(zip(model.control_names, controls.tolist(), strict=True)))
        return self._output
