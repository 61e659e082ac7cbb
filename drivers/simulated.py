"""Driver that simulates the model itself as the plant, with noise."""

import math
from collections import deque
from collections.abc import Mapping
from typing import Protocol

import numpy as np

from ..config.schema import Config
from ..solver import Model, Simulation
from ..solver.identification.linearization import find_non_finite_result
from .interface import Fault, Reading, Sample

_MAX_INITIAL_STATE_STD = 0.01  # a wider `initial_std` is the filter's uncertainty, not the plant's


class Plant(Protocol):
    """The part of `Simulation` that the driver uses."""

    @property
    def model(self) -> Model: ...

    @property
    def y(self) -> np.ndarray: ...

    @property
    def parameters(self) -> dict[str, float]: ...

    def advance(self, controls: np.ndarray, seconds: float) -> None: ...

    def measure(self) -> dict[str, float]: ...


class SimulatedDriver:
    def __init__(self, config: Config, model: Model, step: float, plant: Plant | None = None) -> None:
        """`step` (s) is the interval that the model's sub-steps divide. `plant` replaces the model."""
        self.plant: Plant = plant or _create_simulation(config, model, step)
        self._control_names, self._delay = model.control_names, config.driver.delay
        self._periods = {name: section.period for name, section in config.outputs.items() if section.period}
        self._next_sample_times = dict.fromkeys(self._periods, -math.inf)
        self._time_tolerance = config.loop.period / 2
        self._time, self._last_finite_y = math.nan, self.plant.y.copy()
        self._active_controls = np.zeros(len(self._control_names))
        self.commanded_controls: Mapping[str, float] = dict.fromkeys(self._control_names, 0.0)
        self._pending_commands: deque[Sample] = deque()
        self._unreported_commands: list[Sample] = []
        self.plant.measure()  # compile both kernels before the loop starts
        self.plant.advance(self._active_controls, 0.0)

    def read(self, now: float) -> Reading:
        while self._pending_commands and self._pending_commands[0].time <= now:
            time, controls = self._pending_commands.popleft()
            self._advance(time)
            self._active_controls = np.array([controls[name] for name in self._control_names], dtype=float)
        self._advance(now)
        outputs = self.plant.measure()
        fault = None if math.isfinite(sum(outputs.values())) else self._explain_non_finite_outputs()
        if fault is None:
            self._last_finite_y[:] = self.plant.y
        for name, period in self._periods.items():
            if now + self._time_tolerance < self._next_sample_times[name]:
                del outputs[name]
            else:
                self._next_sample_times[name] = (
                    max(self._next_sample_times[name], now - self._time_tolerance) + period
                )
        applied, self._unreported_commands = self._unreported_commands, []
        return Reading([Sample(now, outputs)], applied, fault)

    def write(self, now: float, controls: Mapping[str, float] | None) -> None:
        self.commanded_controls = controls or dict.fromkeys(self._control_names, 0.0)
        sample = Sample(now + self._delay, self.commanded_controls)
        self._pending_commands.append(sample)
        self._unreported_commands.append(sample)

    def reset(self, now: float) -> None:
        """This driver has no latched faults."""

    def close(self) -> None:
        self._pending_commands.clear()
        self._active_controls[:] = 0

    def _explain_non_finite_outputs(self) -> Fault:
        model, y = self.plant.model, self.plant.y if np.isfinite(self.plant.y).all() else self._last_finite_y
        cause = find_non_finite_result(model, y, self._active_controls) or "the model gives NaN or infinity"
        states = ", ".join(f"{name} = {value:.4g}" for name, value in zip(model.state_names, y, strict=False))
        return Fault("model", f"in simulation, {cause} near {states}; correct the model, or limit its states")

    def _advance(self, end_time: float) -> None:
        if end_time > self._time:
            self.plant.advance(self._active_controls, end_time - self._time)
        self._time = end_time


def _create_simulation(config: Config, model: Model, step: float) -> Simulation:
    random = np.random.default_rng(config.seed)
    plant = Simulation(model, sample_true_parameters(config, model, random), step, random)
    for i, state in enumerate(model.states):
        if state.initial is not None:
            plant.y[i] += random.normal(0, min(state.initial_std, _MAX_INITIAL_STATE_STD))
    return plant


def sample_true_parameters(config: Config, model: Model, random: np.random.Generator) -> dict[str, float]:
    """Each parameter's `truth`, or else a draw from its prior within its limits."""
    true_values = {}
    for parameter in model.parameters:
        section = config.parameters.get(parameter.name)
        low, high = parameter.coordinate_limits
        draws = random.normal(parameter.to_coordinate(parameter.guess), parameter.coordinate_std, 1000)
        valid_draw = next((draw for draw in draws if low <= draw <= high), None)
        value = parameter.guess if valid_draw is None else float(parameter.from_coordinate(valid_draw))
        true_values[parameter.name] = value if section is None or section.truth is None else section.truth
    return true_values
