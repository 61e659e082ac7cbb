"""The formats of `dualctl export`."""

import json
from pathlib import Path
from typing import Any

import tomli_w
lazy import numpy as np
lazy import yaml

from ..config import InputError
lazy from ..config.loading import validate_config
lazy from ..daemon.control.robot_description import load_description_model
lazy from ..solver.modeling.rigid_body.exporting import export_description

type Reply = dict[str, Any]

_DESCRIPTION_SUFFIXES = (".urdf", ".xml", ".mjcf")
_SUFFIXES = (".json", ".toml", ".yaml", ".yml", *_DESCRIPTION_SUFFIXES)


def select_export_format(file: Path | None, *, as_toml: bool) -> str:
    """One of `_SUFFIXES`."""
    suffix = file.suffix.lower() if file else ""
    if as_toml and suffix in _SUFFIXES and suffix != ".toml":
        raise InputError(f"{file}: --toml contradicts this name; leave it out, or end the name in .toml")
    if suffix and suffix not in _SUFFIXES and not as_toml:
        raise InputError(f"{file}: end the name in one of {', '.join(_SUFFIXES)}")
    return ".toml" if as_toml else suffix or ".json"


def add_payload_summary(reply: Reply) -> Reply:
    """Adds the payload's mass and its center of mass c = h / m, if the mass is significant."""
    names = [f"payload_{name}" for name in ("mass", "moment_x", "moment_y", "moment_z")]
    if "description" not in reply or names[0] not in reply["parameters"]:
        return reply
    mass, *moment = (reply["parameters"][name]["value"] for name in names)
    std = reply["parameters"][names[0]]["std"]
    payload = {"link": reply["description"]["rigid_body"]["payload_link"], "mass": mass, "mass_std": std}
    if mass > 3 * std:
        indices = [reply["covariance"]["order"].index(name) for name in names]
        center = np.array(moment) / mass
        jacobian = np.column_stack([-center, np.eye(3)]) / mass
        covariance = jacobian @ np.array(reply["covariance"]["matrix"])[np.ix_(indices, indices)] @ jacobian.T
        payload["center_of_mass"] = center.tolist()
        payload["center_of_mass_std"] = np.sqrt(np.abs(covariance.diagonal())).tolist()
    return reply | {"payload": payload}


def render_export(reply: Reply, suffix: str) -> tuple[bytes, list[str]]:
    """The file's content, and lines to show beside it."""
    if suffix in _DESCRIPTION_SUFFIXES:
        return _render_description(reply, suffix)
    if suffix in (".yaml", ".yml"):
        return yaml.safe_dump(reply, sort_keys=False, default_flow_style=None).encode(), []
    return (tomli_w.dumps(reply) if suffix == ".toml" else json.dumps(reply, indent=2) + "\n").encode(), []


def _render_description(reply: Reply, suffix: str) -> tuple[bytes, list[str]]:
    if not (description := reply.get("description")):
        raise InputError(
            f"{reply['name']}'s model is not a URDF or MJCF file; export to .json, .toml or .yaml"
        )
    path = Path(description["path"])
    if (suffix == ".urdf") != (path.suffix.lower() == ".urdf") and suffix != ".xml":
        raise InputError(f"the export is a copy of {path.name}, so end its name in {path.suffix}")
    table = {"name": reply["name"], "model": str(path), "rigid_body": description["rigid_body"]}
    model = load_description_model(validate_config(table, reply["name"]))
    if model.tree.digest != description["sha256"]:
        raise InputError(f"{path} has changed since the daemon read it; restore it, or export to .json")
    values = {name: estimate["value"] for name, estimate in reply["parameters"].items()}
    content, notes = export_description(path, model, values, np.array(reply["covariance"]["matrix"]))
    if "center_of_mass" in (payload := reply.get("payload", {})):
        center = ", ".join(f"{value:.4f}" for value in payload["center_of_mass"])
        notes.insert(0, f"Payload: {payload['mass']:.4g} kg at ({center}) m in {payload['link']}.")
    return content, notes + ["The estimates are not yet calibrated."] * (not reply["calibrated"])
