"""Follows a running daemon, across restarts, on a thread of its own."""

import contextlib
import math
import threading
import time
from typing import Any

import msgpack
import zmq

from ..client import Client, CommandError, Status
from ..report.description import Description
from ..report.history import RunHistory

_DRAIN_INTERVAL, _STATUS_INTERVAL = 0.05, 1.0  # s
_MIN_STALE_SECONDS, _STALE_PERIODS = 1.0, 3
_MAX_DRAIN_COUNT = 2000
_DESCRIPTION_EVENT_KINDS = ("mode", "goal", "set", "reload")


class LiveSource:
    """Hold `lock` to read the attributes. However many pages are open, the daemon has this one client."""

    def __init__(self, client: Client) -> None:
        self.client, self.lock = client, threading.Lock()
        self.history: RunHistory | None = None
        self.status: Status | None = None
        self.config: dict[str, Any] = {}
        self.revision = 0
        """Counts the changes of `config`, and the restarts."""
        self._error, self._tick_arrival_time = "connecting to the daemon", -math.inf
        self._subscriber: zmq.Socket | None = None
        self._status_time, self._last_event_time, self._needs_description = -math.inf, -math.inf, True
        self._stop_event, self._thread = (
            threading.Event(),
            threading.Thread(target=self._follow_daemon, daemon=True),
        )
        self._thread.start()

    def close(self) -> None:
        self._stop_event.set()
        self._thread.join(1.0)

    def explain_staleness(self) -> str | None:
        """None while ticks arrive."""
        age = time.monotonic() - self._tick_arrival_time
        if self.status and age < max(_MIN_STALE_SECONDS, _STALE_PERIODS * self.status["period"]):
            return None
        if self.status and not self.status["telemetry"] and not self._error:
            return f"{self.status['name']} publishes nothing; set telemetry.endpoint and restart it"
        return (self._error or "waiting for telemetry") + f" (last data {age:.0f} s ago)" * (age < math.inf)

    def _follow_daemon(self) -> None:
        while not self._stop_event.wait(_DRAIN_INTERVAL):
            self._drain_subscriber()
            interval = (
                _STATUS_INTERVAL / 2 if self._needs_description and not self._error else _STATUS_INTERVAL
            )
            if time.monotonic() - self._status_time >= interval:
                self._status_time = time.monotonic()
                try:
                    self._poll_daemon()
                    self._error = ""
                except CommandError as error:
                    # Another robot's daemon may be the next to bind the endpoint.
                    self._close_subscriber()
                    self._error, self._needs_description = str(error), True
        self._close_subscriber()

    def _poll_daemon(self) -> None:
        status, previous = self.client.status(), self.status
        is_new_run = not previous or status["pid"] != previous["pid"] or status["time"] < previous["time"]
        newest_event_time = max((event["time"] for event in status["events"]), default=-math.inf)
        needs_description = is_new_run or self._needs_description or newest_event_time > self._last_event_time
        reply = self.client.send_command("describe") if needs_description else None
        with self.lock:
            if reply:
                description, config = Description.model_validate(reply), reply["config"]
                if is_new_run or self.history is None:
                    self._close_subscriber()
                    self.history, self._tick_arrival_time = RunHistory(description, is_live=True), -math.inf
                    self._last_event_time = -math.inf
                self.history.add_description(status["time"], description)
                self.revision += is_new_run or config != self.config
                self.config, self._needs_description = config, False
            self.status = status
            self._add_events(status["events"])  # those from before the subscription
        if self._subscriber is None and status["telemetry"]:
            self._subscriber = subscriber = zmq.Context.instance().socket(zmq.SUB)
            subscriber.subscribe(b"")
            subscriber.connect(status["telemetry"])

    def _drain_subscriber(self) -> None:
        subscriber, history, messages = self._subscriber, self.history, []
        if subscriber is None or history is None:
            return
        with contextlib.suppress(zmq.Again):
            while len(messages) < _MAX_DRAIN_COUNT:
                messages.append((subscriber.recv(zmq.NOBLOCK), msgpack.unpackb(subscriber.recv())))
        with self.lock:
            for topic, message in messages:
                if topic == b"tick":
                    if message["time"] <= history.end_time:  # a restart on the same endpoint
                        self._close_subscriber()
                        break
                    history.add_tick(
                        message | {"control": message.get("observed_control", message["control"])}
                    )
                    self._tick_arrival_time = time.monotonic()
                elif topic == b"plan":
                    history.add_plan(message)
                elif topic == b"event":
                    self._add_events([message])
                    self._needs_description |= message["kind"] in _DESCRIPTION_EVENT_KINDS
            history.flush_ticks()

    def _add_events(self, events: list[Any]) -> None:
        for event in events:
            key = event["time"], event["kind"], event["message"]
            if self.history and key not in self.history.events[-100:]:
                self.history.add_event(event)
                self._last_event_time = max(self._last_event_time, event["time"])

    def _close_subscriber(self) -> None:
        if self._subscriber:
            self._subscriber.close(linger=0)
            self._subscriber = None
