"""The default arm physics: the `paper-arm` equations, with process noise on the rates."""

import math
from random import Random
from types import SimpleNamespace

from ...config import InputError
from ...config.schema import Config
from .physics import Pair, get_true_parameters
lazy from ...solver.models import paper_arm

PAPER_VALUES = {"a1": 0.15, "a2": 0.15, "m1": 0.092, "m2": 0.077}
RATE_NOISE = math.sqrt(2.5e-3 / 0.02)  # per square root of a second
STATES = ("angle1", "angle2", "rate1", "rate2")


class ArmPhysics:
    def __init__(self, config: Config, random: Random) -> None:
        self._dynamics, self._gauss = paper_arm.dynamics, random.gauss
        self._noise = config.emulator.noise * RATE_NOISE
        values = {**paper_arm.CONSTANTS, **PAPER_VALUES, **config.constants, **get_true_parameters(config)}
        for name in PAPER_VALUES:
            if values[name] <= 0:
                raise InputError(f"parameters.{name}.truth: give a value above zero")
        self.values = SimpleNamespace(**values)
        """Lengths, masses and constants. They can be modified during a run."""
        self._state = [*config.driver.home, 0.0, 0.0]

    def advance(self, command: Pair, duration: float) -> None:
        currents = SimpleNamespace(current1=command[0], current2=command[1])

        def compute_derivatives(direction: list[float], step: float) -> list[float]:
            state = {name: x + step * dx for name, x, dx in zip(STATES, self._state, direction, strict=True)}
            derivatives = self._dynamics(SimpleNamespace(**state), currents, self.values)
            return [float(derivatives[name]) for name in STATES]

        midpoint_derivatives = compute_derivatives(
            compute_derivatives([0.0] * 4, 0.0), duration / 2
        )  # the steps are a few milliseconds at most
        self._state = [x + duration * dx for x, dx in zip(self._state, midpoint_derivatives, strict=True)]
        for index in (2, 3):
            self._state[index] += self._gauss(0, self._noise * math.sqrt(duration))

    def angles(self) -> Pair:
        return self._state[0], self._state[1]

    def marker(self) -> tuple[float, float, float, float]:
        (angle1, angle2), a1, a2 = self.angles(), self.values.a1, self.values.a2
        return (
            a1 * math.cos(angle1) + a2 * math.cos(angle2),
            0,
            a1 * math.sin(angle1) + a2 * math.sin(angle2),
            0,
        )

    def state(self) -> dict[str, float]:
        return dict(zip(STATES, self._state, strict=True))
