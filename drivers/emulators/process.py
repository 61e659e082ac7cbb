"""Starts the emulator process, and sends requests to it."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import zmq

from ...config import InputError
from ...config.loading import amend_config
from ...config.schema import Config
from ..interface import DeviceError
from ..sockets import open_socket
from .system import validate_emulated_configs

REPLY_TIMEOUT_MS = 10_000


@contextmanager
def start_emulator(config: Config) -> Iterator[Config]:
    """Runs the emulators, and yields a config that connects the real drivers to them."""
    with start_emulators([config]) as (amended_config,):
        yield amended_config


@contextmanager
def start_emulators(configs: Sequence[Config]) -> Iterator[list[Config]]:
    """Several robots under one camera, identified by `mocap.body`."""
    validate_emulated_configs(configs)
    with (
        tempfile.TemporaryDirectory(prefix="dualctl-", ignore_cleanup_errors=True) as directory,
        # A new session, so that Ctrl-C reaches only the daemon, which still has to stop the motors.
        subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.server"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as process,
    ):
        assert process.stdin and process.stdout
        try:
            tables = [config.model_dump(exclude_unset=True) for config in configs]
            print(json.dumps({"configs": tables, "directory": directory}), file=process.stdin, flush=True)
            line = process.stdout.readline()
            if not line:
                raise DeviceError("the emulator process exited during start-up; see its message above")
            yield [
                amend_config(*pair)
                for pair in zip(configs, _validate_reply(json.loads(line))["changes"], strict=True)
            ]
        finally:
            process.kill()


class EmulatorControl:
    """Reads the state of one robot in an emulator process, and injects faults. Times are monotonic."""

    def __init__(self, config: Config) -> None:
        """`config` has `emulator.control` set, as the one that `start_emulator` yields does."""
        self._endpoint, self._body = config.emulator.control, config.mocap.body

    def state(self) -> dict[str, Any]:
        return self._send_request()

    def inject(self, fault: str, active: bool = True) -> None:
        self._send_request(fault=fault, active=active)

    def _send_request(self, **request: Any) -> dict[str, Any]:
        with open_socket(zmq.REQ, "emulator.control", self._endpoint) as socket:
            socket.send_json({"body": self._body, **request})
            if not socket.poll(REPLY_TIMEOUT_MS):
                raise DeviceError(f"emulator.control: no emulator answers at {self._endpoint}")
            return _validate_reply(json.loads(socket.recv()))


def _validate_reply(reply: dict[str, Any]) -> dict[str, Any]:
    if "error" in reply:
        raise InputError(reply["error"])
    return reply
