"""Emulates a motion-capture system and its bridge."""

import math
from collections import deque
from collections.abc import Sequence
from random import Random

from ..mocap.frames import METRES_PER_UNIT, Pose, encode_frame
from .device import Device

INITIAL_FRAME_NUMBER, INITIAL_STAMP = 10_000, 5_000.0  # nonzero, so that a restart decreases both
OVERSIZED_BYTES = 2 << 20


class Camera:
    """One stream for all devices. The first one's config sets the rate, delay, unit and axes."""

    def __init__(self, devices: Sequence[Device], random: Random, now: float) -> None:
        self._devices, self._random = devices, random
        self._section, self._mocap = devices[0].config.emulator, devices[0].config.mocap
        self._next_exposure = now
        self._frame_number, self._epoch = INITIAL_FRAME_NUMBER, now - INITIAL_STAMP
        self._last_poses: dict[str, Pose] = {}
        self._in_flight: deque[tuple[float, bytes]] = deque()
        self._delayed_frames: list[bytes] = []

    def get_next_event_time(self) -> float:
        return min(self._next_exposure, self._in_flight[0][0]) if self._in_flight else self._next_exposure

    def advance(self, now: float) -> list[bytes]:
        """Returns the messages that are due at `now`."""
        if now >= self._next_exposure:
            self._next_exposure += 1 / self._section.camera_rate
            self._in_flight.extend(
                (now + self._section.camera_delay, data) for data in self._capture_frame(now)
            )
        messages = []
        while self._in_flight and self._in_flight[0][0] <= now:
            messages.append(self._in_flight.popleft()[1])
        return messages

    def _capture_frame(self, now: float) -> list[bytes]:
        if self._consume_fault("camera_restart"):
            self._frame_number, self._epoch = 0, now
        self._frame_number += 1
        names = [device.config.mocap.body for device in self._devices]
        if self._has_fault("swapped_bodies"):
            names = [*names[1:], names[0]]
        poses = {
            name: pose
            for name, device in zip(names, self._devices, strict=True)
            if (pose := self._measure_pose(device))
        }
        frame = encode_frame(
            self._frame_number, now - self._epoch if self._section.camera_stamps else None, poses
        )
        if self._has_fault("camera_silent"):
            return []
        if self._consume_fault("camera_oversized"):
            return [bytes(OVERSIZED_BYTES), frame]
        if self._has_fault("camera_malformed"):
            return [frame[: self._random.randrange(len(frame))], self._random.randbytes(40), frame]
        if self._has_fault("camera_reordered") and not self._delayed_frames:
            self._delayed_frames = [frame]
            return []
        delayed_frames, self._delayed_frames = self._delayed_frames, []
        return [frame, *delayed_frames]

    def _measure_pose(self, device: Device) -> Pose | None:
        section, faults, random = device.config.emulator, device.faults, self._random
        if "camera_lost" in faults or random.random() < section.frame_loss:
            return None
        name = device.config.mocap.body
        if "camera_frozen" not in faults:
            *position, heading = device.marker()
            x, y, z = (random.gauss(coordinate, section.position_noise) for coordinate in position)
            heading = random.gauss(heading, section.heading_noise)
            if "camera_flipped" in faults or random.random() < section.flips:
                heading += math.pi
            if "camera_mirrored" in faults:
                y, heading = -y, -heading
            self._last_poses[name] = self._to_stream_convention(Pose.from_heading(x, y, z, heading))
        return self._last_poses.get(name)

    def _to_stream_convention(self, pose: Pose) -> Pose:
        scale = METRES_PER_UNIT[self._mocap.unit]
        (x, y, z), (qx, qy, qz, qw) = pose
        if self._mocap.up == "y":
            y, z, qy, qz = z, -y, qz, -qy
        return Pose((x / scale, y / scale, z / scale), (qx, qy, qz, qw))

    def _has_fault(self, fault: str) -> bool:
        return any(fault in device.faults for device in self._devices)

    def _consume_fault(self, fault: str) -> bool:
        """Returns whether a one-shot `fault` is active, and clears it."""
        is_active = self._has_fault(fault)
        for device in self._devices if is_active else ():
            device.faults.discard(fault)
        return is_active
