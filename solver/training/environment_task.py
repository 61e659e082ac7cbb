"""A Gymnasium-style environment as a task. Gymnasium itself is not needed."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..modeling.angles import wrap_angles
from ..modeling.variables import ModelError
from .network import Network
from .policy import TrainedPolicy
from .task import Task, Trajectories, clip_rewards, require_duration


class EnvironmentTask(Task[list[int]]):
    """Episodes are seeds for `reset(seed=...)`, which should draw the hidden parameters anew.

    An oracle receives `info["parameters"]` of `reset`; success is `info["is_success"]` of the last `step`.
    An episode that ends early gets no further reward, as in Gymnasium.
    """

    repeats_cases = False

    def __init__(
        self, environment: Any, *, steps: int, step: float = 1.0, angles: Sequence[int] = ()
    ) -> None:
        require_duration(steps, step)
        self._environment, self.steps, self.step = environment, steps, step
        try:
            space = environment.action_space
            self._action_shape = np.shape(space.low)
            self.limits = tuple(
                zip(_to_vector(space.low).tolist(), _to_vector(space.high).tolist(), strict=True)
            )
        except AttributeError:
            raise ModelError("the environment needs a continuous action_space, with low and high") from None
        state, parameters = self._reset(0)
        self.angles, self.parameters = tuple(i in angles for i in range(len(state))), len(parameters)

    def draw(self, random: np.random.Generator, cases: int, starts: int) -> list[int]:
        return random.integers(2**31, size=cases * starts).tolist()

    def compute_mean_returns(
        self, network: Network, population: np.ndarray, episodes: list[int]
    ) -> np.ndarray:
        return np.array(
            [self.record(network, weights, episodes).rewards.sum(axis=1).mean() for weights in population]
        )

    def record(self, network: Network, weights: np.ndarray, episodes: list[int]) -> Trajectories:
        policy = TrainedPolicy(network, weights, self.step)
        results = [self._run_episode(policy, seed) for seed in episodes]
        trajectory, parameters, actions, rewards, succeeded = map(np.array, zip(*results, strict=True))
        return Trajectories(
            wrap_angles(trajectory, self.angles), parameters, actions, clip_rewards(rewards), succeeded
        )

    def _run_episode(
        self, policy: TrainedPolicy, seed: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, bool]:
        state, parameters = self._reset(seed)
        trajectory, rewards = np.tile(state, (self.steps + 1, 1)), np.zeros(self.steps)
        actions, info = np.zeros((self.steps, len(self.limits))), {}
        policy.reset()
        for i in range(self.steps):
            actions[i] = action = policy.act(np.concatenate([trajectory[i], parameters]))
            result = self._environment.step(action.reshape(self._action_shape))
            if len(result) != 5:
                raise ModelError("step must return (observation, reward, terminated, truncated, info)")
            observation, rewards[i], terminated, truncated, info = result
            trajectory[i + 1 :] = _to_vector(observation)
            if terminated or truncated:
                break
        return trajectory, parameters, actions, rewards, bool(info.get("is_success"))

    def _reset(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        result = self._environment.reset(seed=seed)
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            raise ModelError("reset must return (observation, info)")
        return _to_vector(result[0]), _to_vector(result[1].get("parameters", ()))


def _to_vector(numbers: Any) -> np.ndarray:
    try:
        return np.array(numbers, dtype=float).ravel()
    except TypeError, ValueError:
        raise ModelError("observations must be arrays of numbers; flatten the environment's") from None
