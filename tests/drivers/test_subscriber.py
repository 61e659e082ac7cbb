"""The subscriber over in-process sockets, which deliver at once, on a simulated clock."""

import itertools
import uuid
from contextlib import closing

import pytest
import zmq

from dualctl.drivers.sockets import open_socket
from dualctl.drivers.streaming.subscriber import MAX_READ_LIMIT, QUEUE_RETRY_INTERVAL, Subscriber
from tests.support.daemon_process import wait_until


class Channel:
    def __init__(self, publisher, subscriber):
        self._publisher, self._subscriber = publisher, subscriber
        self._numbers, self._now = itertools.count(), 0.0
        subscriber.drain(self._now)

    def exchange(self, message_count, period=0.01):
        """Returns the messages that were sent, and those that one read then received."""
        while self._publisher.poll(0):  # processes new subscriptions
            self._publisher.recv()
        sent = [b"%d" % next(self._numbers) for _ in range(message_count)]
        for message in sent:
            self._publisher.send(message)
        self._now += period
        return sent, self._subscriber.drain(self._now)

    def is_lossless(self):
        sent, received = self.exchange(5)
        return sent == received


@pytest.fixture
def channel():
    endpoint = f"inproc://{uuid.uuid4().hex}"
    with (
        open_socket(zmq.XPUB, "key", endpoint, bind=True, sndhwm=0) as publisher,
        closing(Subscriber("key", endpoint)) as subscriber,
    ):
        channel = Channel(publisher, subscriber)
        wait_until(channel.is_lossless)
        yield channel


@pytest.mark.parametrize(("message_count", "period"), [(6, 0.001), (60, 0.01), (3000, 0.5)])
def test_every_message_is_received_at_6000_per_second(channel, message_count, period):
    for _ in range(5):
        sent, received = channel.exchange(message_count, period)
        assert received == sent


@pytest.mark.parametrize(("message_count", "period"), [(300, 0.01), (2 * MAX_READ_LIMIT, 0.5)])
def test_overflow_yields_the_newest_message_until_the_rate_falls(channel, message_count, period):
    assert channel.exchange(message_count, period)[1] == []
    for _ in range(round(2.5 * QUEUE_RETRY_INTERVAL / period)):
        sent, received = channel.exchange(message_count, period)
        assert received == sent[-1:]
    for _ in range(round(1.1 * QUEUE_RETRY_INTERVAL / 0.01)):
        sent, received = channel.exchange(5)
        assert received[-1] == sent[-1]
    assert channel.is_lossless()


def test_single_burst_interrupts_the_queue_only_briefly(channel):
    channel.exchange(1000)
    assert any(channel.is_lossless() for _ in range(5))
