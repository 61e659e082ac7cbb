"""The section for a model that is a URDF or MJCF file."""

from typing import Annotated, Literal

from pydantic import Field, Strict

from .section import Positive, Section

DESCRIPTION_SUFFIXES = (".urdf", ".xml", ".mjcf", ".xacro")

DESCRIPTION_DEFAULTS = {
    "loop": {"period": 0.004},
    "planner": {"horizon": 16, "iterations": 5, "interval": 0.048},
    # One bus samples every joint, the encoders are zeroed, and a delay stands for a drive's short lag too.
    "estimator": {"latency": False, "bias": False, "lag": False},
    "driver": {"kind": "mujoco"},
}
"""They take the place of a preset. Those that depend on the file's contents are added with the model."""


class RigidBodySection(Section):
    """A `model` that is a URDF or MJCF file."""

    payload_link: str | None = None
    """The link that carries the payload. Default: the one that the last joint moves."""
    locked_joints: list[str] | dict[str, float] = Field(default_factory=list)
    """Joints that stay at zero, or a table of their positions. Joints that mimic them stay still too."""
    identify: list[Literal["payload", "friction", "armature", "inertia"]] = Field(
        default=["payload", "friction", "armature"]
    )
    """The unknowns. `inertia` is the links' base parameters. The rest keep the file's values."""
    actuation: Literal["file", "effort", "position"] = "file"
    """What the controls are. `file` follows an MJCF's actuators, and is `effort` if there are none."""
    gravity: Annotated[tuple[float, float, float], Strict(False)] | None = None
    """In the base's frame, in m/s^2, for a tilted mounting. Default: the file's, or 9.81 along -z."""
    frames: list[str] = Field(default_factory=list)
    """Links whose position is reported, besides `payload_link` and those that the config names elsewhere."""
    floor: float | None = None
    """The height in metres, along the base's z axis, of a plane that the links stay above."""
    self_collision: bool = True
    """Keep the links apart from each other."""
    link_radius: Positive | None = None
    """Of the capsules that stand for the links, in metres. Default: 4 % of the arm's reach."""
