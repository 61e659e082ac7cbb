"""Forward kinematics of a description's frames, for drawing."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .description import Description, Frame


def get_frames(description: Description, parameters: Mapping[str, float]) -> list[Frame]:
    """The description's or, for the built-in two-link arms, frames with the estimated link lengths."""
    if description.frames or not (
        {"angle1", "angle2"} <= description.states.keys() and {"a1", "a2"} <= parameters.keys()
    ):
        return description.frames

    def create_frame(parent: int, distance: float, **fields: Any) -> Frame:
        placement = np.eye(4)
        placement[0, 3] = distance
        return Frame.model_validate({"parent": parent, "placement": placement.tolist(), **fields})

    upright = (1, 0, 0, 0), (0, 0, -1, 0), (0, 1, 0, 0), (0, 0, 0, 1)
    return [
        Frame(parent=-1, placement=upright, state="angle1"),
        create_frame(0, parameters["a1"], state="angle1", multiplier=-1),  # angle2 is absolute
        create_frame(1, 0.0, state="angle2"),
        create_frame(2, parameters["a2"]),
    ]


def compute_origins(frames: Sequence[Frame], states: Mapping[str, np.ndarray]) -> np.ndarray:
    """Indexed [frame, sample, axis]. The last row is the world's origin, so that parent -1 selects it."""
    sample_count = len(next(iter(states.values())))
    poses = np.tile(np.eye(4), (len(frames) + 1, sample_count, 1, 1))
    for index, frame in enumerate(frames):
        motion = poses[index].copy()
        if frame.state:
            displacement = frame.multiplier * states[frame.state] + frame.offset
            if frame.is_revolute:
                motion[:, 0, 0] = motion[:, 1, 1] = np.cos(displacement)
                motion[:, 1, 0], motion[:, 0, 1] = np.sin(displacement), -np.sin(displacement)
            else:
                motion[:, 2, 3] = displacement
        poses[index] = poses[frame.parent] @ np.array(frame.placement) @ motion
    return poses[..., :3, 3]


def measure_reaches(frames: Sequence[Frame]) -> np.ndarray:
    """By frame: the summed length of the chain from the world's origin, in metres."""
    reaches = np.zeros(len(frames) + 1)
    for index, frame in enumerate(frames):
        reaches[index] = reaches[frame.parent] + np.linalg.norm(np.array(frame.placement)[:3, 3])
    return reaches[:-1]
