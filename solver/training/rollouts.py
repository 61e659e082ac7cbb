"""Compiled rollouts: one episode per SIMD lane, with the population split among the cores."""

import os
from abc import abstractmethod
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import NamedTuple

import numpy as np

from ..compiler.jit import aligned_zeros, call, copy, entry_point
from ..modeling.angles import wrap_angles
from ..modeling.variables import ModelError
from .network import Network
from .task import WORST_REWARD, Task, Trajectories

LANES = 16
_MAX_NUMBERS = 100_000_000  # in one batch of episodes


class Plant(NamedTuple):
    """Kernels on y = (states, parameters), LANES episodes at a time, and their shared arguments."""

    move: int
    """(y, u, draws, interval, noise) -> y"""
    interval: np.ndarray
    noise: np.ndarray
    score: int
    """(y, u, goal, prices) -> reward"""
    goal: np.ndarray
    cost_weights: np.ndarray


class Batch(NamedTuple):
    """Episodes in blocks of LANES. The last block is padded with repeats."""

    episodes: int
    initial: np.ndarray
    """By block: y at the start."""
    draws: np.ndarray
    """By block, step and sub-step: standard normal numbers."""


class CompiledTask(Task[Batch]):
    plant: Plant
    substeps: int
    disturbances: int
    """Standard normal numbers per sub-step."""

    @abstractmethod
    def draw_initial_states(
        self, random: np.random.Generator, cases: int, starts: int, *, is_evaluation: bool
    ) -> np.ndarray:
        """One row of states and parameters per episode."""

    @abstractmethod
    def has_succeeded(self, last_offsets: np.ndarray) -> np.ndarray: ...

    def draw(self, random: np.random.Generator, cases: int, starts: int) -> Batch:
        self.require_memory(cases * starts, "train.episodes")
        return self.build_batch(random, self.draw_initial_states(random, cases, starts, is_evaluation=False))

    def draw_evaluation(self, random: np.random.Generator, cases: int, starts: int) -> Batch:
        self.require_memory(cases * starts, "train.cases, train.starts")
        return self.build_batch(random, self.draw_initial_states(random, cases, starts, is_evaluation=True))

    def require_memory(self, episodes: int, keys: str) -> None:
        if episodes * self.steps * self.substeps * (self.disturbances + len(self.limits)) > _MAX_NUMBERS:
            raise ModelError(
                f"{episodes} episodes of {self.steps} steps take too much memory; lower {keys} or train.steps"
            )

    def build_batch(self, random: np.random.Generator, initial: np.ndarray) -> Batch:
        blocks = -(-len(initial) // LANES)
        by_lane = np.resize(initial, (blocks, LANES, initial.shape[1])).transpose(0, 2, 1)
        draws = aligned_zeros(blocks, self.steps, self.substeps, self.disturbances * LANES)
        random.standard_normal(out=draws)
        return Batch(len(initial), np.ascontiguousarray(by_lane).reshape(blocks, -1), draws)

    def compute_mean_returns(self, network: Network, population: np.ndarray, episodes: Batch) -> np.ndarray:
        def run_chunk(rows: np.ndarray) -> np.ndarray:
            return self._run_episodes(network, rows, episodes, np.empty((0, 0, 0)))

        network.compile_kernel(LANES)  # or each thread would compile it
        first_chunk, *other_chunks = np.array_split(population, min(_get_core_count(), len(population)))
        futures = [_get_executor().submit(run_chunk, chunk) for chunk in other_chunks]
        returns = np.concatenate([run_chunk(first_chunk), *(future.result() for future in futures)])
        return returns[:, : episodes.episodes].mean(axis=1)

    def record(self, network: Network, weights: np.ndarray, episodes: Batch) -> Trajectories:
        states, size = network.states, network.states + self.parameters
        blocks, width = len(episodes.initial), size + len(self.limits) + 1
        trace = np.empty((blocks, self.steps, width * LANES))
        self._run_episodes(network, weights[None], episodes, trace)

        def split_by_episode(blocked: np.ndarray, steps: int) -> np.ndarray:
            lanes_first = blocked.reshape(blocks, steps, -1, LANES).transpose(0, 3, 1, 2)
            return lanes_first.reshape(blocks * LANES, steps, -1)[: episodes.episodes]

        initial, rows = split_by_episode(episodes.initial, 1), split_by_episode(trace, self.steps)
        trajectory = np.concatenate([initial[..., :states], rows[..., :states]], axis=1)
        with np.errstate(all="ignore"):  # a diverged episode fails without a warning
            offsets = wrap_angles(trajectory - self.plant.goal, self.angles)
            succeeded = self.has_succeeded(offsets[:, -1])
        return Trajectories(offsets, initial[:, 0, states:], rows[..., size:-1], rows[..., -1], succeeded)

    def _run_episodes(
        self, network: Network, population: np.ndarray, batch: Batch, trace: np.ndarray
    ) -> np.ndarray:
        size = network.states + self.parameters
        rows = (size, size, network.memory, network.memory, len(self.limits), 1)
        scratch = tuple(np.split(aligned_zeros(sum(rows) * LANES), np.cumsum(rows[:-1]) * LANES))
        returns = np.zeros((len(population), len(batch.initial) * LANES))
        kernel = network.compile_kernel(LANES)
        _run_episodes(
            kernel, population, tuple(self.plant), batch.initial, batch.draws, scratch, returns, trace
        )
        return returns


def _get_core_count() -> int:
    return len(os.sched_getaffinity(0))


@cache
def _get_executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="rollouts")


@entry_point(nogil=True)
def _run_episodes(
    act: int,
    population: np.ndarray,
    plant: tuple,
    initial: np.ndarray,
    draws: np.ndarray,
    scratch: tuple[np.ndarray, ...],
    returns: np.ndarray,
    trace: np.ndarray,
) -> None:
    """Sum each member's rewards by episode. A `trace` that is not empty gets each step's y, u and reward."""
    move, interval, noise, score, goal, cost_weights = plant
    y, next_state, memory, next_memory, action, reward = scratch
    for member in range(len(population)):
        weights = population[member]
        for block in range(len(initial)):
            total = returns[member, block * LANES :]
            copy(initial[block], y)
            memory[:] = 0.0
            for step in range(draws.shape[1]):
                call(act, (y, memory, goal, weights, action, next_memory))
                memory, next_memory = next_memory, memory
                for substep in range(draws.shape[2]):
                    call(move, (y, action, draws[block, step, substep], interval, noise, next_state))
                    y, next_state = next_state, y
                call(score, (y, action, goal, cost_weights, reward))
                for lane in range(LANES):
                    reward[lane] = reward[lane] if reward[lane] > WORST_REWARD else WORST_REWARD
                    total[lane] += reward[lane]
                if len(trace):
                    row = trace[block, step]
                    copy(y, row)
                    copy(action, row[len(y) :])
                    copy(reward, row[len(y) + len(action) :])
