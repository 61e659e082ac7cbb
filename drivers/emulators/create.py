"""Emulates a Create's firmware at the level of Open Interface bytes."""

import math
import struct
from collections import deque
from random import Random
from typing import Any

from ...config.schema import Config
from ..create import open_interface as oi
from ..create.open_interface import Mode, Opcode, Packet
from .create_physics import CreatePhysics
from .create_power import PowerManager
from .device import Device
from .physics import create_physics

DATA_BYTES: dict[int, int] = {Opcode.DRIVE_DIRECT: 4, Opcode.PAUSE_RESUME: 1, Opcode.STREAM: 1}
CAPACITY = 2700  # mAh
INITIAL_COUNT = 65_000  # so that the encoders wrap in every run
CORRUPTION_PROBABILITY = 0.3  # per frame


class EmulatedCreate(Device):
    """Implements the commands that the driver uses. Like the device, it has no command timeout."""

    controls = ("right", "left")

    def __init__(self, config: Config, random: Random) -> None:
        super().__init__(config, create_physics(config, CreatePhysics, random))
        self._random, self._section = random, config.emulator
        delay = config.emulator.command_delay
        self._delay = config.driver.delay if delay is None else delay
        self.mode = Mode.OFF
        self.received_commands: deque[bytes] = deque(maxlen=32)
        """The most recent complete commands."""
        self._input, self._output = bytearray(), bytearray()
        self._delayed_commands: deque[tuple[float, tuple[int, int]]] = deque()
        self._packets: list[int] = []
        self._is_streaming = False
        self._next_frame_time = math.inf
        self._requested_speeds = (0, 0)
        self._angles = self.physics.angles()
        self.encoder_counts = (float(INITIAL_COUNT), float(INITIAL_COUNT))
        self.power: PowerManager | None = None
        """None on a Create 1, and on a pseudo-terminal, which has no RTS line to wake the robot with."""

    def start(self, now: float) -> None:
        super().start(now)
        self._next_frame_time = now + oi.STREAM_PERIOD

    def connect_wake_line(self) -> None:
        if self.config.driver.generation == 2:
            self.power = PowerManager(self.time)
            self.set_wake_line(True)  # as opening a serial port does

    def set_wake_line(self, is_low: bool) -> None:
        if self.power:
            self.power.set_wake_line(self.time, is_low)

    def receive(self, data: bytes) -> None:
        if "power_off" in self.faults or (self.power and not self.power.is_listening(self.time)):
            return
        input_buffer = self._input
        input_buffer += data
        while input_buffer:
            length = 1 + DATA_BYTES.get(input_buffer[0], 0)
            if input_buffer[0] == Opcode.STREAM and len(input_buffer) > 1:
                length += input_buffer[1]
            if len(input_buffer) < length:
                break
            command = bytes(input_buffer[:length])
            del input_buffer[:length]
            self.received_commands.append(command)
            self._execute_command(command)
        self.process_events()

    def drain_output(self) -> bytes:
        data, self._output = bytes(self._output), bytearray()
        return data

    def get_next_event_time(self) -> float:
        return (
            min(self._next_frame_time, self._delayed_commands[0][0])
            if self._delayed_commands
            else self._next_frame_time
        )

    def process_events(self) -> None:
        self._update_encoders()
        while self._delayed_commands and self._delayed_commands[0][0] <= self.time:
            self._set_requested_speeds(self._delayed_commands.popleft()[1])
        if self.power and self.mode == Mode.SAFE:
            self.power.restart_sleep_timer(self.time)
        is_asleep = bool(self.power and self.power.is_asleep(self.time))
        if self.faults or is_asleep:
            self._apply_safety_rules(is_asleep)
        if self.time >= self._next_frame_time:
            self._next_frame_time += oi.STREAM_PERIOD
            if self._is_streaming:
                self._output += self._encode_frame()

    def state(self) -> dict[str, Any]:
        received = [list(command) for command in self.received_commands]
        return {**super().state(), "mode": self.mode.name.lower(), "received": received}

    def _execute_command(self, command: bytes) -> None:
        opcode = command[0]
        if opcode == Opcode.START:
            self.mode = Mode.PASSIVE  # not documented to stop the wheels, so it does not
        elif self.mode == Mode.OFF:
            return
        elif opcode == Opcode.DRIVE_DIRECT and self.mode == Mode.SAFE:
            self._delayed_commands.append((self.time + self._delay, struct.unpack(">hh", command[1:])))
        elif opcode == Opcode.SAFE:
            self.mode = Mode.SAFE
        elif opcode == Opcode.STREAM:
            self._packets = [
                packet for packet in command[2:] if packet in oi.STREAM_PACKETS[self.config.driver.generation]
            ]
            self._is_streaming = True
        elif opcode == Opcode.PAUSE_RESUME:
            self._is_streaming = bool(command[1])
        elif opcode == Opcode.STOP and self.config.driver.generation == 2:
            self.mode, self._is_streaming = Mode.OFF, False

    def _set_requested_speeds(self, speeds: tuple[int, int]) -> None:
        self._requested_speeds = speeds
        self.apply_command((self._quantize_speed(speeds[0]), self._quantize_speed(speeds[1])))

    def _update_encoders(self) -> None:
        """They are not quadrature encoders: they count down only while the requested speed is negative."""
        previous_angles, self._angles = self._angles, self.physics.angles()
        wheels = zip(self.encoder_counts, self._requested_speeds, self._angles, previous_angles, strict=True)
        right, left = (
            count + (-1 if requested_speed < 0 else 1) * abs(angle - previous_angle) * oi.COUNTS_PER_RADIAN
            for count, requested_speed, angle, previous_angle in wheels
        )
        self.encoder_counts = right, left

    def _quantize_speed(self, requested_speed: int) -> float:
        speed, step = min(abs(requested_speed), oi.MAX_SPEED) / 1000, self._section.speed_step
        match self._section.quantisation:
            case "round":
                speed = round(speed / step) * step
            case "truncate":
                speed = math.floor(speed / step + 1e-9) * step
            case "dead_band":
                speed = max(speed - step, 0.0)
        return math.copysign(speed, requested_speed)

    def _apply_safety_rules(self, is_asleep: bool) -> None:
        is_driving_over_cliff = "cliff" in self.faults and sum(self.command) > 0
        if is_asleep or "power_off" in self.faults:
            self.mode, self._is_streaming = Mode.OFF, False
        elif self.mode == Mode.SAFE and (
            is_driving_over_cliff or self.faults & {"wheel_drop", "charger", "passive"}
        ):
            self.mode = Mode.PASSIVE
        else:
            return
        self._delayed_commands.clear()
        self._set_requested_speeds((0, 0))

    def _encode_frame(self) -> bytes:
        faults = self.faults
        right, left = map(round, self.encoder_counts)
        values: dict[int, int] = {
            Packet.BUMPS_AND_DROPS: ("bump" in faults) | ("wheel_drop" in faults) << 2,
            Packet.CLIFF_FRONT_LEFT: "cliff" in faults,
            Packet.OVERCURRENTS: ("overcurrent" in faults) << 4,
            Packet.CHARGE: CAPACITY // 20 if "low_battery" in faults else CAPACITY,
            Packet.CAPACITY: CAPACITY,
            Packet.CHARGERS: "charger" in faults,
            Packet.MODE: self.mode + self._section.mode_offset,
            Packet.REQUESTED_RIGHT: self._requested_speeds[0],
            Packet.REQUESTED_LEFT: self._requested_speeds[1],
            Packet.ENCODER_LEFT: left % 0x10000,
            Packet.ENCODER_RIGHT: right % 0x10000,
        }
        body = b"".join(
            struct.pack(">B" + oi.PACKET_FORMATS[packet], packet, values.get(packet, 0))
            for packet in self._packets
        )
        frame = bytearray([oi.HEADER, len(body) % 256, *body])
        frame.append(-sum(frame if self._section.checksum_header else frame[1:]) % 256)
        if "corrupt_bytes" in faults and self._random.random() < CORRUPTION_PROBABILITY:
            index = self._random.randrange(len(frame))
            frame[index : index + 1] = self._random.randbytes(self._random.randrange(3))
        return bytes(frame)
