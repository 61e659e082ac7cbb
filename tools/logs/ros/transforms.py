"""Poses from the TF tree."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
lazy from scipy.spatial.transform import Rotation, Slerp

from ..poses import is_unit_quaternion
from .decoding import Series, SeriesKey
from .sources import Source, build_pose_columns, get_times, is_odometry_frame

_BASE_FRAME = re.compile(r"(.*[/_])?base(_link|_footprint)?")
_MIN_CORRECTION_COUNT = 8
_MIN_POSTDATING = 0.1  # s


class _Link(NamedTuple):
    parent: str
    times: np.ndarray
    poses: np.ndarray
    """Rows of position and quaternion (x, y, z, w). A static link has one."""
    lead: float
    """Seconds by which the stamps are typically ahead of the arrival times."""


class TransformTree:
    def __init__(self, series: Mapping[SeriesKey, Series], clock_offset: float) -> None:
        self._links: dict[str, _Link] = {}
        """By child frame. If a frame has had two parents, the one with more messages counts."""
        for key in sorted(series, key=lambda key: len(series[key].values)):
            times, poses = get_times(series[key], clock_offset), series[key].values
            is_valid = np.isfinite(times + poses.sum(axis=1)) & is_unit_quaternion(poses[:, 3:])
            if key.kind == "transform" and is_valid.any():
                lead = float(np.median((times - series[key].arrivals)[is_valid]))
                times, indices = np.unique(times[is_valid], return_index=True)
                poses = poses[is_valid][indices]
                count = len(times) if np.ptp(poses, axis=0).any() else 1
                self._links[key.child_frame] = _Link(key.part, times[:count], poses[:count], lead)

    def list_robot_poses(self) -> list[tuple[str, str]]:
        """Pairs of a root frame and a frame that may be a robot: a base, or a body that a tracker follows."""
        pairs = []
        for frame, link in self._links.items():
            *between, root = self._list_ancestors(frame)
            is_base = _BASE_FRAME.fullmatch(frame) and not any(map(_BASE_FRAME.fullmatch, [*between, root]))
            is_tracked = not between and not (_BASE_FRAME.fullmatch(root) or is_odometry_frame(frame))
            if is_base or (is_tracked and len(link.times) > 1):
                pairs.append((root, frame))
        return pairs

    def build_source(self, parent: str, child: str) -> Source | None:
        """The pose of `child` in its ancestor `parent`. None if there is no such chain, or it never moves."""
        frames = [child, *self._list_ancestors(child)]
        if parent not in frames[1:]:
            return None
        links = {frame: self._links[frame] for frame in reversed(frames[: frames.index(parent)])}
        moving = {frame: link for frame, link in links.items() if len(link.times) > 1}
        if not moving:
            return None
        times, is_odometry = min((link.times for link in moving.values()), key=len), False
        if odometry_frame := next(filter(is_odometry_frame, frames[1 : len(links) + 1]), None):
            # Between a localizer's corrections the pose is wheel odometry, so only they are measurements.
            correction = moving.get(odometry_frame)
            is_new = np.diff(correction.poses, axis=0).any(axis=1) if correction else np.zeros(0, bool)
            is_odometry = is_new.sum() < _MIN_CORRECTION_COUNT
            if correction and not is_odometry:
                # AMCL and SLAM Toolbox postdate a correction by their transform tolerance.
                postdating = correction.lead - min(link.lead for link in moving.values())
                stamps = correction.times - postdating * (postdating > _MIN_POSTDATING)
                links[odometry_frame] = moving[odometry_frame] = correction._replace(times=stamps)
                times = stamps[1:][is_new]
        for link in moving.values():
            times = times[(times >= link.times[0]) & (times <= link.times[-1])]
        if not len(times):
            return None
        positions, orientations = np.zeros((len(times), 3)), Rotation.identity(len(times))
        for link in links.values():
            offsets = np.column_stack([np.interp(times, link.times, column) for column in link.poses.T[:3]])
            rotations = Rotation.from_quat(link.poses[:, 3:])
            positions += orientations.apply(offsets)
            orientations *= Slerp(link.times, rotations)(times) if len(link.times) > 1 else rotations
        columns = build_pose_columns(np.hstack([positions, orientations.as_quat()]))
        return Source(
            f"/tf:{parent}:{child}", "transform", times, columns, is_wheel_odometry=bool(is_odometry)
        )

    def _list_ancestors(self, frame: str) -> list[str]:
        """From the parent to the root. A cycle ends the list."""
        ancestors = []
        while frame in self._links and self._links[frame].parent not in ancestors:
            ancestors.append(frame := self._links[frame].parent)
        return ancestors
