"""Reports the daemon's state to systemd with the sd_notify(3) protocol."""

import contextlib
import os
import socket
import time
from collections.abc import Callable

from ..text import sanitize_text
from .loop import Loop

HALT_CONFIG_NAME = "running.toml"
"""File in the runtime directory that holds the config with which the device was opened."""
_DEFAULT_INTERVAL = 0.1  # s


def is_under_systemd() -> bool:
    return "NOTIFY_SOCKET" in os.environ


def send_notification(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as connection:
            connection.settimeout(1.0)
            connection.sendto(message.encode(), "\0" + address[1:] if address[0] == "@" else address)


class Notifier:
    """Sends READY after the first tick, and WATCHDOG only while ticks continue."""

    def __init__(
        self,
        loop: Loop,
        send: Callable[[str], None] = send_notification,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._loop, self._send, self._clock = loop, send, clock
        self._tick_count, self._status = 0, ""
        watchdog_timeout = int(os.environ.get("WATCHDOG_USEC") or 0) / 1e6
        self.interval = min(_DEFAULT_INTERVAL, watchdog_timeout / 4 or _DEFAULT_INTERVAL)

    def send_status(self) -> None:
        tick_count, tick = self._loop.timing.ticks, self._loop.tick
        if tick is None or not tick_count:
            return
        if not self._tick_count:
            self._send("READY=1")
        # A period may be longer than the watchdog's time-out.
        if tick_count > self._tick_count or self._clock() < self._loop.next_deadline:
            self._send("WATCHDOG=1")
        self._tick_count = tick_count
        status = f"{tick.mode.name.lower()}, {'calibrated' if tick.calibrated else 'not calibrated'}"
        if tick.fault:
            status = sanitize_text(f"fault: {tick.fault.cause}: {tick.fault.message}").replace("\n", " ")
        if status != self._status:
            self._status = status
            self._send(f"STATUS={status}")

    def finish(self) -> None:
        if self._tick_count:
            self._send("STOPPING=1")
