"""Connects the real drivers to the emulators in memory, on a simulated clock that the caller advances."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from ...config.schema import Config
from ..commands import get_watchdog_timeout
from ..create import open_interface as oi
from ..create.driver import CreateDriver
from ..create.session import CreateSession
from ..interface import Driver, Reading
from ..mocap.tracker import Tracker
from ..quanser.board import Board
from ..quanser.driver import QuanserDriver
from .arm import EmulatedArm
from .create import EmulatedCreate
from .device import Device
from .hil import Card, HILError, Registers
from .system import EmulatedSystem, create_device_random, set_fault, validate_emulated_configs

ARM_STEP = 0.002


class InMemorySource:
    def __init__(self) -> None:
        self.messages: list[bytes] = []

    def drain(self, now: float) -> list[bytes]:
        messages, self.messages = self.messages, []
        return messages

    def close(self) -> None:
        self.messages.clear()


class InMemoryLink:
    """The link to an emulated Create, with the watchdog simulated."""

    def __init__(self, create: EmulatedCreate) -> None:
        self._create, self._watchdog_timeout = create, get_watchdog_timeout(create.config)
        self._is_open, self._is_closed, self._has_expired = True, False, False
        self.deadline = math.inf
        create.connect_wake_line()

    def receive(self) -> bytes | None:
        data = self._create.drain_output()
        return data if self._is_connected() else None

    def send(self, data: bytes) -> bool:
        if self._is_connected():
            self._create.receive(data)
        return self._is_open

    def reopen(self) -> bool:
        if self._is_open or self._is_closed or "unplug" in self._create.faults:
            return False
        self._is_open = True
        self.set_wake_line(True)
        return True

    def set_wake_line(self, is_active: bool) -> None:
        if self._is_connected():
            self._create.set_wake_line(is_active)

    def renew_watchdog(self) -> bool:
        self.deadline = self._create.time + self._watchdog_timeout
        return not self._has_expired

    def disarm_watchdog(self) -> None:
        self.deadline, self._has_expired = math.inf, False

    def expire_watchdog(self) -> None:
        self.deadline, self._has_expired = math.inf, True
        self.send(oi.STOP_WHEELS)

    def close(self) -> None:
        self.reopen()
        self.send(b"".join(oi.get_shutdown_sequence(self._create.config.driver.generation)))
        self._is_open, self._is_closed = False, True

    def _is_connected(self) -> bool:
        self._is_open &= "unplug" not in self._create.faults
        return self._is_open


class InMemoryRig:
    """An emulated system and the drivers that are connected to it."""

    def __init__(self, configs: Sequence[Config]) -> None:
        validate_emulated_configs(configs)
        self._system = EmulatedSystem([_create_device(config) for config in configs], 0.0)
        self._sources: list[InMemorySource] = []
        self._links: list[InMemoryLink] = []
        # The handshakes advance the system's clock before the caller's first `now`.
        self._time_offset: float | None = None
        self.drivers = [
            OfflineDriver(self, device, self._create_driver(device)) for device in self._system.devices
        ]
        for source in self._sources:
            source.messages.clear()

    def advance(self, now: float) -> None:
        if self._time_offset is None:
            self._time_offset = self._system.time - now
        self._run_until(now + self._time_offset)

    def to_caller_time(self, time: float) -> float:
        return time - (self._time_offset or 0.0)

    def _run_until(self, time: float) -> None:
        for link in self._links:
            if link.deadline < time:
                self._publish_frames(self._system.advance(link.deadline))
                link.expire_watchdog()
        self._publish_frames(self._system.advance(time))

    def _publish_frames(self, messages: list[bytes]) -> None:
        for source in self._sources:
            source.messages += messages

    def _sleep(self, duration: float) -> float:
        self._run_until(self._system.time + duration)
        return self._system.time

    def _create_driver(self, device: Device) -> Driver:
        config, source = device.config, InMemorySource()
        if config.mocap.endpoint:
            self._sources.append(source)
        tracker = Tracker(config, source)
        if isinstance(device, EmulatedArm):
            board = Board(
                config.driver, Card(config.driver.board, device.board, lambda: device.time), HILError
            )
            board.initialize()
            return QuanserDriver(config, board, tracker, None)
        assert isinstance(device, EmulatedCreate)
        link = InMemoryLink(device)
        self._links.append(link)
        session = CreateSession(config, link)
        session.connect(self._sleep)
        return CreateDriver(config, link, session, tracker)


class OfflineDriver:
    """A driver that also exposes its emulator's state."""

    def __init__(self, rig: InMemoryRig, device: Device, driver: Driver) -> None:
        self._rig, self.device, self.driver = rig, device, driver

    def read(self, now: float) -> Reading:
        self._rig.advance(now)
        return self.driver.read(now)

    def write(self, now: float, controls: Mapping[str, float] | None) -> None:
        self._rig.advance(now)
        self.driver.write(now, controls)
        self.device.process_events()

    def reset(self, now: float) -> None:
        self._rig.advance(now)
        self.driver.reset(now)

    def close(self) -> None:
        self.driver.close()
        self.device.process_events()

    def state(self, now: float | None = None) -> dict[str, Any]:
        """The true state. With `now`, time first advances with no driver call, as in a hung daemon."""
        if now is not None:
            self._rig.advance(now)
        state = self.device.state()
        return state | {key: self._rig.to_caller_time(state[key]) for key in ("time", "stopped_at")}

    def inject(self, fault: str, active: bool = True) -> None:
        set_fault(self.device, fault, active)
        self.device.process_events()


def _create_device(config: Config) -> Device:
    if config.driver.kind == "quanser":
        return EmulatedArm(config, create_device_random(config), Registers(), ARM_STEP)
    return EmulatedCreate(config, create_device_random(config))


def emulated_offline(config: Config) -> OfflineDriver:
    return InMemoryRig([config]).drivers[0]


def create_offline_drivers(configs: Sequence[Config]) -> list[OfflineDriver]:
    """Several robots under one camera, identified by `mocap.body`."""
    return InMemoryRig(configs).drivers
