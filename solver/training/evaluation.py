"""Evaluates a policy on episodes that it was not trained on."""

from dataclasses import dataclass

import numpy as np

from ..modeling.variables import ModelError
from .policy import TrainedPolicy
from .task import WORST_REWARD, Task, Trajectories


@dataclass(frozen=True)
class Evaluation:
    runs: Trajectories
    cases: int
    """The runs come in this many groups, each with one set of parameters."""

    @property
    def case_returns(self) -> np.ndarray:
        return self.runs.rewards.sum(axis=1).reshape(self.cases, -1).mean(axis=1)

    @property
    def figures(self) -> dict[str, float]:
        return {
            "mean_return": float(self.case_returns.mean()),
            "worst_return": float(self.case_returns.min()),
            "success": float(self.runs.succeeded.mean()),
            "diverged": float((self.runs.rewards <= WORST_REWARD).any(axis=1).mean()),
        }


def create_evaluation_generator(seed: int) -> np.random.Generator:
    """A random stream independent of the one for training."""
    return np.random.default_rng([seed, 1])


def evaluate(
    task: Task, policy: TrainedPolicy, *, cases: int = 36, starts: int = 100, seed: int = 1
) -> Evaluation:
    """Policies evaluated with one seed get the same parameters, starts and noise."""
    network = policy.network
    if (network.states, len(network.limits)) != (len(task.angles), len(task.limits)) or (
        network.parameters not in (0, task.parameters)
    ):
        raise ModelError(
            "the policy was trained on a task with other numbers of states, actions or parameters"
        )
    if min(cases, starts) < 1:
        raise ModelError("cases and starts must each be at least 1")
    runs = task.record(
        network, policy.weights, task.draw_evaluation(create_evaluation_generator(seed), cases, starts)
    )
    return Evaluation(runs, cases if task.repeats_cases else cases * starts)
