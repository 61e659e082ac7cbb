"""A plant of `plants.py` as the peer of the `remote` driver, on the wall clock."""

import contextlib
import threading
import time

import msgpack
import zmq

from dualctl.config.directories import get_runtime_directory


class PlantPeer:
    """Runs on a thread. The plant's time is zero until the first command, so failure times count from it."""

    def __init__(self, plant):
        self.plant, self.peak_limit_ratio = plant, 0.0
        self.commands = []
        """The controls of each command received."""
        self.controls = None
        """Those being applied, or None once the last command has expired."""
        self._endpoints = {
            name: f"ipc://{get_runtime_directory()}/{name}" for name in ("outputs", "controls")
        }
        self.settings = [f"driver.{name}={endpoint}" for name, endpoint in self._endpoints.items()]
        self._stop_event, self._thread = threading.Event(), threading.Thread(target=self._run_plant)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop_event.set()
        self._thread.join()

    def _run_plant(self):
        with contextlib.ExitStack() as stack:
            context = stack.enter_context(zmq.Context())
            publisher, subscriber = (stack.enter_context(context.socket(kind)) for kind in (zmq.PUB, zmq.SUB))
            publisher.linger = subscriber.linger = 0
            publisher.bind(self._endpoints["outputs"])
            subscriber.subscribe(b"")
            subscriber.bind(self._endpoints["controls"])
            expiry_time = last_time = time.monotonic()
            while not self._stop_event.is_set():
                subscriber.poll(1000 * self.plant.system.period)
                now = time.monotonic()
                if self.commands:
                    self.plant.advance(self.controls, now - last_time)
                    self.peak_limit_ratio = max(self.peak_limit_ratio, self.plant.get_limit_ratio())
                last_time = now
                while subscriber.poll(0):
                    command = msgpack.unpackb(subscriber.recv())
                    self.controls, expiry_time = command["controls"], now + command["valid_for"]
                    self.commands.append(self.controls)
                if now >= expiry_time:
                    self.controls = None
                publisher.send(msgpack.packb({"version": 1, "time": now, "outputs": self.plant.measure()}))
