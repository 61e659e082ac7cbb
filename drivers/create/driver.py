"""The driver for the iRobot Create 1 and 2, with poses from motion capture."""

import math
import time
from collections.abc import Mapping
from contextlib import ExitStack

from ...config.schema import Config
from ..commands import AppliedControls, clip_magnitude, get_watchdog_timeout
from ..interface import Fault, Reading, Sample
from . import open_interface as oi
from .heading_flips import FlipDetector
from .serial_link import SerialLink, send_shutdown
from .session import CreateSession, Link
lazy from ..mocap.tracker import Tracker, open_tracker  # `halt` must not wait for ZeroMQ to load

SPEED_STEP = {1: 0.001, 2: 0.0285}
MIN_COMMAND_INTERVAL = 0.01  # s; the robot processes commands every 15 ms
REPEAT_INTERVAL = 0.1  # s; commands are not acknowledged, so each is repeated
ZERO_STEPS = (0, 0)

WATCHDOG_FAULT = Fault(
    "dead_man",
    "the watchdog process stopped the wheels: the daemon sent no command within driver.watchdog. Reset to "
    "continue; if the fault recurs at once, that process has been killed, so restart the daemon",
)


class CreateDriver:
    """Controls `right` and `left`; outputs `x`, `y`, `heading` and, on a Create 2, both encoders."""

    def __init__(self, config: Config, link: Link, session: CreateSession, tracker: Tracker) -> None:
        self._link, self._session, self.tracker = link, session, tracker
        self._has_encoders = config.driver.generation == 2
        self._speed_step = 1000 * (config.driver.speed_step or SPEED_STEP[config.driver.generation])
        self._flip_detector = FlipDetector()
        self._applied_controls = AppliedControls(config.driver.delay)
        self._latched_fault = session.hazard
        self._steps = ZERO_STEPS
        self._last_send_time = self._last_renewal_time = self._last_read_time = -math.inf

    def read(self, now: float) -> Reading:
        outputs = self._read_poses(now)
        if self._session.poll(now) and self._has_encoders:
            # Frames have no time stamp. The newest one's mean age is half the shorter of the two periods.
            age = min(now - self._last_read_time, oi.STREAM_PERIOD) / 2
            angles = {
                "encoder_right": self._session.right_odometer.angle,
                "encoder_left": self._session.left_odometer.angle,
            }
            outputs.append(Sample(now - age, angles))
            outputs.sort(key=lambda sample: sample.time)
        self._last_read_time = now
        self._latched_fault = self._latched_fault or self._session.hazard
        return Reading(outputs, self._applied_controls.drain(), self._latched_fault or self.tracker.fault)

    def write(self, now: float, controls: Mapping[str, float] | None) -> None:
        steps = ZERO_STEPS
        if controls is not None and self._latched_fault is None:
            steps = (
                self._to_speed_steps(controls.get("right", 0.0)),
                self._to_speed_steps(controls.get("left", 0.0)),
            )
        if (steps != ZERO_STEPS or self._steps != ZERO_STEPS) and not self._renew_watchdog(now):
            self._latched_fault, steps = self._latched_fault or WATCHDOG_FAULT, ZERO_STEPS
        interval = (
            REPEAT_INTERVAL if steps == self._steps else 0.0 if steps == ZERO_STEPS else MIN_COMMAND_INTERVAL
        )
        if now - self._last_send_time >= interval and self._link.send(
            oi.encode_drive_direct(*map(self._to_wire_speed, steps))
        ):
            self._steps, self._last_send_time = steps, now
            if steps == ZERO_STEPS:
                self._link.disarm_watchdog()
            else:
                self.tracker.has_been_driven = True
        right, left = self._steps
        self._applied_controls.record(
            now, {"right": right * self._speed_step / 1000, "left": left * self._speed_step / 1000}
        )

    def reset(self, now: float) -> None:
        self._latched_fault = self._session.hazard
        self._flip_detector.reset()

    def close(self) -> None:
        self._link.close()
        self.tracker.close()

    def _renew_watchdog(self, now: float) -> bool:
        """Renews before every command that can be sent, but not in every tick of a fast loop."""
        if (
            now - self._last_renewal_time < MIN_COMMAND_INTERVAL
            and now - self._last_send_time < MIN_COMMAND_INTERVAL
        ):
            return True
        self._last_renewal_time = now
        return self._link.renew_watchdog()

    def _read_poses(self, now: float) -> list[Sample]:
        samples = []
        for capture_time, pose in self.tracker.read(now):
            (x, y, _), heading = pose.position, pose.heading
            if self._flip_detector.accept_heading(capture_time, heading):
                samples.append(Sample(capture_time, {"x": x, "y": y, "heading": heading}))
            elif self._flip_detector.is_decided:
                samples.append(Sample(capture_time, {"x": x, "y": y}))
        return samples

    def _to_speed_steps(self, speed: float) -> int:
        """Rounds toward zero, so that no wheel exceeds the requested `speed`."""
        return int(clip_magnitude(1000 * speed, oi.MAX_SPEED) / self._speed_step * (1 + 1e-9))

    def _to_wire_speed(self, steps: int) -> int:
        """In mm/s, rounded away from zero, so that rounding and truncating firmware select the same step."""
        return int(math.copysign(math.ceil(abs(steps) * self._speed_step - 1e-6), steps))


def open_driver(config: Config) -> CreateDriver:
    def sleep(duration: float) -> float:
        time.sleep(duration)
        return time.monotonic()

    with ExitStack() as on_failure:
        tracker = open_tracker(config)
        on_failure.callback(tracker.close)
        link = SerialLink(config.driver, get_watchdog_timeout(config), config.loop.priority)
        on_failure.callback(link.close)
        session = CreateSession(config, link)
        session.connect(sleep)
        on_failure.pop_all()
    return CreateDriver(config, link, session, tracker)


def halt(config: Config) -> None:
    send_shutdown(config.driver)
