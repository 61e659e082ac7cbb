"""The function that a policy computes, written once for training on SIMD lanes and for the control thread."""

import itertools
import math
from dataclasses import dataclass
from typing import Any, Literal, cast, get_args

import casadi as ca
import numpy as np

from ..compiler.emit import Kernel
from ..compiler.matrices import Block, get_triangle_size
from ..compiler.native import compile_kernels
from ..modeling.variables import ModelError

Kind = Literal["oracle", "memoryless", "history"]
KINDS: tuple[Kind, ...] = get_args(Kind)

MAX_WEIGHTS = 20_000
MAX_LAYERS = 4
_MAX_PRODUCT_INPUTS = 12  # how many inputs enter in pairwise products, whose count grows as the square


@dataclass(frozen=True)
class Network:
    """A policy's shape. Its numbers are one flat vector: input centres, input scales, then each layer.

    The inputs v are the state's offset from the goal, the `parameters` (for an oracle), and the last
    `history` pairs of a change of state and the action that caused it. Each is squashed to d / (|d| + scale)
    with d = v - centre. These and their pairwise products feed ReLU layers. The last layer gives a bias and
    feedback gains on the squashed offset: adapting mostly means changing gains, which ReLUs learn slowly.
    """

    angles: tuple[bool, ...]
    """For each state, whether it wraps at a full turn."""
    limits: tuple[tuple[float, float], ...]
    """For each control, the lowest and highest action."""
    parameters: int
    history: int
    hidden: tuple[int, ...]

    def __post_init__(self) -> None:
        counts = (self.parameters, self.history, *(units - 1 for units in self.hidden))
        if (
            not all(isinstance(count, int) and count >= 0 for count in counts)
            or len(self.hidden) > MAX_LAYERS
        ):
            raise ModelError(
                f"history must be an integer >= 0, and hidden at most {MAX_LAYERS} positive integers"
            )
        if not self.limits or not all(-math.inf < low < high < math.inf for low, high in self.limits):
            raise ModelError("limits must hold a finite (low, high) for each action, low first")
        if self.size > MAX_WEIGHTS:
            raise ModelError(
                f"the policy would have {self.size} weights and may have {MAX_WEIGHTS}; "
                "lower train.history or train.hidden"
            )

    @property
    def kind(self) -> Kind:
        return "oracle" if self.parameters else "history" if self.history else "memoryless"

    @property
    def states(self) -> int:
        return len(self.angles)

    @property
    def inputs(self) -> int:
        return self.states + self.parameters + self.history * (self.states + len(self.limits))

    @property
    def layers(self) -> list[tuple[int, int]]:
        """Each layer's rows and columns. The last column is the bias."""
        features = self.inputs + get_triangle_size(min(self.inputs, _MAX_PRODUCT_INPUTS))
        widths = itertools.pairwise((features, *self.hidden, len(self.limits) * (self.states + 1)))
        return [(rows, columns + 1) for columns, rows in widths]

    @property
    def size(self) -> int:
        return 2 * self.inputs + sum(rows * columns for rows, columns in self.layers)

    @property
    def memory(self) -> int:
        """How many numbers pass from one step to the next. All are zero when an episode begins."""
        return 1 + self.history * (self.states + len(self.limits))

    @property
    def fingerprint(self) -> str:
        return repr(self)

    def compile_kernel(self, lanes: int) -> int:
        """The address of `act(observed, memory, goal, weights) -> action, memory`."""
        return compile_kernels(build_policy_kernel, ("act",), cast(Any, self), lanes)[0]


def compute_offset(state: ca.SX, reference: ca.SX, angles: tuple[bool, ...]) -> ca.SX:
    """state - reference, with angles wrapped to [-pi, pi)."""
    difference = state - reference
    for i in np.flatnonzero(angles).tolist():
        difference[i] -= math.tau * ca.floor(difference[i] / math.tau + 0.5)
    return difference


def build_policy_kernel(network: Network, lanes: int) -> dict[str, Kernel]:
    observed, memory, weights = Block(), Block(), Block()
    state, parameters = observed.vector(network.states), observed.vector(network.parameters)
    goal = ca.SX.sym("goal", network.states)
    started = memory.vector(1)
    past = ca.SX(0, 1)
    if network.history:
        last_state, last_action = memory.vector(network.states), memory.vector(len(network.limits))
        older = memory.vector(network.memory - memory.flat.size1())
        past = ca.vertcat(started * compute_offset(state, last_state, network.angles), last_action, older)

    centered = ca.vertcat(compute_offset(state, goal, network.angles), parameters, past) - weights.vector(
        network.inputs
    )
    squashed = centered / (ca.fabs(centered) + weights.vector(network.inputs))
    pairs = itertools.combinations_with_replacement(ca.vertsplit(squashed)[:_MAX_PRODUCT_INPUTS], 2)
    activations = ca.vertcat(squashed, *(left * right for left, right in pairs))
    for depth, (rows, columns) in enumerate(network.layers):
        activations = weights.matrix(rows, columns) @ ca.vertcat(
            ca.fmax(activations, 0) if depth else activations, 1
        )
    gains = ca.reshape(activations, len(network.limits), network.states + 1)
    effort = ca.fmin(ca.fmax(gains @ ca.vertcat(squashed[: network.states], 1), -1), 1)
    low, high = (ca.DM(side) for side in zip(*network.limits, strict=True))
    action = ca.fmin(ca.fmax((high + low) / 2 + (high - low) / 2 * effort, low), high)

    next_memory = ca.vertcat(1, state, effort, past)[: network.memory]
    return {"act": Kernel([observed, memory], [goal, weights], [action, next_memory], lanes)}
