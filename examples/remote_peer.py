"""A peer for the `remote` driver: a cart of 1 kg, with controls `fx` and `fy` and outputs `x` and `y`.

    python examples/remote_peer.py &
    dualctl run paper-cart --set driver.kind=remote --start

Replace `Cart` with your own robot. It needs only pyzmq and msgpack, so it also runs on Windows.
"""

import argparse
import math
import random
import time

import msgpack
import zmq

PERIOD = 0.01
FORCE_LIMIT = 5.0
ZERO_FORCES = {"fx": 0.0, "fy": 0.0}


class Cart:
    def __init__(self):
        self.mass = 1.0
        self.position, self.speed = {"x": 0.0, "y": 0.0}, {"x": 0.0, "y": 0.0}

    def advance(self, forces, duration):
        for axis in "xy":
            speed_change = forces["f" + axis] / self.mass * duration + random.gauss(
                0, 0.01 * math.sqrt(duration)
            )
            self.position[axis] += (self.speed[axis] + speed_change / 2) * duration
            self.speed[axis] += speed_change

    def measure(self):
        return {axis: random.gauss(value, 0.01) for axis, value in self.position.items()}


def parse_command(data):
    """Returns the forces and their validity in seconds. An invalid command gives zero forces."""
    try:
        command = msgpack.unpackb(data)
        forces, valid_for = (
            {name: float(command["controls"][name]) for name in ZERO_FORCES},
            float(command["valid_for"]),
        )
    except ValueError, TypeError, KeyError:
        return ZERO_FORCES, 0.0
    if not all(map(math.isfinite, [*forces.values(), valid_for])):
        return ZERO_FORCES, 0.0
    return {name: max(-FORCE_LIMIT, min(FORCE_LIMIT, force)) for name, force in forces.items()}, valid_for


def main():
    parser = argparse.ArgumentParser(description="An example peer for dualctl's remote driver.")
    parser.add_argument("--outputs", default="tcp://127.0.0.1:5521", help="the daemon's driver.outputs")
    parser.add_argument("--controls", default="tcp://127.0.0.1:5522", help="the daemon's driver.controls")
    arguments = parser.parse_args()
    context = zmq.Context()
    outputs, controls = context.socket(zmq.PUB), context.socket(zmq.SUB)
    outputs.bind(arguments.outputs)
    controls.subscribe(b"")
    controls.bind(arguments.controls)

    cart, forces, expiry_time, last_time = Cart(), ZERO_FORCES, 0.0, time.monotonic()
    while True:
        controls.poll(int(1000 * PERIOD))
        now = time.monotonic()
        cart.advance(forces, now - last_time)
        last_time = now
        while controls.poll(0):  # only the newest command matters
            forces, valid_for = parse_command(controls.recv())
            expiry_time = now + valid_for
        if now >= expiry_time:  # the daemon has stopped, crashed or disconnected
            forces = ZERO_FORCES
        message = {"version": 1, "time": now, "outputs": cart.measure(), "controls": forces}
        outputs.send(msgpack.packb(message))


if __name__ == "__main__":
    main()
