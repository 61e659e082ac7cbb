"""Evaluation, saving and loading of a trained policy."""

import dataclasses
import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..compiler.jit import call, copy, entry_point
from ..modeling.model import Model
from ..modeling.variables import ModelError
from .network import Network
from .policy_file import create_damage_error, read_policy, write_policy
from .signature import Signature


class TrainedPolicy:
    """Call `reset` when a run begins, then `act` once per `step`. Nothing compiles after construction."""

    def __init__(
        self, network: Network, weights: np.ndarray, step: float, signature: Signature | None = None
    ) -> None:
        self.network, self.signature = network, signature
        self.weights = np.array(weights, dtype=float)
        self.step = step
        """Seconds between actions."""
        self._kernel = network.compile_kernel(lanes=1)
        self._observed = np.zeros(network.states + network.parameters)
        self._goal = np.zeros(network.states)
        self._memory, self._next_memory = np.zeros(network.memory), np.zeros(network.memory)
        self._control_count = len(network.limits)
        self.act(self._observed)
        self.reset()

    def reset(self) -> None:
        """Clear the history."""
        self._memory[:] = 0

    def act(self, mean: np.ndarray, goal: ArrayLike = 0.0) -> np.ndarray:
        """The controls for `mean`: the states, then the parameters' coordinates (for an oracle)."""
        self._observed[:] = mean[: len(self._observed)]
        self._goal[:] = goal
        action = np.empty(self._control_count)
        _run_policy(
            self._kernel, self._observed, self._memory, self._goal, self.weights, action, self._next_memory
        )
        return action

    def tied_to(self, model: Model) -> TrainedPolicy:
        """A copy that the daemon accepts for `model`, whose variables must be in the order trained on."""
        network = self.network
        if (network.states, len(network.limits)) != (len(model.states), len(model.controls)) or (
            network.parameters not in (0, len(model.parameters))
        ):
            raise ModelError("the model needs as many states, controls and parameters as the policy's task")
        return TrainedPolicy(network, self.weights, self.step, Signature.from_model(model))

    def save(self, path: Path | str, *, overwrite: bool = False) -> None:
        content = {
            "step": self.step,
            "model": dataclasses.asdict(self.signature) if self.signature else None,
            "network": dataclasses.asdict(self.network),
            "weights": self.weights.tolist(),
        }
        write_policy(Path(path), content, overwrite=overwrite)

    @classmethod
    def load(cls, path: Path | str, model: Model | None = None) -> TrainedPolicy:
        """Read a policy file, and refuse it unless it was trained for `model`, if that is given."""
        content = read_policy(Path(path))
        if model:
            _ = model.traced  # so that an error in the model is not attributed to the file
        try:
            network, weights, step, signature = _parse_content(content)
            mismatch = model and _describe_mismatch(network, signature, model)
        except KeyError, TypeError, ValueError, RuntimeError:
            raise create_damage_error(Path(path)) from None
        if mismatch:
            raise ModelError(f"{path}: {mismatch}")
        return cls(network, weights, step, signature)


def _parse_content(content: Any) -> tuple[Network, np.ndarray, float, Signature | None]:
    shape = content["network"]
    network = Network(
        angles=tuple(map(bool, shape["angles"])),
        limits=tuple((float(low), float(high)) for low, high in shape["limits"]),
        parameters=shape["parameters"],
        history=shape["history"],
        hidden=tuple(shape["hidden"]),
    )
    weights, step = np.array(content["weights"], dtype=float), float(content["step"])
    # The kernel reads the weights without checking bounds.
    if weights.shape != (network.size,) or not np.isfinite(weights).all() or not 0 < step < math.inf:
        raise ValueError
    return network, weights, step, Signature(**content["model"]) if content["model"] else None


def _describe_mismatch(network: Network, signature: Signature | None, model: Model) -> str | None:
    if signature is None:
        return "the policy was trained on a black box; save `policy.tied_to(model)` to run it on a model"
    if difference := signature.describe_mismatch(model):
        return f"the policy was trained for another model: {difference}. Train one with `dualctl train`"
    for control, (low, high) in zip(model.controls, network.limits, strict=True):
        # A clamped action would differ from the one in the policy's history.
        if low < control.limits[0] or high > control.limits[1]:
            return (
                f"the policy commands {control.name} from {low:g} to {high:g}, beyond "
                f"controls.{control.name}.limits; widen those or train it again"
            )
    return None


@entry_point(nogil=False)
def _run_policy(
    kernel: int,
    observed: np.ndarray,
    memory: np.ndarray,
    goal: np.ndarray,
    weights: np.ndarray,
    action: np.ndarray,
    next_memory: np.ndarray,
) -> None:
    call(kernel, (observed, memory, goal, weights, action, next_memory))
    copy(next_memory, memory)
