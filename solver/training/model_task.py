"""A model as a task: reach the goal from anywhere, whatever the parameters are. Only rollouts are used."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import NormalDist

import casadi as ca
import numpy as np

from ..compiler.emit import Kernel
from ..compiler.matrices import Block
from ..compiler.native import compile_kernels
from ..modeling.equations import get_noise_variances
from ..modeling.model import Model
from ..modeling.simulation import build_simulation_kernels
from ..modeling.tracing import describe_unknown_name
from ..modeling.variables import ModelError, Parameter
from .network import compute_offset
from .rollouts import LANES, CompiledTask, Plant
from .signature import Signature
from .task import require_duration

Range = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class TaskSpec:
    """The episodes and their reward, -distance - effort * mean((u / largest |u|)^2) after each step.

    The distance is sqrt(sum(weight * (state - goal)^2)). The tables are by state or parameter name.
    """

    step: float
    """Seconds per step."""
    steps: int = 40
    goal: Mapping[str, float] = field(default_factory=dict)
    """Default: the state's initial value, or zero."""
    weights: Mapping[str, float] = field(default_factory=dict)
    """Default 1."""
    effort: float = 0.0
    tolerance: float = 0.05
    """An episode succeeds if it ends within this distance."""
    start: Mapping[str, Range] = field(default_factory=dict)
    """Uniform ranges; others start at their initial value or the goal. If empty: all within 1 of the goal."""
    parameters: Mapping[str, Range] = field(default_factory=dict)
    """Uniform ranges; other parameters are drawn from their prior, inside their limits."""
    circles: Sequence[Sequence[str]] = ()
    """Pairs of parameters that are the cosine and sine of one uniform angle."""


class ModelTask(CompiledTask):
    def __init__(self, model: Model, spec: TaskSpec) -> None:
        _validate_spec(model, spec)
        self.model, self.spec, self.signature = model, spec, Signature.from_model(model)
        self.angles = tuple(state.angle for state in model.states)
        self.limits = tuple((low, high) for low, high in model.finite_control_limits.T.tolist())
        self.parameters, self.disturbances = len(model.parameters), model.size
        self.steps, self.step = spec.steps, spec.step
        whole_steps = model.step and max(1, math.ceil(spec.step / model.step - 1e-6))
        self.substeps = int(whole_steps or model.count_substeps(spec.step))
        goal = np.array([spec.goal.get(state.name, state.initial_value) for state in model.states], float)
        self.weights = np.array([spec.weights.get(name, 1.0) for name in model.state_names], float)
        self._start = _get_start_ranges(model, spec, goal)
        effort = spec.effort / len(self.limits) / np.abs(self.limits).max(axis=1) ** 2
        move, _ = compile_kernels(build_simulation_kernels, ("move", "sense"), model, LANES)
        (score,) = compile_kernels(build_reward_kernel, ("score",), model, self.angles)
        interval, cost_weights = np.array([spec.step / self.substeps]), np.concatenate([self.weights, effort])
        self.plant = Plant(move, interval, get_noise_variances(model), score, goal, cost_weights)

    def compute_distance(self, offsets: np.ndarray) -> np.ndarray:
        return np.sqrt((self.weights * offsets**2).sum(axis=-1))

    def has_succeeded(self, last_offsets: np.ndarray) -> np.ndarray:
        return self.compute_distance(last_offsets) <= self.spec.tolerance

    def draw_initial_states(
        self, random: np.random.Generator, cases: int, starts: int, *, is_evaluation: bool
    ) -> np.ndarray:
        """Stratified sampling of each parameter in `cases` strata: evenly spaced if `is_evaluation`."""
        coordinates = np.empty((cases, self.parameters))
        get_index = self.model.parameter_names.index
        paired = {name for pair in self.spec.circles for name in pair}

        def draw_quantiles(stratum_offset: float) -> np.ndarray:
            return (
                random.permutation(cases) + (stratum_offset if is_evaluation else random.random(cases))
            ) / cases

        for cosine, sine in self.spec.circles:
            angle = np.pi * (2 * draw_quantiles(0.0) - 1)
            coordinates[:, get_index(cosine)], coordinates[:, get_index(sine)] = np.cos(angle), np.sin(angle)
        for i, parameter in enumerate(self.model.parameters):
            if parameter.name in self.spec.parameters:
                low, high = self.spec.parameters[parameter.name]
                coordinates[:, i] = parameter.to_coordinate(low + (high - low) * draw_quantiles(0.5))
            elif parameter.name not in paired:
                coordinates[:, i] = _compute_prior_quantiles(parameter, draw_quantiles(0.5))
        states = random.uniform(self._start[0], self._start[1], (cases * starts, len(self.angles)))
        return np.hstack([states, coordinates.repeat(starts, axis=0)])


def build_reward_kernel(model: Model, angles: tuple[bool, ...]) -> dict[str, Kernel]:
    state, goal = ca.SX.sym("x", len(angles)), ca.SX.sym("goal", len(angles))
    u, cost_weights = ca.SX.sym("u", len(model.controls)), Block()
    distance = ca.sqrt(ca.dot(cost_weights.vector(len(angles)), compute_offset(state, goal, angles) ** 2))
    reward = -distance - ca.dot(cost_weights.vector(u.size1()), u**2)
    return {"score": Kernel([state, u], [goal, cost_weights], [reward], LANES)}


def _compute_prior_quantiles(parameter: Parameter, probabilities: np.ndarray) -> np.ndarray:
    """Of the estimator's prior: a Gaussian in the parameter's coordinate, truncated at its limits."""
    prior = NormalDist(parameter.to_coordinate(parameter.guess), parameter.coordinate_std)
    below, above = map(prior.cdf, parameter.coordinate_limits)
    return np.array(
        [
            prior.inv_cdf(probability)
            for probability in np.clip(below + (above - below) * probabilities, 1e-15, 1 - 1e-15)
        ]
    )


def _get_start_ranges(model: Model, spec: TaskSpec, goal: np.ndarray) -> np.ndarray:
    """Two rows: the lowest start of each state, and the highest."""
    ranges = []
    for state, target in zip(model.states, goal, strict=True):
        rest_value = target if state.initial is None else state.initial
        default = (rest_value, rest_value) if spec.start else np.clip((target - 1, target + 1), *state.limits)
        ranges.append(spec.start.get(state.name, default))
    return np.array(ranges, dtype=float).T


def _validate_spec(model: Model, spec: TaskSpec) -> None:
    require_duration(spec.steps, spec.step)
    paired = [name for pair in spec.circles for name in pair]
    for key, kind, names, known_names in (
        ("task.goal", "state", spec.goal, model.state_names),
        ("states", "state", spec.weights, model.state_names),
        ("train.start", "state", spec.start, model.state_names),
        ("train.parameters", "parameter", spec.parameters, model.parameter_names),
        ("train.circles", "parameter", paired, model.parameter_names),
    ):
        for name in names:
            if name not in known_names:
                raise ModelError(f"{key}: {describe_unknown_name(kind, name, known_names)}")
    for key, ranges in (("train.start", spec.start), ("train.parameters", spec.parameters)):
        for name, (low, high) in ranges.items():
            if not -math.inf < low <= high < math.inf:
                raise ModelError(f"{key}.{name}: write [low, high], low first")
    for parameter in model.parameters:
        if paired.count(parameter.name) + (parameter.name in spec.parameters) > 1:
            raise ModelError(
                f"train.circles: {parameter.name} is drawn twice; name it once, here or in train.parameters"
            )
        if parameter.name in paired and parameter.coordinate != "linear":
            raise ModelError(
                f"train.circles: {parameter.name} takes both signs, so give it the linear coordinate"
            )
        if parameter.coordinate != "linear" and spec.parameters.get(parameter.name, (1, 1))[0] <= 0:
            raise ModelError(
                f"train.parameters.{parameter.name}: "
                f"its {parameter.coordinate} coordinate needs a positive range"
            )
