"""The base class of emulated devices."""

import math
from abc import ABC, abstractmethod
from typing import Any

from ...config.schema import Config
from .physics import Pair, Physics


class Device(ABC):
    """A device's electronics and its physics. Time changes only through `advance`."""

    controls: tuple[str, str]

    def __init__(self, config: Config, physics: Physics) -> None:
        self.config, self.physics, self.time = config, physics, 0.0
        self.faults: set[str] = set()
        self.command: Pair = (0.0, 0.0)
        self.effort = self.command
        """The input to the physics. It differs from `command` with a voltage amplifier."""
        self.first_motion_time = self.stopped_at = math.inf

    @abstractmethod
    def get_next_event_time(self) -> float:
        """The latest time that the next `advance` may reach."""

    @abstractmethod
    def process_events(self) -> None:
        """Process the events that are due at `time`."""

    def start(self, now: float) -> None:
        """Sets the initial time. Separate from construction, which can take seconds."""
        self.time = now

    def marker(self) -> tuple[float, float, float, float]:
        return self.physics.marker()

    def advance(self, now: float) -> None:
        if now > self.time:
            first, second = self.effort
            is_swapped = "swapped_motors" in self.faults
            self.physics.advance((second, first) if is_swapped else (first, second), now - self.time)
            self.time = now
        self.process_events()

    def apply_command(self, command: Pair) -> None:
        if any(command):
            self.first_motion_time, self.stopped_at = min(self.first_motion_time, self.time), math.inf
        elif any(self.command):
            self.stopped_at = self.time
        self.command = self.effort = command

    def state(self) -> dict[str, Any]:
        """The true state, the active controls, and `stopped_at`: when they became zero, else infinity."""
        return {
            **self.physics.state(),
            **dict(zip(self.controls, self.effort, strict=True)),
            "time": self.time,
            "stopped_at": self.stopped_at,
        }
