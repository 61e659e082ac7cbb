"""The emulator process: runs the emulated system in real time, behind pseudo-terminals and sockets.

The parent writes one line of JSON to standard input and reads one back. End of input terminates it.
"""

import ctypes
import json
import os
import select
import shutil
import signal
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import zmq

from ...config import InputError
from ...config.loading import validate_config
from ...config.schema import Config
from ..interface import DeviceError
from ..quanser.board import EMULATED_PREFIX
from ..sockets import open_socket
from .arm import EmulatedArm
from .create import EmulatedCreate
from .device import Device
from .hil import Registers, map_registers
from .pseudo_terminal import PseudoTerminal
from .system import EmulatedSystem, create_device_random, set_fault

ARM_STEP = 0.001
LINGER_TIME = 1.0  # s after the parent exits, so that the motors can be observed after a daemon is killed


class Server:
    def __init__(self, configs: Sequence[Config], directory: Path) -> None:
        camera_endpoint = f"ipc://{directory}/camera"
        control_endpoint = configs[0].emulator.control or f"ipc://{directory}/control"
        self._camera = open_socket(zmq.PUB, "TMPDIR", camera_endpoint, bind=True)
        self._control = open_socket(zmq.REP, "emulator.control", control_endpoint, bind=True, maxmsgsize=4096)
        self._terminals: list[PseudoTerminal] = []
        self._devices: dict[str, Device] = {}
        self.changes = [
            {
                "driver": self._add_device(config, directory / f"device{index}"),
                "mocap": {"endpoint": camera_endpoint if config.mocap.endpoint else ""},
                "emulator": {"control": control_endpoint},
            }
            for index, config in enumerate(configs)
        ]
        """For each config, the settings that connect its driver to this process."""

    def run(self, parent_descriptor: int) -> None:
        system = EmulatedSystem(list(self._devices.values()), time.monotonic())
        descriptors, deadline = [parent_descriptor, self._control.fileno()], float("inf")
        while time.monotonic() < deadline:
            terminal_descriptors = [
                terminal.descriptor for terminal in self._terminals if terminal.descriptor is not None
            ]
            ready_descriptors = select.select(
                descriptors + terminal_descriptors,
                [],
                [],
                max(0, system.get_next_event_time() - time.monotonic()),
            )[0]
            for message in system.advance(time.monotonic()):
                self._camera.send(message)
            for terminal in self._terminals:
                terminal.transfer_data()
            while self._control.poll(0):
                self._control.send_json(self._handle_request(self._control.recv_multipart()[0]))
            if parent_descriptor in ready_descriptors:
                descriptors.remove(parent_descriptor)
                deadline = time.monotonic() + LINGER_TIME

    def _add_device(self, config: Config, path: Path) -> dict[str, Any]:
        if config.driver.kind == "quanser":
            path.write_bytes(bytes(ctypes.sizeof(Registers)))
            arm = EmulatedArm(config, create_device_random(config), map_registers(path), ARM_STEP)
            self._devices[config.mocap.body] = arm
            return {
                "board_id": f"{EMULATED_PREFIX}{path}",
                "amplifier_gain": arm.config.driver.amplifier_gain,
            }
        create = EmulatedCreate(config, create_device_random(config))
        self._devices[config.mocap.body] = create
        self._terminals.append(PseudoTerminal(create, path))
        return {"port": str(path)}

    def _handle_request(self, data: bytes) -> dict[str, Any]:
        try:
            request = json.loads(data)
            device = self._devices[request["body"]]
            if "fault" in request:
                set_fault(device, request["fault"], bool(request.get("active", True)))
        except (InputError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            return {"error": f"invalid request ({error}); the bodies are {', '.join(self._devices)}"}
        return device.state()


def main() -> None:
    request = json.loads(sys.stdin.readline())
    # Redirect standard output, so that a physics plug-in's prints do not corrupt the reply.
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    # systemd signals every process of a unit, and the daemon still has to stop the motors.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM, signal.SIGABRT})
    try:
        server = Server(
            [validate_config(table, "emulator") for table in request["configs"]], Path(request["directory"])
        )
        print(json.dumps({"changes": server.changes}), file=replies)
        server.run(sys.stdin.fileno())
    except (InputError, DeviceError) as error:
        print(json.dumps({"error": str(error)}), file=replies)
    finally:
        shutil.rmtree(request["directory"], ignore_errors=True)


if __name__ == "__main__":
    main()
