"""A message source on a simulated clock, and the ways in which its own clock can be wrong."""

import math
from collections import deque

import msgpack

EPOCH = 1.8e9
ONSET = 2.0  # s

# Each maps true time to the sender's stamp.
HANDLED_CLOCKS = {
    "correct": lambda time: EPOCH + time,
    "absent": lambda time: None,
    "step_back_50_ms": lambda time: EPOCH + time - 0.05 * (time > ONSET),
    "step_back_200_ms": lambda time: EPOCH + time - 0.2 * (time > ONSET),
    "step_back_1_h": lambda time: EPOCH + time - 3600 * (time > ONSET),
    "step_forward_200_ms": lambda time: EPOCH + time + 0.2 * (time > ONSET),
    "future_for_100_ms": lambda time: EPOCH + time + 0.2 * (ONSET < time < ONSET + 0.1),
    "far_future_for_10_ms": lambda time: EPOCH + time + 1e9 * (ONSET < time <= ONSET + 0.01),
    "drift_200_ppm": lambda time: EPOCH + time * (1 - 2e-4),
}


def change_rate(rate):
    return lambda time: EPOCH + min(time, ONSET) + rate * max(time - ONSET, 0)


# Each clock, with the text that its fault message must hold.
FAULTY_CLOCKS = {
    "half_speed": (change_rate(0.5), "runs at 0."),
    "double_speed": (change_rate(2), "times the speed of real time"),
    "slow_by_10_percent": (change_rate(0.9), "runs at 0.9"),
    "backward": (change_rate(-1), "clock"),
    "stopped": (change_rate(0), "has stopped"),
    "sawtooth": (
        lambda time: EPOCH + time + 0.2 * (time > ONSET and math.sin(20 * time) > 0),
        "stepped back",
    ),
    "milliseconds": (lambda time: round(1e3 * (EPOCH + time)), "milliseconds"),
    "nanoseconds": (lambda time: round(1e9 * (EPOCH + time)), "nanoseconds"),
}


class SimulatedPeer:
    """Sends messages that serve both the remote driver and the tracker. Delivery is in order."""

    def __init__(self, rate, clock, measure, get_latency=lambda time: 0.0):
        """`measure(time)` returns the outputs by name; the first is also the body's x coordinate."""
        self._rate, self._clock, self._measure, self._get_latency = rate, clock, measure, get_latency
        self._number, self._in_flight = 0, deque()

    def drain(self, now):
        while (time := (self._number + 0.7) / self._rate) <= now:
            self._number += 1
            self._in_flight.append((time + self._get_latency(time), self._encode(time)))
        messages = []
        while self._in_flight and self._in_flight[0][0] <= now:
            messages.append(self._in_flight.popleft()[1])
        return messages

    def close(self):
        self._in_flight.clear()

    def _encode(self, time):
        outputs = self._measure(time)
        body = {"position": [next(iter(outputs.values())), 0, 0], "quaternion_xyzw": [0, 0, 0, 1]}
        message = {"version": 1, "frame": self._number, "outputs": outputs, "bodies": {"robot": body}}
        return msgpack.packb(message | {"time": self._clock(time)})
