"""Emulates the amplifiers, motors and encoders between a Quanser board and an arm."""

import math
from random import Random
from typing import Any

from ...config.loading import amend_config
from ...config.schema import Config
from ..quanser.capabilities import validate_channels
from .arm_physics import ArmPhysics
from .device import Device
from .hil import Registers
from .physics import create_physics

DEFAULT_GAINS = {"current": 0.5, "voltage": 1.0}
INITIAL_COUNT = 32_700  # so that the 16-bit counters wrap in every run
VOLTAGE_STEP = 0.0005  # s; the back-EMF is constant over a step


class EmulatedArm(Device):
    controls = ("current1", "current2")

    def __init__(self, config: Config, random: Random, board: Registers, step: float) -> None:
        """`step` is the maximum interval between updates of the counters and currents, in s."""
        validate_channels(config.driver)
        gain = config.driver.amplifier_gain or DEFAULT_GAINS[config.driver.amplifier]
        config = amend_config(config, {"driver": {"amplifier_gain": gain}})
        super().__init__(config, create_physics(config, ArmPhysics, random))
        self.board, self._section, self._gain = board, config.driver, gain
        self._step = min(step, VOLTAGE_STEP) if config.driver.amplifier == "voltage" else step
        board.power_on(config.driver.board)
        self.process_events()

    def get_next_event_time(self) -> float:
        return self.time + self._step

    def process_events(self) -> None:
        board, section = self.board, self._section
        board.is_unplugged = "unplug" in self.faults
        board.update_watchdog(self.time)
        for index, angle in enumerate(self.physics.angles()):
            turns = section.encoder_signs[index] * (angle - section.home[index]) / math.tau
            count = INITIAL_COUNT + round(turns * section.counts_per_turn)
            board.counts[section.encoder_channels[index]] = (count + 0x8000) % 0x10000 - 0x8000
        is_enabled = "power_off" not in self.faults and all(
            board.is_output[channel] and board.lines[channel] == section.enable_level
            for channel in section.enable_channels
        )
        output1, output2 = (
            self._gain * sign * board.volts[channel] if is_enabled else 0.0
            for sign, channel in zip(section.motor_signs, section.motor_channels, strict=True)
        )
        self.apply_command((output1, output2))
        if section.amplifier == "voltage" and is_enabled:
            state, back_emf = self.physics.state(), section.gear_ratio * section.motor_constant
            self.effort = (
                (output1 - back_emf * state["rate1"]) / section.motor_resistance,
                (output2 - back_emf * state["rate2"]) / section.motor_resistance,
            )

    def marker(self) -> tuple[float, float, float, float]:
        horizontal_distance, _, height, _ = self.physics.marker()
        (x, y, z), heading = self.config.mocap.origin, self.config.mocap.plane_heading
        return (
            x + horizontal_distance * math.cos(heading),
            y + horizontal_distance * math.sin(heading),
            z + height,
            heading,
        )

    def state(self) -> dict[str, Any]:
        return {**super().state(), "watchdog_expired": self.board.has_expired}
