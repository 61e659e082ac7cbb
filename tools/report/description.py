"""A daemon's description of its variables and task, validated, since it may come from a file."""

import math
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

_Vector = Annotated[list[float], Field(min_length=2, max_length=3)]
_Row = tuple[float, float, float, float]


class Variable(BaseModel):
    model_config = ConfigDict(extra="allow")

    unit: str = ""
    limits: tuple[float | None, float | None] = (None, None)
    tolerance: float | None = None

    @property
    def finite_limits(self) -> list[float]:
        return [limit for limit in self.limits if limit is not None and math.isfinite(limit)]


class Obstacle(BaseModel):
    center: _Vector
    radius: float | None = None
    size: _Vector | None = None


class Task(BaseModel):
    goal: dict[str, float] = {}
    position: Annotated[list[str], Field(min_length=2)] = ["x", "y"]
    fence: float | None = None
    obstacles: list[Obstacle] = []


class Frame(BaseModel):
    """Of a kinematic tree. It moves about or along its z axis, by multiplier * state + offset."""

    parent: Annotated[int, Field(ge=-1)]
    """The index of an earlier frame, or -1 for the world."""
    placement: tuple[_Row, _Row, _Row, _Row]
    """The homogeneous pose in the parent, at zero displacement."""
    state: str | None = None
    is_revolute: bool = True
    multiplier: float = 1.0
    offset: float = 0.0


class Description(BaseModel):
    states: dict[str, Variable]
    controls: dict[str, Variable]
    parameters: dict[str, Variable]
    outputs: dict[str, Variable]
    expressions: dict[str, Variable] = {}
    task: Task = Task()
    fence_center: dict[str, float | None] = {}
    frames: list[Frame] = []

    @model_validator(mode="after")
    def _require_tree(self) -> Self:
        for index, frame in enumerate(self.frames):
            if frame.parent >= index or frame.state not in (None, *self.states):
                raise ValueError(f"frame {index} has an invalid parent or state")
        return self


def derive_description(units: dict[str, dict[str, str]], config: dict[str, Any]) -> Description:
    """For a recording of the first release, which has only the limits and tolerances that its config sets."""
    groups = {
        group: {name: {"unit": unit, **config.get(group, {}).get(name, {})} for name, unit in names.items()}
        for group, names in units.items()
    }
    return Description.model_validate(groups | {"task": config.get("task", {})})
