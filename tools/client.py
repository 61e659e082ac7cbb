"""Python client for a running daemon. Each call opens a new connection, so it survives restarts."""

import json
import os
import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

from ..config.directories import list_socket_directories
from ..daemon.commands.protocol import MAX_REQUEST_BYTES, SOCKET_SUFFIX, CommandError, open_socket_address
lazy from .subscription import receive_telemetry

__all__ = ["Client", "CommandError", "NoDaemonError", "Status", "list_daemon_sockets"]


class NoDaemonError(CommandError):
    """No such daemon is running now."""


class Estimate(TypedDict):
    value: float
    std: float
    unit: str
    tolerance: NotRequired[float | None]


class Event(TypedDict):
    time: float
    kind: str
    message: str


class Status(TypedDict):
    name: str
    pid: int
    plant: str
    time: float
    period: float
    mode: str
    fault: str | None
    calibrated: bool
    learning: bool
    parameters: dict[str, Estimate]
    state: dict[str, float]
    control: dict[str, float]
    goal: dict[str, float]
    following: bool
    timing: dict[str, Any]
    events: list[Event]
    prior: str
    calibration: str | None
    telemetry: str
    recordings: list[str]


class Client:
    """Every method raises `CommandError` if the daemon rejects the command, which then changes nothing."""

    def __init__(self, name: str | Path | None = None, timeout: float = 30.0) -> None:
        """`name` is a daemon's name or socket path. By default, binds to the only running daemon."""
        self._name, self._timeout = name, timeout

    def status(self) -> Status:
        return cast(Status, self.send_command("status"))

    def start(self) -> None:
        self.send_command("start")

    def stop(self) -> None:
        """Stop the robot. The daemon runs on."""
        self.send_command("stop")

    def reset(self) -> None:
        """Clear a fault. The robot stays still until `start`."""
        self.send_command("reset")

    def goal(self, values: Mapping[str, float], *, home: bool = False) -> None:
        """States that are left out keep their goal or, with `home`, go back to their value at `start`."""
        self.send_command("goal", values=dict(values), home=home)

    def follow(self, rows: Sequence[Mapping[str, float]], start: float | None = None) -> None:
        """Replace the reference by rows of `time`, states and feed-forward controls.

        `start` is the `time.monotonic()` at which their time is zero; by default, now.
        """
        self.send_command(
            "follow", rows=list(map(dict, rows)), start=time.monotonic() if start is None else start
        )

    def set(self, *settings: str) -> dict[str, Any]:
        """Applies `dotted.key=value` settings atomically. Returns the changed keys and values."""
        return self.send_command("set", settings=settings)["changed"]

    def reload(self) -> dict[str, Any]:
        """Returns the changed keys and values."""
        return self.send_command("reload")["changed"]

    def reopen(self, *names: str) -> None:
        """Declare that these parameters, or all, have just changed."""
        self.send_command("reopen", names=names)

    def export(self) -> dict[str, Any]:
        """The parameters and their covariance."""
        return self.send_command("export")

    def telemetry(self, *topics: str, timeout: float | None = None) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yields topic and message, across restarts, until none arrives for `timeout` seconds."""
        return receive_telemetry(self._get_telemetry_endpoint, topics, timeout)

    def send_command(self, command: str, **arguments: Any) -> dict[str, Any]:
        request = json.dumps({"command": command, **arguments}, default=float).encode() + b"\n"
        if len(request) > MAX_REQUEST_BYTES:
            raise CommandError(f"{command}: a request may hold {MAX_REQUEST_BYTES:,} bytes", 2)
        path = self._name if isinstance(self._name, Path) else self._find_socket()
        try:
            with _connect(path, self._timeout) as connection, connection.makefile("rb") as stream:
                connection.sendall(request)
                reply = json.loads(stream.readline())
        except PermissionError:
            raise CommandError(f"{path}: permission denied; join the group that owns it") from None
        except TimeoutError, BlockingIOError:
            raise CommandError(f"{path.stem} does not answer; `dualctl halt` stops the motors") from None
        except OSError, ValueError:
            raise NoDaemonError(f"{path.stem} has ended") from None
        if "error" in reply:
            raise CommandError(reply["error"], reply["status"])
        return reply

    def _get_telemetry_endpoint(self) -> str | None:
        """None while the daemon is absent or still starting."""
        try:
            status = self.status()
        except CommandError as error:
            if error.exit_status == 2:
                raise
            return None
        if not status["telemetry"]:
            raise CommandError(
                f"{status['name']} publishes nothing; set telemetry.endpoint and restart it", 2
            )
        return status["telemetry"]

    def _find_socket(self) -> Path:
        socket_paths = list_daemon_sockets()
        matches = [path for path in socket_paths if self._name in (None, path.stem)]
        names = ", ".join(path.stem for path in socket_paths)
        if not matches and socket_paths:
            raise NoDaemonError(f"no daemon is called {self._name}; choose from {names}")
        if not matches:
            raise NoDaemonError(
                describe_inaccessible_directories() or "no daemon is running; start one with `dualctl run`"
            )
        if len(matches) > 1 and self._name:
            raise CommandError(
                f"{len(matches)} daemons are called {self._name}; "
                f"set RUNTIME_DIRECTORY to one of {', '.join(str(path.parent) for path in matches)}",
                2,
            )
        if len(matches) > 1:
            raise CommandError(f"several daemons are running; choose with --name from {names}", 2)
        self._name = matches[0].stem
        return matches[0]


def list_daemon_sockets() -> list[Path]:
    """The sockets of running daemons. Skips those left by killed daemons."""
    directories = [
        directory for directory in list_socket_directories() if os.access(directory, os.R_OK | os.X_OK)
    ]
    return [
        path
        for directory in directories
        for path in sorted(directory.glob(f"*{SOCKET_SUFFIX}"))
        if _is_listening(path)
    ]


def describe_inaccessible_directories() -> str:
    """An error message for the socket directories that this user cannot read, or an empty string."""
    inaccessible = [
        str(directory)
        for directory in list_socket_directories()
        if os.path.isdir(directory) and not os.access(directory, os.R_OK)
    ]
    return (
        f"{', '.join(inaccessible)}: permission denied; join the group that owns it" if inaccessible else ""
    )


def _is_listening(path: Path) -> bool:
    try:
        _connect(path, 1.0).close()
    except ConnectionRefusedError, FileNotFoundError:
        return False
    except OSError:
        return True
    return True


def _connect(path: Path, timeout: float) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.settimeout(timeout)
        with open_socket_address(path) as address:
            connection.connect(address)
    except OSError:
        connection.close()
        raise
    return connection
