"""Simulates a model as the true plant, with process and sensor noise."""

import math
from collections.abc import Mapping

import casadi as ca
import numpy as np

from ..compiler.emit import Kernel
from ..compiler.jit import call, copy, entry_point
from ..compiler.native import compile_kernels
from .angles import wrap_angle
from .discretization import advance, normalize_quaternions
from .equations import Noise, compute_outputs, compute_process_variance, get_noise_variances
from .model import Model


def build_simulation_kernels(model: Model, lanes: int) -> dict[str, Kernel]:
    """`move(y, u, draws, dt, noise) -> y` and `sense(y, draws, noise) -> outputs`; draws are N(0, 1)."""
    y, u, dt = ca.SX.sym("y", model.size), ca.SX.sym("u", len(model.controls)), ca.SX.sym("dt")
    disturbance, error = ca.SX.sym("m", model.size), ca.SX.sym("n", len(model.outputs))
    noise = Noise(model)
    next_y = (
        advance(model, y, u, dt) + ca.sqrt(compute_process_variance(model, y, u, dt, noise)) * disturbance
    )
    outputs, N = compute_outputs(model, y, noise)
    next_y = normalize_quaternions(next_y, model.state_quaternions)
    samples = normalize_quaternions(outputs + ca.sqrt(N) * error, model.output_quaternions)
    return {
        "move": Kernel([y, u, disturbance], [dt, noise], [next_y], lanes),
        "sense": Kernel([y, error], [noise], [samples], lanes),
    }


class Simulation:
    def __init__(
        self, model: Model, truth: Mapping[str, float], step: float, random: np.random.Generator
    ) -> None:
        """`step` is the interval, in seconds, that the model's sub-steps divide."""
        self.model, self._random = model, random
        self._move_kernel, self._sense_kernel = compile_kernels(
            build_simulation_kernels, ("move", "sense"), model, 1
        )
        self._max_step = model.step or step / model.count_substeps(step)
        self._noise = get_noise_variances(model)
        self._angle_names = [output.name for output in model.outputs if output.angle]
        self.y = model.initial_mean
        for name, value in truth.items():
            self.set_parameter(name, value)

    @property
    def state(self) -> dict[str, float]:
        return dict(zip(self.model.state_names, self.y.tolist(), strict=False))

    @property
    def parameters(self) -> dict[str, float]:
        pairs = zip(self.model.parameters, self.y[len(self.model.states) :], strict=True)
        return {
            parameter.name: float(parameter.from_coordinate(coordinate)) for parameter, coordinate in pairs
        }

    def set_parameter(self, name: str, value: float) -> None:
        index = self.model.parameter_names.index(name)
        self.y[len(self.model.states) + index] = self.model.parameters[index].to_coordinate(value)

    def advance(self, controls: np.ndarray, seconds: float) -> None:
        count = max(1, math.ceil(seconds / self._max_step - 1e-6))
        draws = self._random.standard_normal((count, len(self.y)))
        _integrate_steps(
            self._move_kernel,
            self.y,
            controls,
            draws,
            np.array([seconds / count]),
            self._noise,
            self.y.copy(),
        )

    def measure(self) -> dict[str, float]:
        values = np.empty(len(self.model.outputs))
        _sample_outputs(
            self._sense_kernel, self.y, self._random.standard_normal(len(values)), self._noise, values
        )
        outputs = dict(zip(self.model.output_names, values.tolist(), strict=True))
        for name in self._angle_names:
            outputs[name] = wrap_angle(outputs[name])
        return outputs


@entry_point(nogil=False)
def _integrate_steps(
    kernel: int,
    y: np.ndarray,
    u: np.ndarray,
    draws: np.ndarray,
    dt: np.ndarray,
    noise: np.ndarray,
    next_y: np.ndarray,
) -> None:
    for i in range(len(draws)):
        call(kernel, (y, u, draws[i], dt, noise, next_y))
        copy(next_y, y)


@entry_point(nogil=False)
def _sample_outputs(
    kernel: int, y: np.ndarray, draws: np.ndarray, noise: np.ndarray, outputs: np.ndarray
) -> None:
    call(kernel, (y, draws, noise, outputs))
