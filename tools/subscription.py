"""Subscribes to a daemon's telemetry."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgpack
import zmq

_POLL_TIMEOUT_MS = 250


def receive_telemetry(
    get_endpoint: Callable[[], str | None], topics: Sequence[str], timeout: float | None
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Calls `get_endpoint` whenever no message arrives, since a restart may change the endpoint."""
    endpoint, last_message_time = "", time.monotonic()
    with zmq.Context.instance().socket(zmq.SUB) as subscriber:
        subscriber.setsockopt(zmq.LINGER, 0)
        for topic in topics or [""]:
            subscriber.subscribe(topic)
        while timeout is None or time.monotonic() - last_message_time < timeout:
            if (new_endpoint := get_endpoint() or endpoint) != endpoint:
                if endpoint:
                    subscriber.disconnect(endpoint)
                subscriber.connect(endpoint := new_endpoint)
            while subscriber.poll(_POLL_TIMEOUT_MS):
                topic, message = subscriber.recv_multipart()
                yield topic.decode(), msgpack.unpackb(message)
                last_message_time = time.monotonic()
