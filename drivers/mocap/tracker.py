"""Extracts one rigid body's poses from a motion-capture stream."""

import math

from ...config.schema import Config
from ..interface import Fault
from ..streaming.decimation import decimate
from ..streaming.sender_clock import SenderClock
from ..streaming.subscriber import MessageSource, Subscriber
from .frames import Frame, Pose, decode_frame

RESTART_FRAME_COUNT = 3  # this many ascending frame numbers below the highest indicate a restarted bridge
MISSING_BODY_FRAME_COUNT = 10
_STREAM: tuple[str, ...] = ("poses",)


class Tracker:
    """Returns each usable pose with its capture time. The caller enforces the timeout."""

    def __init__(self, config: Config, source: MessageSource | None) -> None:
        self._section, self._source = config.mocap, source
        self._clock = SenderClock(config, "the motion-capture source at mocap.endpoint")
        self._highest_number = self._previous_number = self._newest_time = -math.inf
        self._old_frame_count = self._lost_frame_count = 0
        self._previous_pose: Pose | None = None
        self._body_fault: Fault | None = None
        self.has_been_driven = False
        """Set once the motors have run. Until then, an exactly repeated pose may be a robot at rest."""

    @property
    def fault(self) -> Fault | None:
        """Set while the source's clock is unusable, or if the stream has only ever held other bodies."""
        return self._clock.fault or self._body_fault

    def read(self, now: float) -> list[tuple[float, Pose]]:
        section, poses = self._section, []
        for time, frame in self._read_frames(now):
            pose = frame.get_pose(section.body)
            if pose is None or self._is_placeholder(pose):
                self._check_body_name(frame)
            elif time > self._newest_time and not (self.has_been_driven and pose == self._previous_pose):
                self._previous_pose, self._newest_time, self._body_fault = pose, time, None
                poses.append((time - section.latency, pose.to_metres_z_up(section.unit, section.up)))
        return poses

    def close(self) -> None:
        if self._source:
            self._source.close()
            self._source = None

    def _read_frames(self, now: float) -> list[tuple[float, Frame]]:
        messages = self._source.drain(now) if self._source else ()
        frames = [frame for frame in map(decode_frame, messages) if frame and self._is_in_order(frame)]
        batches = {_STREAM: [frame.time for frame in frames]} if frames else {}
        times = self._clock.map_stamps(now, batches).get(_STREAM, ())
        timed_frames = [(time, frame) for time, frame in zip(times, frames, strict=True) if time is not None]
        return list(decimate(timed_frames))

    def _is_placeholder(self, pose: Pose) -> bool:
        """Some bridges send the identity pose for an occluded body. A simulated one may begin there."""
        return pose.is_identity and self._previous_pose is not None and not self._previous_pose.is_identity

    def _check_body_name(self, frame: Frame) -> None:
        self._lost_frame_count += 1
        is_missing = self._previous_pose is None and self._lost_frame_count >= MISSING_BODY_FRAME_COUNT
        if is_missing and frame.bodies and self._section.body not in frame.bodies:
            body_names = ", ".join(map(repr, frame.bodies))[:200]
            self._body_fault = Fault(
                "body",
                f"mocap.body: the camera does not see {self._section.body!r}, only {body_names}; "
                "correct the name or uncover the markers",
            )

    def _is_in_order(self, frame: Frame) -> bool:
        is_ascending, self._previous_number = frame.number > self._previous_number, frame.number
        if frame.number <= self._highest_number:
            self._old_frame_count = self._old_frame_count + 1 if is_ascending else 1
            if self._old_frame_count < RESTART_FRAME_COUNT:
                return False
        self._highest_number, self._old_frame_count = frame.number, 0
        return True


def open_tracker(config: Config) -> Tracker:
    endpoint = config.mocap.endpoint
    return Tracker(config, Subscriber("mocap.endpoint", endpoint) if endpoint else None)
