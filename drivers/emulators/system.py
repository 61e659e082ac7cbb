"""Advances emulated devices and their camera on one clock, real or simulated."""

from collections.abc import Sequence
from random import Random
from typing import get_args

from ...config import InputError
from ...config.devices import EmulatedFault
from ...config.loading import suggest_name
from ...config.schema import Config
from .camera import Camera
from .device import Device

FAULTS = get_args(EmulatedFault)
KINDS = ("create", "quanser")


class EmulatedSystem:
    def __init__(self, devices: Sequence[Device], now: float) -> None:
        self.devices, self.time = devices, now
        for device in devices:
            device.start(now)
        self._camera = Camera(devices, Random(f"camera {devices[0].config.seed}"), now)
        self._scheduled_faults = [
            (device, *item) for device in devices for item in device.config.emulator.faults.items()
        ]

    def get_next_event_time(self) -> float:
        return min(
            self._camera.get_next_event_time(), *[device.get_next_event_time() for device in self.devices]
        )

    def advance(self, now: float) -> list[bytes]:
        """Run until `now`. Returns the messages that the camera published meanwhile."""
        messages = []
        while self.time < now:
            self.time = min(now, self.get_next_event_time())
            if self._scheduled_faults:
                self._inject_due_faults()
            for device in self.devices:
                device.advance(self.time)
            messages += self._camera.advance(self.time)
        return messages

    def _inject_due_faults(self) -> None:
        for entry in list(self._scheduled_faults):
            device, fault, delay = entry
            if self.time >= device.first_motion_time + delay:
                device.faults.add(fault)
                self._scheduled_faults.remove(entry)


def set_fault(device: Device, fault: str, active: bool) -> None:
    if fault not in FAULTS:
        raise InputError(f"no emulated fault is called {fault!r}; {suggest_name(fault, FAULTS)}")
    (device.faults.add if active else device.faults.discard)(fault)


def validate_emulated_configs(configs: Sequence[Config]) -> None:
    for config in configs:
        if config.driver.kind not in KINDS:
            raise InputError(
                f"driver.kind: {config.driver.kind!r} has no emulator; choose from {', '.join(KINDS)}"
            )
    if len({config.mocap.body for config in configs}) < len(configs):
        raise InputError("mocap.body: robots that share a camera need a name each")


def create_device_random(config: Config) -> Random:
    return Random(f"{config.mocap.body} {config.seed}")
