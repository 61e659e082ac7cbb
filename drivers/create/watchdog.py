"""The daemon's handle on the watchdog process, which stops a Create's wheels when the daemon cannot."""

import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress

from ..interface import DeviceError
from . import watchdog_main
from .open_interface import MODE_CHANGE_TIME

START_TIMEOUT = 20.0


class WatchdogProcess:
    def __init__(
        self, timeout: float, priority: int, stop_command: bytes, shutdown_commands: Sequence[bytes]
    ) -> None:
        """`stop_command` is written after `timeout` s with no renewal; `shutdown_commands`, on exit."""
        self._channel, child_channel = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        arguments = [
            timeout,
            priority,
            MODE_CHANGE_TIME,
            *(command.hex() for command in (stop_command, *shutdown_commands)),
        ]
        with child_channel:
            # A new session isolates it from Ctrl-C, Ctrl-Z and signals to the daemon's process group.
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", watchdog_main.__file__, *map(str, arguments)],
                stdin=child_channel.fileno(),
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
        self._is_armed = self._has_expired = False
        self._channel.settimeout(START_TIMEOUT)
        with suppress(OSError):
            if self._channel.recv(1) == watchdog_main.READY:
                self._channel.setblocking(False)
                return
        self.close()
        raise DeviceError("the watchdog process did not start, so the Create stays off; check free memory")

    def set_port(self, descriptor: int | None) -> None:
        """Pass the port to write to. None closes the watchdog's copy."""
        with suppress(OSError):
            socket.send_fds(
                self._channel, [watchdog_main.SET_PORT], [] if descriptor is None else [descriptor]
            )

    def renew(self) -> bool:
        """Returns False if the watchdog has expired, exited or stopped reading."""
        self._is_armed = True
        self._has_expired = self._poll_expiry() or self._has_expired or not self._send(watchdog_main.RENEW)
        return not self._has_expired

    def disarm(self) -> None:
        if self._is_armed:
            self._poll_expiry()
            self._is_armed = self._has_expired = not self._send(watchdog_main.DISARM)

    def close(self) -> None:
        self._channel.close()
        try:
            self._process.wait(1.0)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _poll_expiry(self) -> bool:
        """After `READY`, the only message is `EXPIRED`. An exited process counts as expired."""
        try:
            self._channel.recv(1)
        except BlockingIOError:
            return False
        except OSError:
            pass
        return True

    def _send(self, message: bytes) -> bool:
        try:
            return self._channel.send(message) == 1
        except OSError:
            return False
