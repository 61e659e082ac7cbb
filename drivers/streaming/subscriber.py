"""Non-blocking reception that delivers the newest message at any message rate, in bounded time."""

import math
import uuid
from typing import Protocol

import zmq

from ..sockets import open_socket

MAX_QUEUED_RATE = 20_000  # messages per second, above which only the newest message of each read is taken
MIN_READ_LIMIT, MAX_READ_LIMIT = 256, 4096  # messages per read
QUEUE_RETRY_INTERVAL = 1.0  # s
_RECOVERY_READ_COUNT = 3
_MAX_MESSAGE_BYTES = 1 << 20
_RECONNECT_CHECK_INTERVAL = 0.05  # s of silence

# pyzmq's enums are slow to combine, and these are used in every tick.
_EVENTS, _POLLIN, _NOBLOCK = int(zmq.EVENTS), int(zmq.POLLIN), int(zmq.NOBLOCK)


class MessageSource(Protocol):
    def drain(self, now: float) -> list[bytes]:
        """Messages that have arrived since the last call, oldest first, ending with the newest."""
        ...

    def close(self) -> None: ...


class _Connection:
    """A SUB socket that also reconnects after an oversized message, which libzmq does not."""

    def __init__(self, key: str, endpoint: str, *, conflate: bool) -> None:
        self._key, self._endpoint, self._conflate = key, endpoint, conflate
        self._last_activity_time = -math.inf
        self._connect()

    def receive(self, now: float, limit: int) -> list[bytes]:
        messages = []
        while len(messages) < limit and _is_readable(self._socket):
            messages.append(self._socket.recv(_NOBLOCK))
        if messages:
            self._last_activity_time = now
        elif now - self._last_activity_time > _RECONNECT_CHECK_INTERVAL:
            self._last_activity_time = now
            if _is_readable(self._monitor):
                self.close()
                self._connect()
        return messages

    def close(self) -> None:
        if not self._socket.closed:
            self._socket.disable_monitor()
            self._monitor.close(linger=0)
            self._socket.close()

    def _connect(self) -> None:
        self._socket = open_socket(
            zmq.SUB,
            self._key,
            self._endpoint,
            conflate=self._conflate,
            maxmsgsize=_MAX_MESSAGE_BYTES,
            # Above the read limit, so that a backlog is always seen here and never hides in a kernel buffer.
            rcvhwm=MAX_READ_LIMIT + 1,
            reconnect_ivl=50,
        )
        # The default address is derived from the descriptor, which the next socket may reuse too early.
        address = f"inproc://monitor-{uuid.uuid4().hex}"
        self._monitor = self._socket.get_monitor_socket(zmq.EVENT_DISCONNECTED, address)
        self._socket.subscribe(b"")


class Subscriber:
    """Receives every message while the queue can be emptied within one read's limit.

    A ZeroMQ queue delivers its oldest message first. On overflow, the queue is therefore discarded, and a
    conflating connection, which holds only the newest message, is used until the rate has fallen.
    """

    def __init__(self, key: str, endpoint: str) -> None:
        """`key` names the setting that holds `endpoint`, for error messages."""
        self._key, self._endpoint = key, endpoint
        self._queued: _Connection | None = _Connection(key, endpoint, conflate=False)
        self._conflated: _Connection | None = None
        self._last_drain_time: float | None = None
        self._retry_time = -math.inf
        self._complete_read_count = 0

    def drain(self, now: float) -> list[bytes]:
        if self._last_drain_time is None:
            self._discard_queue()  # what arrived before the first tick is stale
            self._last_drain_time = now
        limit = min(max(MIN_READ_LIMIT, int(MAX_QUEUED_RATE * (now - self._last_drain_time))), MAX_READ_LIMIT)
        self._last_drain_time = now
        if self._queued is None and now >= self._retry_time:
            self._queued = _Connection(self._key, self._endpoint, conflate=False)
        messages = self._queued.receive(now, limit + 1) if self._queued else []
        if len(messages) > limit:
            self._handle_overflow(now)
            messages = []
        if self._conflated is None:
            return messages
        newest_message = self._conflated.receive(now, 1)
        self._complete_read_count += bool(messages)
        if self._complete_read_count < _RECOVERY_READ_COUNT:
            return newest_message
        self._conflated.close()
        self._conflated = None
        return messages

    def close(self) -> None:
        self._retry_time = math.inf
        self._discard_queue()
        if self._conflated:
            self._conflated.close()
            self._conflated = None

    def _handle_overflow(self, now: float) -> None:
        self._discard_queue()
        self._complete_read_count = 0
        # A single overflow may be a burst after a stall, so the first retry is immediate.
        if self._conflated:
            self._retry_time = now + QUEUE_RETRY_INTERVAL
        else:
            self._conflated = _Connection(self._key, self._endpoint, conflate=True)

    def _discard_queue(self) -> None:
        if self._queued:
            self._queued.close()
            self._queued = None


def _is_readable(socket: zmq.Socket) -> bool:
    return bool(int(socket.get(_EVENTS)) & _POLLIN)
