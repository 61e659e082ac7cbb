"""Drives a ZeroMQ peer, which publishes outputs by name and receives controls that expire."""

import math
import socket
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from operator import attrgetter
from typing import Any, Protocol

import zmq

from ..config.schema import Config
from .commands import AppliedControls, clip_magnitude, get_watchdog_timeout
from .device_lock import acquire_device_lock
from .interface import DeviceError, Fault, Reading, Sample
from .sockets import open_socket
from .streaming.decimation import average_controls, decimate
from .streaming.messages import decode_message, encode_message, is_number
from .streaming.sender_clock import MAX_DELAY, SenderClock
from .streaming.subscriber import MessageSource, Subscriber

HALT_TIMEOUT_MS = 1000
STOP_DELIVERY_TIME = 0.1  # s

PEER_LOCKED_FAULT = Fault(
    "taken", "another daemon is driving the peer at driver.controls; stop that one, then reset"
)

type Message = dict[str, Any]
type TimedMessages = list[tuple[float | None, Message]]
"""The time is None where the message's own stamp is unusable."""


class MessageSink(Protocol):
    def send(self, data: bytes, /) -> Any: ...

    def close(self) -> None: ...


class RemoteDriver:
    """Reports its own commands as the applied controls while it drives, and the peer's otherwise."""

    def __init__(self, config: Config, source: MessageSource, sink: MessageSink) -> None:
        self._source, self._sink, self._endpoint = source, sink, config.driver.controls
        self._valid_for = get_watchdog_timeout(config)
        self._clock = SenderClock(config, "the peer at driver.outputs")
        self._applied_controls = AppliedControls(config.driver.delay)
        self._config, self._stop_controls = config, dict[str, float]()
        self._command_expiry_time = self._last_send_time = self._last_peer_control_time = -math.inf
        self._device_lock: socket.socket | None = None
        self._latched_fault: Fault | None = None

    def read(self, now: float) -> Reading:
        streams = self._read_streams(now)
        outputs = [sample for messages in streams for sample in _extract_outputs(messages)]
        outputs.sort(key=attrgetter("time"))
        controls = self._applied_controls.drain()
        if not controls and now > self._command_expiry_time:
            controls = average_controls(self._extract_controls(now, streams))
        return Reading(outputs, controls, self._latched_fault or self._clock.fault)

    def write(self, now: float, controls: Mapping[str, float] | None) -> None:
        if controls is not None and self._acquire_peer():
            values = {name: clip_magnitude(float(value), math.inf) for name, value in controls.items()}
            self._stop_controls = {
                name: value if _is_servo_target(self._config, name) else 0.0 for name, value in values.items()
            }
            self._command_expiry_time = now + self._valid_for
        elif self._last_send_time <= self._command_expiry_time and self._stop_controls:
            values = self._stop_controls  # repeated until the last command has expired, in case one is lost
        else:
            return
        self._sink.send(encode_message(controls=values, valid_for=self._valid_for))
        self._applied_controls.record(now, values)
        self._last_send_time = now

    def reset(self, now: float) -> None:
        self._latched_fault = None

    def close(self) -> None:
        if self._device_lock:
            _send_stop(self._sink, self._stop_controls)
            self._device_lock.close()
            self._device_lock = None
        self._sink.close()
        self._source.close()

    def _read_streams(self, now: float) -> list[TimedMessages]:
        """Groups messages by their output names, so that decimating a fast sensor spares a slow one."""
        streams: dict[tuple[Any, ...], list[Message]] = {}
        for message in filter(None, map(decode_message, self._source.drain(now))):
            outputs = message.get("outputs")
            streams.setdefault(tuple(outputs) if isinstance(outputs, dict) else (), []).append(message)
        stamps = {names: [message.get("time") for message in messages] for names, messages in streams.items()}
        times = self._clock.map_stamps(now, stamps)
        return [list(zip(times[names], messages, strict=True)) for names, messages in streams.items()]

    def _extract_controls(self, now: float, streams: Sequence[TimedMessages]) -> list[Sample]:
        """A control holds until the next, so one with an unusable stamp takes its predecessor's time."""
        samples = []
        for messages in streams:
            control_time = max(self._last_peer_control_time, now - MAX_DELAY)
            for message_time, message in messages:
                control_time = control_time if message_time is None else message_time
                if values := _extract_numbers(message.get("controls")):
                    samples.append(Sample(control_time, values))
        if samples:
            samples.sort(key=attrgetter("time"))
            self._last_peer_control_time = samples[-1].time
        return samples

    def _acquire_peer(self) -> bool:
        """Locks the peer at the first command only, so that any number of daemons can observe it."""
        if self._device_lock is None and self._latched_fault is None:
            self._device_lock = acquire_device_lock(f"remote {self._endpoint}")
            self._latched_fault = None if self._device_lock else PEER_LOCKED_FAULT
        return self._latched_fault is None


def _extract_outputs(messages: TimedMessages) -> list[Sample]:
    usable_messages = [(time, message) for time, message in messages if time is not None]
    return [
        Sample(time, values)
        for time, message in decimate(usable_messages)
        if (values := _extract_numbers(message.get("outputs")))
    ]


def _extract_numbers(table: Any) -> dict[str, float]:
    if not isinstance(table, dict):
        return {}
    return {name: float(value) for name, value in table.items() if isinstance(name, str) and is_number(value)}


def _is_servo_target(config: Config, control_name: str) -> bool:
    """Such a control stops by keeping its value. Zero would command a move."""
    return config.has_description and control_name.endswith("_target")


def _send_stop(sink: MessageSink, stop_controls: Mapping[str, float]) -> None:
    sink.send(encode_message(controls=stop_controls, valid_for=0.0))
    time.sleep(STOP_DELIVERY_TIME)  # a peer that sets CONFLATE loses an unread message on disconnection


def _open_control_socket(config: Config, socket_type: int) -> zmq.Socket:
    # IMMEDIATE: commands must not queue up for a disconnected peer and reach it when it reconnects.
    return open_socket(socket_type, "driver.controls", config.driver.controls, immediate=1, sndhwm=16)


def open_driver(config: Config) -> RemoteDriver:
    with ExitStack() as on_failure:
        source = Subscriber("driver.outputs", config.driver.outputs)
        on_failure.callback(source.close)
        driver = RemoteDriver(config, source, on_failure.enter_context(_open_control_socket(config, zmq.PUB)))
        on_failure.pop_all()
    return driver


def halt(config: Config) -> None:
    with _open_control_socket(config, zmq.XPUB) as control_socket:
        if not control_socket.poll(HALT_TIMEOUT_MS):  # a message sent before the peer subscribes is lost
            raise DeviceError(f"driver.controls: no peer listens at {config.driver.controls}; start the peer")
        _send_stop(
            control_socket, {name: 0.0 for name in config.controls if not _is_servo_target(config, name)}
        )
