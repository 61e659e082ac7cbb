"""Training by evolution strategies, which need nothing from a system but its returns."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..modeling.angles import wrap_angles
from ..modeling.variables import ModelError
from .network import KINDS, Kind, Network
from .policy import TrainedPolicy
from .task import Task

_MOMENTUM, _SECOND_MOMENT_DECAY = 0.9, 0.99
_SCALING_POLICY_COUNT, _SCALING_EPISODE_COUNT = 8, 8
_INITIAL_SCALE_FRACTION = 0.3  # an input's initial scale, as a fraction of its typical magnitude


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Training options. The cost is generations * population * episodes episodes."""

    history: int = 1
    hidden: tuple[int, ...] = (16, 16)
    generations: int = 1000
    population: int = 128
    episodes: int = 16
    exploration: tuple[float, float] = (0.1, 0.01)
    """Standard deviation of the weight perturbations, in the first generation and the last."""
    rate: tuple[float, float] = (0.03, 0.003)
    """Adam's step, likewise."""

    def __post_init__(self) -> None:
        if (
            min(self.history, self.generations, self.episodes, self.population // 2) < 1
            or self.population % 2
        ):
            raise ModelError("history, generations and episodes must be positive, and population even")
        if not all(0 < value < np.inf for value in (*self.exploration, *self.rate)):
            raise ModelError("exploration and rate must each be two positive numbers")

    def build_network(self, task: Task, kind: Kind) -> Network:
        if kind not in KINDS:
            raise ModelError(f"there is no kind of policy named {kind}; choose from {', '.join(KINDS)}")
        if kind == "oracle" and not task.parameters:
            raise ModelError("an oracle needs parameters as inputs, and this task has none")
        parameters, history = task.parameters * (kind == "oracle"), self.history * (kind == "history")
        return Network(task.angles, task.limits, parameters, history, tuple(self.hidden))


def train(
    task: Task,
    kind: Kind = "history",
    recipe: Recipe | None = None,
    *,
    seed: int = 1,
    progress: Callable[[float], None] | None = None,
) -> TrainedPolicy:
    """Gradient ascent by Adam, along sum(eps * (rank(w + sigma eps) - rank(w - sigma eps))).

    The seed fixes the result on any number of cores. `progress` gets each generation's median return.
    """
    recipe = recipe or Recipe()
    network, random = recipe.build_network(task, kind), np.random.default_rng(seed)
    centers, scales = _estimate_input_scaling(task, network, random)

    def decode_weights(genome: np.ndarray) -> np.ndarray:
        """A genome is the logarithm of a factor on each input's scale, then the layers' weights."""
        fixed = np.broadcast_to(centers, (len(genome), network.inputs))
        return np.hstack([fixed, scales * np.exp(genome[:, : network.inputs]), genome[:, network.inputs :]])

    genome = np.concatenate([np.zeros(network.inputs), _initialize_layers(network, random)])
    momentum, second_moment, pairs = np.zeros_like(genome), np.zeros_like(genome), recipe.population // 2
    first, last = np.transpose([recipe.exploration, recipe.rate])
    schedule = np.geomspace(first, last, recipe.generations)
    for generation, (sigma, rate) in enumerate(schedule, 1):
        # Random signs serve as well as Gaussian numbers, and cost far less to draw.
        bits = np.unpackbits(random.integers(256, size=(pairs, -(-len(genome) // 8)), dtype=np.uint8), axis=1)
        deltas = 2 * sigma * bits[:, : len(genome)] - sigma
        population = decode_weights(np.concatenate([genome + deltas, genome - deltas]))
        returns = task.compute_mean_returns(network, population, task.draw(random, recipe.episodes, 1))
        ranks = np.searchsorted(np.sort(returns), returns) / len(returns)  # ties share a rank
        # Not BLAS, whose sums depend on its number of threads.
        gradient = np.einsum("p,pg->g", ranks[:pairs] - ranks[pairs:], deltas) / sigma
        momentum += (1 - _MOMENTUM) * (gradient - momentum)
        second_moment += (1 - _SECOND_MOMENT_DECAY) * (gradient**2 - second_moment)
        gradient_rms = np.sqrt(second_moment / (1 - _SECOND_MOMENT_DECAY**generation)) + 1e-12
        genome += rate * momentum / (1 - _MOMENTUM**generation) / gradient_rms
        if progress:
            progress(float(np.median(returns)))
    return TrainedPolicy(network, decode_weights(genome[None])[0], task.step, task.signature)


def _initialize_layers(network: Network, random: np.random.Generator) -> np.ndarray:
    layers = [random.normal(0, columns**-0.5, (rows, columns)) for rows, columns in network.layers]
    layers[-1] *= 0.1  # start away from the limits, where all perturbations act alike
    return np.concatenate([layer.ravel() for layer in layers])


def _estimate_input_scaling(
    task: Task, network: Network, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each input's centre and scale, from episodes of random policies, so that units do not matter."""
    linear_network = Network(task.angles, task.limits, 0, 0, ())
    runs = []
    for _ in range(_SCALING_POLICY_COUNT):
        weights = random.normal(0, 0.5, linear_network.size)
        weights[: linear_network.inputs], weights[linear_network.inputs : 2 * linear_network.inputs] = (
            0.0,
            1.0,
        )
        runs.append(task.record(linear_network, weights, task.draw(random, _SCALING_EPISODE_COUNT, 1)))
    offsets = np.concatenate([run.offsets for run in runs])
    parameters = np.concatenate([run.parameters for run in runs])[:, : network.parameters]
    parameter_medians = np.median(parameters, axis=0)
    with np.errstate(all="ignore"):
        deltas = wrap_angles(np.diff(offsets, axis=1), task.angles)
    step_scales = np.concatenate([_compute_typical_magnitudes(deltas), np.ones(len(task.limits))])
    scales = [
        _INITIAL_SCALE_FRACTION * _compute_typical_magnitudes(offsets),
        _compute_typical_magnitudes(parameters - parameter_medians),
        _INITIAL_SCALE_FRACTION * np.tile(step_scales, network.history),
    ]
    centers = np.zeros(network.inputs)
    centers[network.states : network.states + network.parameters] = parameter_medians
    return centers, np.concatenate(scales)


def _compute_typical_magnitudes(values: np.ndarray) -> np.ndarray:
    """The median magnitude of each entry of the last axis, over its finite, nonzero samples."""
    magnitudes = [column[np.isfinite(column) & (column > 0)] for column in np.abs(values).T]
    return np.array([np.median(column) if column.size else 1.0 for column in magnitudes])
