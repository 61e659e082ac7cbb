"""All that a client needs to draw a run without loading the model, as JSON-compatible data."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..solver.modeling.rigid_body.model import RigidBodyModel
from ..solver.modeling.rigid_body.tree import Tree
from ..solver.planning.information_weights import get_tolerances
from .control.controller import Tuning

VARIABLE_GROUPS = ("states", "controls", "parameters", "outputs", "expressions")


def describe_tuning(tuning: Tuning, home: Mapping[str, float]) -> dict[str, Any]:
    """Each variable's fields after the config's overrides, and the task without its reference.

    `home` holds the position at `start`, if there has been one.
    """
    config, model, problem, _ = tuning
    description: dict[str, Any] = {
        group: {variable.name: _describe_variable(variable) for variable in getattr(model, group)}
        for group in VARIABLE_GROUPS
    }
    for parameter, tolerance in zip(description["parameters"].values(), get_tolerances(problem), strict=True):
        parameter["tolerance"] = tolerance
    return description | {
        "task": config.task.model_dump(exclude={"reference"}),
        "fence_center": {name: home[name] for name in config.task.position if name in home},
        "frames": describe_frames(model.tree) if isinstance(model, RigidBodyModel) else [],
    }


def describe_frames(tree: Tree) -> list[dict[str, Any]]:
    """The moving frames, parents first, and then a fixed frame at the far end of each last segment."""
    frames: list[dict[str, Any]] = [
        {
            "parent": segment.parent,
            "placement": segment.placement.tolist(),
            "state": f"{tree.joints[segment.joint_index].name}_position",
            "is_revolute": segment.is_revolute,
            "multiplier": segment.multiplier,
            "offset": segment.offset,
        }
        for segment in tree.segments
    ]
    parents = {segment.parent for segment in tree.segments}
    for index, segment in enumerate(tree.segments):
        if index not in parents:
            mass, moment, placement = segment.inertia[0], segment.inertia[1:4], np.eye(4)
            points = [link.pose[:3, 3] for link in tree.links.values() if link.segment == index]
            points += [moment / mass] if mass else []
            placement[:3, 3] = max(points, key=lambda point: point @ point, default=np.zeros(3))
            frames.append({"parent": index, "placement": placement.tolist()})
    return frames


def _describe_variable(variable: Any) -> dict[str, Any]:
    names = [field.name for field in dataclasses.fields(variable) if field.name not in ("name", "function")]
    return {name: getattr(variable, name) for name in names}
