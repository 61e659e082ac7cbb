"""Forwards the page's commands to the daemon."""

import math
import threading
import time
from concurrent.futures import Future
from typing import Any, Literal

from pydantic import BaseModel

from ..client import CommandError
from .live_source import LiveSource

MAX_SNAPSHOT_AGE = 5.0  # s


class CommandRequest(BaseModel):
    command: Literal["start", "stop", "reset", "goal", "set"]
    arguments: dict[Literal["values", "home", "settings"], Any] = {}
    """The daemon validates these."""
    pid: int | None = None
    snapshot_time: float = -math.inf
    """This and `pid` identify the snapshot that the operator saw."""


class CommandRelay:
    """A command that was delayed in the network must not move the robot later, least of all after a stop."""

    def __init__(self, source: LiveSource) -> None:
        self._source, self._stop_time = source, -math.inf

    def submit_request(self, request: CommandRequest) -> Future[dict[str, Any]]:
        """Each request has its own thread, so that none can delay a stop."""
        future = Future[dict[str, Any]]()

        def send_and_resolve() -> None:
            try:
                future.set_result(self._send_request(request))
            except Exception as error:
                future.set_exception(error)

        if request.command == "stop":
            self._stop_time = time.monotonic()
        threading.Thread(target=send_and_resolve, daemon=True).start()
        return future

    def _send_request(self, request: CommandRequest) -> dict[str, Any]:
        client, status = self._source.client, self._source.status
        if request.command == "stop":
            return client.send_command("stop")
        is_recent = 0 <= time.monotonic() - request.snapshot_time <= MAX_SNAPSHOT_AGE
        if not (is_recent and status and request.pid == status["pid"]):
            raise CommandError(f"{request.command}: not sent, because the page was out of date; try again")
        if request.command == "start" and request.snapshot_time < self._stop_time:
            raise CommandError("start: not sent, because a stop came in between; try again")
        reply = client.send_command(request.command, **request.arguments)
        if request.command == "start" and request.snapshot_time < self._stop_time:
            return client.send_command("stop")  # that stop may have overtaken this start
        return reply
