"""The trainer's interface to a system: episodes and their rewards."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from ..modeling.variables import ModelError
from .network import Network
from .signature import Signature

WORST_REWARD = -1e9
"""The reward of a step after divergence, so that returns stay finite and can be ranked."""


class Trajectories(NamedTuple):
    """The first axis is the episode."""

    offsets: np.ndarray
    """The states' offsets from the goal: one row for the start, and one after each step."""
    parameters: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    succeeded: np.ndarray


class Task[Episodes](ABC):
    """`Episodes` hold all random draws, so that compared policies use common random numbers."""

    angles: tuple[bool, ...]
    """For each state, whether it wraps at a full turn."""
    limits: tuple[tuple[float, float], ...]
    """For each control, the lowest and highest action."""
    parameters: int
    """The number of parameters that an oracle receives."""
    steps: int
    step: float
    """Seconds per step."""
    signature: Signature | None = None
    repeats_cases = True
    """Whether several episodes can be given the same parameters."""

    @abstractmethod
    def draw(self, random: np.random.Generator, cases: int, starts: int) -> Episodes:
        """`cases` sets of parameters, each from `starts` states, case by case."""

    def draw_evaluation(self, random: np.random.Generator, cases: int, starts: int) -> Episodes:
        """The same, for evaluation."""
        return self.draw(random, cases, starts)

    @abstractmethod
    def compute_mean_returns(
        self, network: Network, population: np.ndarray, episodes: Episodes
    ) -> np.ndarray:
        """For each row of weights, the sum of an episode's rewards, averaged over the episodes."""

    @abstractmethod
    def record(self, network: Network, weights: np.ndarray, episodes: Episodes) -> Trajectories: ...


def clip_rewards(rewards: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(rewards), np.fmax(rewards, WORST_REWARD), WORST_REWARD)


def require_duration(steps: int, step: float) -> None:
    if not (steps >= 1 and 0 < step < np.inf):
        raise ModelError("an episode needs at least one step, of a positive number of seconds")
