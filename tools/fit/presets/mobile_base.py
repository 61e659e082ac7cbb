"""Checks and guesses for a wheeled base, by linear regression of its steps on its wheels' rotation."""

import dataclasses
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....solver import Model
from ..segments import LogSegment
from .first_order import Guesses

_STEP_DURATION = 0.5  # s: long against a pose's noise and delay, short against a turn
_MIN_STEP_COUNT = 8
_RANK_TOLERANCE = 0.02  # four mecanum wheels have three degrees of freedom, and noise in the fourth
_MIN_MOTION = 1e-3  # m, of a step that counts as moving
# Sideways motion that the wheels do not explain, in metres per sample. Integrated odometry has none, the best
# motion capture ten times the first limit, and a localizer's correction more than the second.
_EXACT_RESIDUAL, _CORRECTION_RESIDUAL = 5e-6, 3e-4
_GROUND_TRUTH = re.compile(r"truth|mocap|gazebo|sim", re.IGNORECASE)
_DERIVED_POSE = (
    "the pose never slips or jitters sideways, so it is computed from the wheels and cannot calibrate them "
    "(use SLAM, AMCL or motion capture; for a simulator's ground truth give --set fit.trust_pose=true)"
)


class Repair(NamedTuple):
    segments: list[LogSegment]
    notes: list[str]
    misfits: list[str]


class _Steps(NamedTuple):
    """One row per step."""

    travel: np.ndarray
    """The integral of each control."""
    motion: np.ndarray
    """Forward and leftward (m) along the step's arc, and the turn (rad)."""


def repair_base_segments(
    model: Model, segments: list[LogSegment], pose_origin: str, *, is_pose_trusted: bool
) -> Repair:
    """Undoes mirrored wheel axes, and keeps only the poses that are independent of the wheels."""
    notes, signs = [], _find_wheel_signs(model, segments)
    if (signs < 0).any():
        names = ", ".join(name for name, sign in zip(model.control_names, signs, strict=True) if sign < 0)
        notes.append(f"Reversed the sign of {names}, which is negative when the robot drives forward.")
        commands = {id(item.commands): item.commands * [1, *signs] for item in segments}
        segments = [dataclasses.replace(item, commands=commands[id(item.commands)]) for item in segments]
    if is_pose_trusted or _GROUND_TRUTH.search(pose_origin):
        return Repair(segments, notes, [])
    steps = [_compute_steps(segment, 0.0) for segment in segments]
    travel, motion = map(np.concatenate, zip(*steps, strict=True))
    is_moving = np.hypot(*motion.T[:2]) > _MIN_MOTION
    if is_moving.sum() < _MIN_STEP_COUNT:
        return Repair(segments, notes, [])
    # The product is the sideways error of odometry that integrates by Euler's method.
    regressors = np.column_stack([travel, motion[:, 2], motion[:, 0] * motion[:, 2]])
    regressors /= np.linalg.norm(regressors, axis=0) + 1e-300
    residuals = np.abs(
        motion[:, 1] - regressors @ _solve_robustly(regressors[is_moving], motion[is_moving, 1], 1e-9)
    )
    if np.median(residuals[is_moving]) > _EXACT_RESIDUAL:
        return Repair(segments, notes, [])
    flags = np.split(residuals > _CORRECTION_RESIDUAL, np.cumsum([len(item.motion) for item in steps])[:-1])
    corrected = [
        dataclasses.replace(segment, samples=_get_poses(segment)[1:][is_corrected], starts_run=False)
        for segment, is_corrected in zip(segments, flags, strict=True)
        if is_corrected.sum() >= _MIN_STEP_COUNT
    ]
    if not corrected:
        return Repair(segments, notes, [_DERIVED_POSE])
    count = sum(len(segment.samples) for segment in corrected)
    note = f"The pose is wheel odometry between {count:,} corrections, so only those were used."
    return Repair(corrected, [*notes, note], [])


def estimate_base_guesses(model: Model, segments: Sequence[LogSegment]) -> Guesses:
    travel, motion = _collect_steps(segments)
    if len(motion) < _MIN_STEP_COUNT:
        return {}
    forward, leftward, turn = (_solve_robustly(travel, column) for column in motion.T)
    if "speed" in model.control_names:
        return {"sensor_yaw": (-np.arctan2(leftward[0], forward[0]), 1.0)}
    if not _is_explained(motion[:, :2], travel @ np.column_stack([forward, leftward])):
        return {}
    radius = np.hypot(forward.sum(), leftward.sum())
    guesses = {name: (radius, radius) for name in model.parameter_names if name.endswith("radius")}
    # Driving straight or along one circle does not separate the wheels' effects on the heading.
    if _is_explained(motion[:, 2], travel @ turn) and (turn * _get_turn_signs(model) > 0).all():
        half_track = radius / np.abs(turn).sum()
        guesses |= {"wheel_separation": (2 * half_track,) * 2, "wheel_offset_sum": (half_track,) * 2}
    return guesses | {"sensor_yaw": (-np.arctan2(leftward.sum(), forward.sum()), 1.0)}


def _find_wheel_signs(model: Model, segments: Sequence[LogSegment]) -> np.ndarray:
    """-1 for a wheel whose rotation turns the base the wrong way. All 1 unless the log shows it clearly."""
    (travel, motion), signs = _collect_steps(segments), np.ones(len(model.controls))
    if "speed" in model.control_names or len(motion) < _MIN_STEP_COUNT:
        return signs
    turn = _solve_robustly(travel, motion[:, 2])
    has_full_rank = np.linalg.matrix_rank(travel, rtol=1.5 * _RANK_TOLERANCE) >= min(len(signs), 3)
    is_clear = (
        _is_explained(motion[:, 2], travel @ turn)
        and has_full_rank
        and np.abs(turn).min() > np.abs(turn).max() / 2
    )
    return np.sign(turn) * _get_turn_signs(model) if is_clear else signs


def _is_explained(measured: np.ndarray, predicted: np.ndarray) -> bool:
    """False for noise, and for steps that a clock offset has paired with the wrong rotation."""
    return bool(np.quantile(np.abs(measured - predicted), 0.75) < 0.3 * np.abs(measured).mean())


def _get_turn_signs(model: Model) -> np.ndarray:
    return np.array([1.0 if "right" in name else -1.0 for name in model.control_names])


def _collect_steps(segments: Sequence[LogSegment]) -> _Steps:
    steps = [_compute_steps(segment, _STEP_DURATION) for segment in segments]
    return _Steps(*map(np.concatenate, zip(*steps, strict=True)))


def _get_poses(segment: LogSegment) -> np.ndarray:
    """The rows of (time, x, y, heading) that are complete."""
    return segment.samples[np.isfinite(segment.samples).all(axis=1)]


def _compute_steps(segment: LogSegment, duration: float) -> _Steps:
    """Steps of about `duration` (s), and of at least one sample."""
    poses, commands = _get_poses(segment), segment.commands
    if len(poses) > 1:
        poses = poses[:: max(1, int(duration / np.median(np.diff(poses[:, 0]))))]
    rows = (np.searchsorted(commands[:, 0], poses[:, 0], side="right") - 1).clip(0)
    areas = np.cumulative_sum(
        commands[:-1, 1:] * np.diff(commands[:, :1], axis=0), axis=0, include_initial=True
    )
    integrals = areas[rows] + commands[rows, 1:] * (poses[:, :1] - commands[rows, :1])
    _, dx, dy, turn = np.diff(poses, axis=0).T
    chord = (dx + 1j * dy) * np.exp(-1j * (poses[:-1, 3] + turn / 2))
    arc = chord / np.sinc(turn.clip(-3, 3) / (2 * np.pi))
    return _Steps(np.diff(integrals, axis=0), np.column_stack([arc.real, arc.imag, turn]))


def _solve_robustly(
    regressors: np.ndarray, targets: np.ndarray, rcond: float = _RANK_TOLERANCE
) -> np.ndarray:
    """Least squares, reweighted so that a pose's jumps do not count. The solution has the least norm."""
    weights, solution = np.ones(len(targets)), np.zeros(regressors.shape[1])
    for _ in range(10):
        solution = np.linalg.lstsq(regressors * weights[:, None], targets * weights, rcond)[0]
        errors = np.abs(targets - regressors @ solution)
        weights = 1 / np.hypot(1, errors / (2 * np.quantile(errors, 0.7) + 1e-12))
    return solution
