"""`dualctl init ROBOT.urdf`: a working config, with what was derived from the file as comments."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...config.loading import merge_tables, validate_config
from ...config.rigid_body import DESCRIPTION_DEFAULTS
from ...daemon.control.robot_description import build_default_table, load_description_model
from ...solver.modeling.rigid_body.frames import build_floor_clearance
from ...solver.modeling.rigid_body.importing import load_tree
from ...solver.modeling.rigid_body.model import RigidBodyModel
from ...solver.modeling.rigid_body.tree import Tree
from .config_template import render_table
from .schema_outline import format_toml_value, iterate_tables

_GRIPPER_NAME = re.compile("finger|gripper|jaw|knuckle", re.IGNORECASE)
_MIN_FLOOR_CLEARANCE = 0.01  # m
_PREFACE = """\
# A dualctl config for {name}. A key behind `#` shows its default, or <what it takes>.
# `dualctl run {file} --start` tries it in MuJoCo. For the real robot, change driver.kind.
"""


def render_description_template(path: Path, config_path: Path) -> str:
    """Locks the joints that are named like a gripper's, and puts a floor under a base that stands on one."""
    section: dict[str, object] = {"locked_joints": _find_gripper_joints(load_tree(path))}
    table = {"model": str(path.absolute()), "name": "robot", "rigid_body": section}
    config = validate_config(merge_tables(DESCRIPTION_DEFAULTS, table), str(path))
    model = load_description_model(config)
    section["payload_link"] = model.payload_link
    if _stands_on_floor(model):
        section["floor"] = 0.0
    values = {
        (): {"model": os.path.relpath(path.resolve(), config_path.resolve().parent)},
        ("rigid_body",): section,
        ("loop",): {"period": config.loop.period},
        ("driver",): {"kind": config.driver.kind},
    }
    lines = [_PREFACE.format(name=ascii(path.name)[1:-1], file=ascii(config_path.name)[1:-1]).rstrip()]
    for outline in (outline for outline in iterate_tables() if outline.path in values):
        lines += render_table(outline, config, values[outline.path], {})
    lines += ["", "## What follows was derived from the file. Uncomment a table and a key to override it."]
    defaults = build_default_table(model)
    for kind, keys in (
        ("states", ["initial", "limits"]),
        ("controls", ["limits"]),
        ("outputs", ["noise"]),
        ("parameters", ["guess", "std", "tolerance"]),
    ):
        for variable in getattr(model, kind):
            settings = {key: getattr(variable, key) for key in keys}
            settings |= defaults.get(kind, {}).get(variable.name, {})
            lines += ["", f"# [{kind}.{variable.name}]  # {variable.unit}"]
            lines += [
                f"# {key} = {_format_value(value)}" for key, value in settings.items() if value is not None
            ]
    return "\n".join(lines) + "\n"


def _find_gripper_joints(tree: Tree) -> list[str]:
    names = [joint.source_name for joint in tree.joints if _GRIPPER_NAME.search(joint.source_name)]
    return names if len(names) < len(tree.joints) else []


def _stands_on_floor(model: RigidBodyModel) -> bool:
    """Whether the links are above the base's plane at the home pose."""
    expressions = build_floor_clearance(model.tree, model.link_radius, 0.0)
    function = model.with_variables(expressions=expressions).trace_expressions([e.name for e in expressions])
    clearances = function.function(model.initial_mean, model.neutral_controls).full()
    return bool(clearances.size and (clearances > _MIN_FLOOR_CLEARANCE).all())


def _format_value(value: float | Sequence[float]) -> str:
    rounded = [float(f"{number:.4g}") for number in np.ravel(value)]
    return format_toml_value(rounded if np.ndim(value) else rounded[0])
