"""A robot's kinematic tree as plain data. Poses are homogeneous 4 x 4 matrices, and units are SI."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

WORLD = -1

type Actuation = Literal["effort", "position", "passive"]


@dataclass(frozen=True, kw_only=True)
class Joint:
    """An independent coordinate. Friction and armature include those of the joints that mimic it."""

    name: str
    """An identifier, which begins the names of the joint's variables."""
    source_name: str
    """As in the file. Empty for an MJCF joint without a name."""
    source_index: int
    """Among the file's joints, in MuJoCo's order."""
    is_revolute: bool
    position_limits: tuple[float, float]
    velocity_limit: float
    effort_limits: tuple[float, float]
    """A limit that the file does not give is infinite."""
    home: float
    viscous: float
    coulomb: float
    armature: float
    spring_stiffness: float
    spring_position: float
    actuation: Actuation
    servo_gain: float = 0.0
    """Effort per unit of position error, or 0 if the file does not give it."""
    servo_damping: float = 0.0
    """The servo's share of `viscous`."""
    target_limits: tuple[float, float] = (-np.inf, np.inf)


@dataclass(frozen=True, kw_only=True)
class Segment:
    """The links that move together. Its frame moves about or along its own z axis."""

    name: str
    """Of the link that the joint moves."""
    parent: int
    placement: np.ndarray
    """Its pose in the parent segment at zero displacement."""
    is_revolute: bool
    joint_index: int
    multiplier: float
    offset: float
    """displacement = multiplier * position of the joint + offset."""
    inertia: np.ndarray
    """The ten inertial parameters, in the segment's frame."""


class Link(NamedTuple):
    """A body of the file, or an MJCF site."""

    segment: int
    pose: np.ndarray
    """In the segment's frame."""
    inertia: np.ndarray
    """Its own ten inertial parameters, in its own frame."""
    source_name: str
    body_index: int
    """In MuJoCo's order. For a site, that of its body."""
    is_site: bool = False


@dataclass(frozen=True, kw_only=True, eq=False)
class Tree:
    joints: tuple[Joint, ...]
    segments: tuple[Segment, ...]
    """Parents come first."""
    links: dict[str, Link]
    """By identifier."""
    gravity: np.ndarray
    locked_positions: dict[int, float]
    """By the index of the file's joint."""
    digest: str
    """The file's SHA-256."""

    @property
    def home(self) -> np.ndarray:
        return np.array([joint.home for joint in self.joints])

    def get_ancestors(self, index: int) -> list[int]:
        """The segment `index`, its parent, and so on."""
        return [] if index == WORLD else [index, *self.get_ancestors(self.segments[index].parent)]
