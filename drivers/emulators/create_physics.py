"""The default Create physics: first-order wheel lag, random-walk slip, and a marker offset."""

import math
from random import Random

from ...config import InputError
from ...config.schema import Config
from .physics import Pair, get_true_parameters

WHEEL_BASE = {1: 0.258, 2: 0.235}
POSITION_NOISE, HEADING_NOISE = 0.001, 0.005  # per square root of a second
MARKER_HEIGHT = 0.1


class CreatePhysics:
    def __init__(self, config: Config, random: Random) -> None:
        self._section, self._gauss = config.emulator, random.gauss
        self.wheel_base = get_true_parameters(config).get("wheel_base", WHEEL_BASE[config.driver.generation])
        if self.wheel_base <= 0:
            raise InputError("parameters.wheel_base.truth: give a length above zero")
        self.x, self.y, self.heading = config.emulator.start
        self._right_speed = self._left_speed = self._right_travel = self._left_travel = 0.0

    def advance(self, command: Pair, duration: float) -> None:
        section = self._section
        self._right_speed, right = self._advance_wheel(
            self._right_speed, section.gain_right * command[0], duration
        )
        self._left_speed, left = self._advance_wheel(
            self._left_speed, section.gain_left * command[1], duration
        )
        self._right_travel += right
        self._left_travel += left
        forward, turn = (right + left) / 2, (right - left) / self.wheel_base
        noise_scale = section.noise * math.sqrt(duration)
        self.x += forward * math.cos(self.heading + turn / 2) + self._gauss(0, POSITION_NOISE * noise_scale)
        self.y += forward * math.sin(self.heading + turn / 2) + self._gauss(0, POSITION_NOISE * noise_scale)
        self.heading += turn + self._gauss(0, HEADING_NOISE * noise_scale)

    def angles(self) -> Pair:
        radius = self._section.wheel_diameter / 2
        return self._right_travel / radius, self._left_travel / radius

    def marker(self) -> tuple[float, float, float, float]:
        section, cos, sin = self._section, math.cos(self.heading), math.sin(self.heading)
        return (
            self.x + cos * section.marker_x - sin * section.marker_y,
            self.y + sin * section.marker_x + cos * section.marker_y,
            MARKER_HEIGHT,
            self.heading + section.marker_heading,
        )

    def state(self) -> dict[str, float]:
        return {
            "x": self.x,
            "y": self.y,
            "heading": self.heading,
            "speed_right": self._right_speed,
            "speed_left": self._left_speed,
        }

    def _advance_wheel(self, speed: float, target: float, duration: float) -> Pair:
        """The new speed and the distance travelled, from the exact solution of the first-order lag."""
        lag = self._section.lag
        new_speed = target + (speed - target) * math.exp(-duration / lag) if lag else target
        return new_speed, target * duration + lag * (speed - new_speed)
