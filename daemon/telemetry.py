"""Publishes ticks, plans and events on ZeroMQ, as two frames: topic and msgpack map."""

import re
import socket
from typing import Any

import msgpack
import zmq

from ..config import InputError
from .control.controller import Controller, Tick
from .plan_sampler import PlanSampler
from .runtime.pacing import Slot
from .safety.supervisor import Mode

_SEND_MORE = int(zmq.SNDMORE)
_SEND_HIGH_WATER_MARK = 1000  # messages per subscriber; further ones are dropped
_LOCAL_ENDPOINT_PATTERN = re.compile(r"ipc://.+|tcp://(127(\.\d+){3}|lo):(\d+|\*)")


def build_tick_message(tick: Tick, slot: Slot) -> dict[str, Any]:
    message = {
        "time": tick.time,
        "mode": tick.mode.name.lower(),
        "mode_id": int(tick.mode),
        "state": tick.belief.state,
        "control": tick.controls or dict.fromkeys(tick.belief.model.control_names, 0.0),
        "parameters": {name: estimate.value for name, estimate in tick.parameters.items()},
        "std": {name: estimate.std for name, estimate in tick.parameters.items()},
        "nuisance": {
            kind: {name: term.value for name, term in terms.items()} for kind, terms in tick.nuisance.items()
        },
        "mismatch": tick.mismatch is not None,
        "surprise": tick.surprises,
        "calibrated": tick.calibrated,
        "late_us": slot.late * 1e6,
        "missed": slot.missed,
        "policy_age": tick.policy_age,
        "fallback": tick.fallback,
    }
    if estimates := tick.expressions:
        message["expressions"] = {name: estimate.value for name, estimate in estimates.items()}
        message["expression_std"] = {name: estimate.std for name, estimate in estimates.items()}
    return message


class TelemetryPublisher:
    def __init__(
        self, endpoint: str, controller: Controller, plan_sampler: PlanSampler | None = None
    ) -> None:
        endpoint = endpoint.replace("tcp://localhost:", "tcp://127.0.0.1:")
        if not _LOCAL_ENDPOINT_PATTERN.fullmatch(endpoint):
            raise InputError(
                f"telemetry.endpoint: write tcp://127.0.0.1:PORT or ipc://PATH, not {endpoint!r}. "
                "Telemetry stays on this computer; from another, use an SSH tunnel"
            )
        self._plan_sampler, self._published_plan = plan_sampler, None
        self._is_observing = controller.supervisor.mode is Mode.OBSERVING
        self._observed_controls: dict[str, float] = {}
        self._pack = msgpack.Packer(unicode_errors="replace").pack  # paths in events may not be UTF-8
        self._socket = zmq.Context.instance().socket(zmq.PUB)
        self._socket.setsockopt(zmq.SNDHWM, _SEND_HIGH_WATER_MARK)
        self._socket.setsockopt(zmq.MAXMSGSIZE, 1024)  # subscribers send nothing but topics
        try:
            if _has_listener(endpoint):
                raise zmq.ZMQError(zmq.EADDRINUSE)
            self._socket.bind(endpoint)
        except zmq.ZMQError as error:
            self._socket.close()
            cause = (
                "is taken, perhaps by another daemon" if error.errno == zmq.EADDRINUSE else f"fails: {error}"
            )
            raise InputError(
                f'telemetry.endpoint: {endpoint} {cause}; choose another, such as tcp://127.0.0.1:9873, or ""'
            ) from None
        self.endpoint = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)
        """The bound endpoint, with a wildcard port resolved."""

    def after_tick(self, tick: Tick, slot: Slot) -> None:
        message = build_tick_message(tick, slot)
        if self._is_observing:
            for sample in tick.reading.controls:
                self._observed_controls.update(sample.values)
            message["observed_control"] = self._observed_controls
        self._publish_message(b"tick", message)
        for event in tick.events:
            self._publish_message(b"event", event._asdict())
        if self._plan_sampler and (plan := self._plan_sampler.message) and plan is not self._published_plan:
            self._published_plan = plan
            self._publish_message(b"plan", plan)

    def close(self) -> None:
        self._socket.close(linger=100)

    def _publish_message(self, topic: bytes, message: dict[str, Any]) -> None:
        self._socket.send(topic, _SEND_MORE)
        self._socket.send(self._pack(message))


def _has_listener(endpoint: str) -> bool:
    """ZeroMQ silently replaces an existing ipc socket, which would cut off another daemon's subscribers."""
    if not endpoint.startswith("ipc://"):
        return False
    with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as probe:
        try:
            probe.connect(endpoint.removeprefix("ipc://"))
        except OSError:
            return False
    return True
