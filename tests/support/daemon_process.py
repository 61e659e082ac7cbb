"""A real `dualctl run` in a process of its own, for the benchmarks and the tests."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from dualctl.config.directories import get_runtime_directory
from dualctl.tools.client import Client, CommandError

DUALCTL = str(Path(sys.executable).with_name("dualctl"))
LOADED_MACHINE_SETTINGS = (
    "telemetry.endpoint=tcp://127.0.0.1:*",
    "loop.max_missed=1000000",
    "safety.sensor_timeout=30",
)
"""Settings for a loaded machine: a free port, and no faults from scheduling delays."""


def wait_until[Result](condition: Callable[[], Result], timeout: float = 60.0) -> Result:
    """Polls `condition`, and returns its first true result."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"the condition is still false after {timeout:g} s")
        time.sleep(0.02)
    return result


def use_private_directories(directory: str) -> None:
    os.environ.update(STATE_DIRECTORY=directory, RUNTIME_DIRECTORY=directory)


class DaemonProcess:
    def __init__(self, config: str | Path, *options: str, name: str = "robot", **popen_options: Any) -> None:
        """An option that contains `=` is passed with `--set`."""
        all_options = [*LOADED_MACHINE_SETTINGS, f"name={name}", *options]
        arguments = [
            argument
            for option in all_options
            for argument in (["--set", option] if "=" in option else [option])
        ]
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [DUALCTL, "run", str(config), "--json", *arguments],
            **{"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": self._log, **popen_options},
        )
        self.socket = get_runtime_directory() / f"{name}.sock"
        self.client = Client(self.socket)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.communicate()
        self._log.close()

    @property
    def log(self) -> str:
        return os.pread(self._log.fileno(), 1 << 24, 0).decode()

    def wait_for_status(self, condition: Callable[[Any], object] = bool, timeout: float = 600.0) -> Any:
        """The first status that meets the condition. A first start may have to compile."""

        def get_matching_status() -> Any:
            if self.process.poll() is not None:
                raise RuntimeError(f"the daemon ended with status {self.process.returncode}:\n{self.log}")
            try:
                status = self.client.status()
            except CommandError:
                return None
            return status if condition(status) else None

        return wait_until(get_matching_status, timeout)

    def collect_result(self, *, end: bool = True) -> dict[str, Any]:
        if end:
            self.process.send_signal(signal.SIGTERM)
        return json.loads(self.process.communicate(timeout=600)[0])
