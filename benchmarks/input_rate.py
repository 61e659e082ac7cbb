"""The age of the newest sample against the message rate: `python -m benchmarks.input_rate`.

A second process publishes over loopback TCP. Each message carries its own send time as the measured value.
"""

import multiprocessing
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
import zmq

from dualctl.drivers.mocap.frames import Pose, encode_frame
from dualctl.drivers.mocap.tracker import open_tracker
from dualctl.drivers.remote import open_driver
from dualctl.drivers.sockets import open_socket
from dualctl.drivers.streaming.messages import encode_message
from tests.support.driver_rig import create_config

from .tables import print_table

PERIOD, WARM_UP_TIME, DURATION = 0.01, 0.5, 10.0
RATES = 1000, 6000, 15_000, 60_000


def publish_messages(receiver: str, rate: int, pipe: Connection, last_send_time: Any) -> None:
    with open_socket(zmq.PUB, "endpoint", "tcp://127.0.0.1:*", bind=True) as publisher:
        pipe.send(publisher.getsockopt_string(zmq.LAST_ENDPOINT))
        start_time, message_count = time.monotonic(), 0
        while True:
            now = time.monotonic()
            if message_count >= (now - start_time) * rate:
                time.sleep(1 / rate)
                continue
            message_count += 1
            if receiver == "remote":
                publisher.send(encode_message(time=now, outputs={"x": now}))
            else:
                publisher.send(encode_frame(message_count, now, {"robot": Pose((now, 0, 0), (0, 0, 0, 1))}))
            last_send_time.value = now


def open_receiver(stack: ExitStack, receiver: str, endpoint: str) -> Callable[[float], list[float]]:
    """Returns a function that reads once, and gives the send time of each sample."""
    config = create_config(
        "remote",
        loop={"period": PERIOD},
        driver={"outputs": endpoint, "controls": "inproc://unused"},
        mocap={"endpoint": endpoint},
    )
    if receiver == "remote":
        driver = stack.enter_context(closing(open_driver(config)))
        return lambda now: [sample.values["x"] for sample in driver.read(now).outputs]
    tracker = stack.enter_context(closing(open_tracker(config)))
    return lambda now: [pose.position[0] for _, pose in tracker.read(now)]


def measure_rate(receiver: str, rate: int) -> dict[str, object]:
    parent_pipe, child_pipe = multiprocessing.Pipe()
    last_send_time = multiprocessing.Value("d", 0.0, lock=False)
    publisher = multiprocessing.Process(
        target=publish_messages, args=(receiver, rate, child_pipe, last_send_time)
    )
    rows, newest_time = [], 0.0
    with ExitStack() as stack:
        publisher.start()
        stack.callback(publisher.join)
        stack.callback(publisher.kill)
        read_samples = open_receiver(stack, receiver, parent_pipe.recv())
        start_time = time.monotonic()
        while (now := time.monotonic()) < start_time + WARM_UP_TIME + DURATION:
            sent_time, cpu_time = last_send_time.value, time.thread_time()
            send_times = read_samples(now)
            cpu_time = time.thread_time() - cpu_time
            newest_time = max([newest_time, *send_times])
            if now > start_time + WARM_UP_TIME:
                rows.append((now - newest_time, sent_time - newest_time, cpu_time, len(send_times)))
            time.sleep(PERIOD - (time.monotonic() - start_time) % PERIOD)
    ages, lags, cpu_times, sample_counts = np.array(rows).T
    return {
        "receiver": receiver,
        "messages per s": rate,
        "age p99, periods": float(np.percentile(ages, 99) / PERIOD),
        "age max, periods": float(ages.max() / PERIOD),
        "max lag behind the sender, periods": float(lags.max() / PERIOD),
        "read CPU time p50, us": float(1e6 * np.median(cpu_times)),
        "samples per read p50": int(np.median(sample_counts)),
    }


if __name__ == "__main__":
    print_table(
        f"Age of the newest sample at a period of {1000 * PERIOD:g} ms",
        [measure_rate(receiver, rate) for receiver in ("remote", "mocap") for rate in RATES],
    )
