"""A user's own step function as a task. It is only ever called, never traced or differentiated."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..compiler.jit import call, entry_point
from ..modeling.angles import wrap_angles
from ..modeling.variables import ModelError
from .network import Network
from .rollouts import LANES
from .task import Task, Trajectories, clip_rewards, require_duration

Draw = Callable[[np.random.Generator], ArrayLike]


class Episodes(NamedTuple):
    """The last axis is the episode."""

    starts: np.ndarray
    parameters: np.ndarray
    noise: np.ndarray
    """By step: standard normal numbers."""


class StepTask(Task[Episodes]):
    """`advance(state, action, parameters, noise) -> (next state, reward)`, with the goal at the zero state.

    Each argument is a vector; `noise` holds `disturbances` standard normal numbers. If `vectorized`, each
    has a second axis over many episodes, which is far faster. `succeeded` is given an episode's last state.
    """

    def __init__(
        self,
        advance: Callable[..., tuple[Any, Any]],
        *,
        draw_start: Draw,
        draw_parameters: Draw,
        limits: Sequence[tuple[float, float]],
        steps: int,
        step: float = 1.0,
        disturbances: int = 0,
        angles: Sequence[int] = (),
        succeeded: Callable[[np.ndarray], Any] | None = None,
        vectorized: bool = False,
    ) -> None:
        require_duration(steps, step)
        self._advance, self._succeeded, self._vectorized = advance, succeeded, vectorized
        self._draw_start, self._draw_parameters, self._disturbances = (
            draw_start,
            draw_parameters,
            disturbances,
        )
        generator = np.random.default_rng(0)
        self.angles = tuple(i in angles for i in range(np.size(draw_start(generator))))
        self.parameters = np.size(draw_parameters(generator))
        self.limits = tuple((float(low), float(high)) for low, high in limits)
        self.steps, self.step = steps, step

    def draw(self, random: np.random.Generator, cases: int, starts: int) -> Episodes:
        def draw_columns(draw: Draw, count: int) -> np.ndarray:
            return np.array([np.ravel(draw(random)) for _ in range(count)], dtype=float).T

        return Episodes(
            draw_columns(self._draw_start, cases * starts),
            draw_columns(self._draw_parameters, cases).repeat(starts, axis=1),
            random.standard_normal((self.steps, self._disturbances, cases * starts)),
        )

    def compute_mean_returns(
        self, network: Network, population: np.ndarray, episodes: Episodes
    ) -> np.ndarray:
        total = np.sum(
            [rewards for _, _, rewards in self._run_episodes(network, population, episodes)], axis=0
        )
        return total.reshape(len(population), -1).mean(axis=1)

    def record(self, network: Network, weights: np.ndarray, episodes: Episodes) -> Trajectories:
        states, actions, rewards = zip(*self._run_episodes(network, weights[None], episodes), strict=True)
        trajectory = np.transpose([episodes.starts, *states], (2, 0, 1))
        succeeded = [bool(self._succeeded and self._succeeded(last)) for last in trajectory[:, -1]]
        return Trajectories(
            wrap_angles(trajectory, self.angles),
            episodes.parameters.T,
            np.transpose(actions, (2, 0, 1)),
            np.transpose(rewards),
            np.array(succeeded),
        )

    def _run_episodes(
        self, network: Network, population: np.ndarray, episodes: Episodes
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Each step's states, actions and rewards, with a column for each episode of each member."""
        members = len(population)
        policies = _PopulationPolicy(network, population, episodes.starts.shape[1])
        states, parameters = np.tile(episodes.starts, members), np.tile(episodes.parameters, members)
        for noise in episodes.noise:
            actions = policies.act(np.vstack([states, parameters[: network.parameters]]))
            # Copies, because simulators often change their arguments in place.
            states, rewards = self._advance_all(
                states.copy(), actions.copy(), parameters.copy(), np.tile(noise, members)
            )
            yield states, actions, rewards

    def _advance_all(self, states: np.ndarray, *others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with np.errstate(all="ignore"):  # some variations of a policy make a system diverge
            if self._vectorized:
                results = [self._advance(states, *others)]
            else:
                results = list(
                    map(self._advance, states.T, *(argument.T for argument in others), strict=False)
                )
        try:
            next_state, rewards = (np.array(values, dtype=float) for values in zip(*results, strict=True))
            next_state = (
                next_state.reshape(-1, states.shape[1])
                if self._vectorized
                else next_state.reshape(len(next_state), -1).T
            )
            if next_state.shape == states.shape:
                return next_state, clip_rewards(rewards.reshape(states.shape[1]))
        except TypeError, ValueError:
            pass
        raise ModelError(
            f"advance must return (next state, reward): a state of length {len(states)} and one number"
            + ", each with a last axis over the episodes" * self._vectorized
        )


class _PopulationPolicy:
    """Every member of a population acting in each of its episodes, LANES episodes to a kernel call."""

    def __init__(self, network: Network, population: np.ndarray, episodes: int) -> None:
        self._kernel, self._population, self._episodes = network.compile_kernel(LANES), population, episodes
        self._blocks = (len(population), -(-episodes // LANES))
        self._goal = np.zeros(network.states)
        self._memory, self._next_memory = np.zeros((2, *self._blocks, network.memory, LANES))
        self._actions = np.zeros((*self._blocks, len(network.limits), LANES))

    def act(self, observed: np.ndarray) -> np.ndarray:
        members, blocks = self._blocks
        padded = np.zeros((len(observed), members, blocks * LANES))
        padded[..., : self._episodes] = observed.reshape(len(observed), members, -1)
        by_lane = np.ascontiguousarray(padded.reshape(-1, members, blocks, LANES).transpose(1, 2, 0, 3))
        _run_policies(
            self._kernel,
            by_lane,
            self._memory,
            self._goal,
            self._population,
            self._actions,
            self._next_memory,
        )
        self._memory, self._next_memory = self._next_memory, self._memory
        actions = self._actions.transpose(2, 0, 1, 3).reshape(-1, members, blocks * LANES)
        return actions[..., : self._episodes].reshape(len(actions), -1).copy()


@entry_point(nogil=True)
def _run_policies(
    kernel: int,
    observed: np.ndarray,
    memory: np.ndarray,
    goal: np.ndarray,
    population: np.ndarray,
    actions: np.ndarray,
    next_memory: np.ndarray,
) -> None:
    for member in range(len(population)):
        for block in range(observed.shape[1]):
            index = member, block
            call(
                kernel,
                (
                    observed[index],
                    memory[index],
                    goal,
                    population[member],
                    actions[index],
                    next_memory[index],
                ),
            )
