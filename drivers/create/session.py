"""The Create's protocol state: handshake, sensor stream, mode and hazards. It reads no clock."""

import math
from collections.abc import Callable
from typing import Protocol

from ...config.schema import Config
from ..interface import DeviceError, Fault
from . import open_interface as oi
from .odometry import WheelOdometer
from .open_interface import Mode, Packet
from .wake_pulse import KEEP_AWAKE_INTERVAL, RETRY_INTERVAL, WakePulser

SETTLING_TIME = 0.1  # s for the mode to change and a previous run's stream to end
HANDSHAKE_RETRY_INTERVAL = 0.6
MODE_RETRY_INTERVAL = 0.1
HANDSHAKE_TIMEOUT = {1: 3.0, 2: 7.0}  # by generation; a Create 2 gets three wake pulses
OVERCURRENT_FRAME_COUNT = 33  # half a second; a reversal alone can set the flag briefly

LINK_LOST = Fault(
    "link",
    "the Create stopped answering. It keeps its last speed while unplugged: stop it by hand, "
    "check the cable and the power, then reset",
)
NOT_SAFE = Fault("mode", "the Create left Safe mode and ignores commands; check it, then reset")
BUMP = Fault("bump", "the Create's bumper is pressed; move the robot clear, then reset")
CLIFF = Fault("cliff", "a cliff sensor sees an edge or a black floor; move the robot away, then reset")
WHEEL_DROP = Fault("wheel_drop", "a wheel has dropped; put the robot on the floor, then reset")
CHARGER = Fault("charger", "the Create is on its charger and will not drive; take it off, then reset")
OVERCURRENT = Fault("overcurrent", "a wheel drew too much current for 0.5 s; free it, then reset")


class Link(Protocol):
    """A serial link with a watchdog. No method blocks for long or raises."""

    def receive(self) -> bytes | None:
        """The received bytes, or None while the port is disconnected."""
        ...

    def send(self, data: bytes) -> bool:
        """Returns whether all of `data` was written."""
        ...

    def reopen(self) -> bool:
        """Try to reopen a disconnected port. Returns whether it was opened, which activates the wake line."""
        ...

    def set_wake_line(self, is_active: bool) -> None:
        """Set RTS, which pulls the BRC pin low on cables that connect the two."""

    def renew_watchdog(self) -> bool:
        """Restart the watchdog's timeout. Returns False from its expiry until `disarm_watchdog`."""
        ...

    def disarm_watchdog(self) -> None:
        """Call once zero speed has been sent."""

    def close(self) -> None:
        """Send the shutdown sequence and release the port."""


class CreateSession:
    """Keeps the robot streaming and in Safe mode. A lost link restarts the handshake, zero speed first."""

    def __init__(self, config: Config, link: Link) -> None:
        self._section, self._link = config.driver, link
        self._frame_timeout = config.safety.sensor_timeout
        self._packets = oi.STREAM_PACKETS[config.driver.generation]
        self._parser: oi.StreamParser | None = None
        self._handshake_start_time = self._last_frame_time = self._mode_request_time = -math.inf
        self._mode_offset: int | None = None
        self._overcurrent_frame_count = 0
        self._has_received_bytes = self._is_battery_low = self._is_in_safe_mode = False
        self._handshake_timeout = HANDSHAKE_TIMEOUT[config.driver.generation]
        self._wake_pulser = WakePulser(link.set_wake_line)
        self.right_odometer, self.left_odometer = WheelOdometer(), WheelOdometer()
        self.hazard: Fault | None = LINK_LOST
        """Why the robot must not move, as of the last poll."""

    def connect(self, sleep: Callable[[float], float]) -> None:
        """Run the handshake. `sleep(duration)` returns the time after it."""
        deadline = sleep(0.0) + self._handshake_timeout
        while self.hazard in (LINK_LOST, NOT_SAFE):
            now = sleep(0.01)
            if now > deadline:
                raise DeviceError(self._describe_handshake_failure())
            self.poll(now)
        # Later calls to `poll` may use another clock.
        self._handshake_start_time = self._last_frame_time = self._mode_request_time = -math.inf
        self._wake_pulser.restart_timer()

    def poll(self, now: float) -> bool:
        """Process the received bytes. Returns whether they held a new frame."""
        if self._section.generation == 2:
            self._wake_pulser.update(now, self._get_wake_interval())
        data = self._link.receive()
        self._has_received_bytes |= bool(data)
        if self._mode_offset is None:
            self._advance_handshake(now, data)
            return False
        frames = self._parser.parse_bytes(data) if data and self._parser else []
        if frames or self._last_frame_time == -math.inf:
            self._last_frame_time = now
        if data is None or now - self._last_frame_time > self._frame_timeout:
            self._restart_handshake(now)
        elif frames:
            hazards = [self._process_frame(frame) for frame in frames]
            self.hazard = next(filter(None, hazards), None)  # includes a bump in any frame of the batch
            self._request_mode(now, hazards[-1])
        return bool(frames)

    def _get_wake_interval(self) -> float:
        """A robot with a low battery is left to sleep, and one in Safe mode never sleeps."""
        if self._is_battery_low:
            return math.inf
        if self.hazard is LINK_LOST:
            return RETRY_INTERVAL
        return math.inf if self._is_in_safe_mode else KEEP_AWAKE_INTERVAL

    def _restart_handshake(self, now: float) -> None:
        self.hazard, self._parser, self._mode_offset, self._handshake_start_time = LINK_LOST, None, None, now
        self.right_odometer.resynchronize()
        self.left_odometer.resynchronize()
        if self._link.reopen():
            self._wake_pulser.notify_port_opened()
        self._link.send(oi.TO_PASSIVE)

    def _advance_handshake(self, now: float, data: bytes | None) -> None:
        elapsed_time = now - self._handshake_start_time
        if self._parser and data and (frames := self._parser.parse_bytes(data)) and self._parser.is_locked:
            # The mode is known to be Passive here, which reveals firmware that reports it one too high.
            offset = frames[-1][Packet.MODE] - Mode.PASSIVE
            if offset in (0, 1):
                self._mode_offset, self._last_frame_time = offset, now
                return
        if elapsed_time > HANDSHAKE_RETRY_INTERVAL:
            self._restart_handshake(now)
        elif self._parser is None and elapsed_time > SETTLING_TIME:
            self._parser = oi.StreamParser(self._packets)
            self._link.send(oi.encode_stream_request(self._packets))

    def _process_frame(self, frame: oi.SensorFrame) -> Fault | None:
        if Packet.ENCODER_RIGHT in frame:
            self.right_odometer.update(frame[Packet.ENCODER_RIGHT], frame[Packet.REQUESTED_RIGHT])
            self.left_odometer.update(frame[Packet.ENCODER_LEFT], frame[Packet.REQUESTED_LEFT])
        self._is_in_safe_mode = frame[Packet.MODE] - Mode.SAFE == self._mode_offset
        self._is_battery_low = frame[Packet.CHARGE] < self._section.low_battery * frame[Packet.CAPACITY]
        is_overcurrent = frame[Packet.OVERCURRENTS] & oi.WHEEL_OVERCURRENT_BITS
        self._overcurrent_frame_count = self._overcurrent_frame_count + 1 if is_overcurrent else 0
        if frame[Packet.BUMPS_AND_DROPS] & oi.DROP_BITS:
            return WHEEL_DROP
        if any(frame[packet] for packet in oi.CLIFFS):
            return CLIFF
        if frame[Packet.BUMPS_AND_DROPS] & oi.BUMP_BITS:
            return BUMP
        if frame[Packet.CHARGERS] & oi.CHARGER_BITS:
            return CHARGER
        if self._overcurrent_frame_count >= OVERCURRENT_FRAME_COUNT:
            return OVERCURRENT
        if self._is_battery_low:
            return Fault(
                "battery",
                f"the Create's battery is at {frame[Packet.CHARGE] / frame[Packet.CAPACITY]:.0%}, below "
                f"driver.low_battery = {self._section.low_battery}; charge it, then reset",
            )
        return None if self._is_in_safe_mode else NOT_SAFE

    def _request_mode(self, now: float, hazard: Fault | None) -> None:
        if hazard is None or now - self._mode_request_time < MODE_RETRY_INTERVAL:
            return
        if hazard is NOT_SAFE:
            self._link.send(oi.STOP_WHEELS + oi.SAFE)
            self._mode_request_time = now
        elif hazard.cause == "battery" and self._is_in_safe_mode:
            self._link.send(oi.STOP_WHEELS + oi.START)  # Safe mode never sleeps
            self._mode_request_time = now

    def _describe_handshake_failure(self) -> str:
        section = self._section
        if self.hazard is NOT_SAFE:
            return f"driver.port: the Create on {section.port} will not enter Safe mode; switch it off and on"
        symptom = "sends bytes but no valid sensor frame" if self._has_received_bytes else "is silent"
        return (
            f"driver.port: {section.port} {symptom} after {self._handshake_timeout:g} s. Likely causes: the "
            "robot is off or asleep (press its power or Clean button); the cable is loose; this is another "
            f"device's port; or it is not a Create {section.generation} at {section.baud_rate} baud "
            "(set driver.generation or driver.baud)"
        )
