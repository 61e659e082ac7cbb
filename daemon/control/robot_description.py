"""The model of a URDF or MJCF file, and the config defaults that follow from it."""

import math
from pathlib import Path
from typing import Any

from ...config.loading import merge_tables, validate_config
from ...config.schema import Config
from ...solver import Model
from ...solver.modeling.rigid_body.importing import load_tree
from ...solver.modeling.rigid_body.model import RigidBodyModel, build_rigid_body_model, find_link

_BANDWIDTH = 12.0  # rad/s, of each joint's feedback
_MAX_DEVIATION = 0.3  # rad; a prismatic joint's is this times a third of the reach
_DEVIATION_COST = 3.0  # per step, of one joint at its `max_deviation`
_MAX_SPEED = 1.0  # rad/s, scaled likewise
_SPEED_FRACTION = 0.4  # of the velocity limit
_EXCITATION_FRACTION = 0.15  # of the effort limit
_POSTURE_WEIGHT = 0.03  # of a joint's weight, while a frame that it moves has a target
_TARGET_WEIGHT = 0.05  # likewise, on a servo's target: this cost pulls toward the present position


def load_description_model(config: Config) -> RigidBodyModel:
    section = config.rigid_body
    tree = load_tree(Path(config.model), section.locked_joints, section.actuation, section.gravity)
    links, task = [find_link(tree, name, "rigid_body.frames") for name in section.frames], config.task
    names = [f"{link}_{axis}" for link in links for axis in "xyz"]
    names += [
        *config.expressions,
        *task.goal,
        *task.position,
        *{name for row in task.reference for name in row},
    ]
    return build_rigid_body_model(
        tree,
        section.payload_link,
        section.identify,
        expression_names=sorted(names),
        floor=section.floor,
        self_collision=section.self_collision,
        link_radius=section.link_radius,
    )


def describe_export(config: Config, model: Model) -> dict[str, Any]:
    """What a client needs in order to rebuild the model, and to write the estimates into its file."""
    if not isinstance(model, RigidBodyModel):
        return {}
    section = config.rigid_body.model_dump(exclude_none=True) | {"payload_link": model.payload_link}
    return {"description": {"path": config.model, "sha256": model.tree.digest, "rigid_body": section}}


def apply_description_defaults(config: Config, model: Model) -> Config:
    """`config`, with derived values for the keys that it leaves out. Other models have none."""
    if not isinstance(model, RigidBodyModel):
        return config
    defaults = build_default_table(model)
    _weigh_frame_targets(config, model, defaults)
    table = merge_tables(defaults, config.model_dump(exclude_unset=True))
    for parameter in model.parameters:
        if parameter.tolerance is None:
            table["parameters"].setdefault(parameter.name, {}).setdefault("weight", 0.0)
    return validate_config(table, config.name)


def _weigh_frame_targets(config: Config, model: RigidBodyModel, defaults: dict[str, Any]) -> None:
    """A frame's target weighs as much as the joints would. They keep a little, which settles redundancy."""
    targeted_names = {*config.task.goal, *(name for row in config.task.reference for name in row)}
    weight, lever = _DEVIATION_COST / _MAX_DEVIATION**2, model.scales.reach / 2
    defaults["expressions"] = {
        expression.name: {"weight": weight / lever**2 if expression.unit else weight}
        for expression in model.expressions
        if expression.name in targeted_names
    }
    if defaults["expressions"]:
        is_used = model.trace_expressions(list(defaults["expressions"])).get_dependencies().any(axis=0)
        for name, has_effect in zip(model.output_names, is_used, strict=False):
            if has_effect and name not in targeted_names:
                defaults["states"][name]["weight"] *= _POSTURE_WEIGHT


def build_default_table(model: RigidBodyModel) -> dict[str, Any]:
    """The weights give each joint of inertia m the gains m w^2 and about 1.5 m w, for a bandwidth w."""
    scales, states, controls, joints = model.scales, {}, {}, {}
    for j, joint in enumerate(model.tree.joints):
        position, velocity = f"{joint.name}_position", f"{joint.name}_velocity"
        unit = 1.0 if joint.is_revolute else scales.reach / 3
        half_range = (joint.position_limits[1] - joint.position_limits[0]) / 2
        deviation = min(_MAX_DEVIATION * unit, 0.4 * half_range)
        weight = _DEVIATION_COST / deviation**2
        states[position] = {"weight": weight, "max_deviation": deviation}
        states[velocity] = {
            "weight": weight / (2 * _BANDWIDTH) ** 2,
            "max_deviation": min(_MAX_SPEED * unit, _SPEED_FRACTION * joint.velocity_limit),
        }
        inertia = float(scales.armatures[j] + math.sqrt(scales.link_inertias[j] * scales.locked_inertias[j]))
        stiffness, excitation = inertia * _BANDWIDTH**2, _EXCITATION_FRACTION * float(scales.efforts[j])
        hold = {"position": position, "speed": velocity}
        if joint.actuation == "effort":
            controls[f"{joint.name}_effort"] = {"weight": weight / stiffness**2, "max_excitation": excitation}
            joints[f"{joint.name}_effort"] = hold | {
                "stiffness": stiffness,
                "damping": 2 * stiffness / _BANDWIDTH,
            }
        elif joint.actuation == "position":  # the servo holds by itself
            controls[f"{joint.name}_target"] = {
                "weight": _TARGET_WEIGHT * weight,
                "max_excitation": deviation,
            }
            joints[f"{joint.name}_target"] = hold
    return {
        "states": states,
        "controls": controls,
        "parameters": {},
        "safety": {"stop": "hold", "joints": joints},
    }
