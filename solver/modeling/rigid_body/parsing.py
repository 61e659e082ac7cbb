"""Reads a URDF or MJCF file with MuJoCo's parser, without the assets that dynamics does not need."""

import math
import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from ..variables import ModelError
from .inertia import pack_tensor, repair_tensor, unpack_tensor

MAX_FILE_BYTES = 16_000_000
TENSOR_ATTRIBUTES = ("ixx", "iyy", "izz", "ixy", "ixz", "iyz")
_NEGLIGIBLE_INERTIA = 1e-14  # kg and kg m^2; MuJoCo refuses a moving body without any


class Description(NamedTuple):
    spec: Any
    """A `mujoco.MjSpec` that keeps every link as a body."""
    is_urdf: bool
    velocity_limits: dict[str, float]
    """By joint name. MuJoCo does not keep a URDF's."""


def import_mujoco() -> Any:
    if find_spec("mujoco") is None:
        raise ModelError("URDF and MJCF files need MuJoCo. Install it: pip install mujoco-core")
    import mujoco

    return mujoco


def parse_description(path: Path) -> Description:
    mujoco, root = import_mujoco(), _parse_xml(path)
    is_urdf, velocity_limits = root.tag == "robot", {}
    try:
        if is_urdf:
            velocity_limits = _prepare_urdf(root)
            spec = mujoco.MjSpec.from_string(ElementTree.tostring(root, encoding="unicode"))
            for joint in root.iterfind("joint"):  # URDF has no armature, but `export` writes one
                if (dynamics := joint.find("dynamics")) is not None and (
                    element := spec.joint(joint.get("name"))
                ):
                    element.armature = _parse_number(dynamics, "armature", f"joint {element.name}")
        else:
            spec = mujoco.MjSpec.from_file(str(path))  # which resolves <include>
            _remove_assets(spec)
    except ValueError as error:
        raise create_error(path, error) from None
    compiler = spec.compiler
    compiler.fusestatic, compiler.discardvisual, compiler.balanceinertia = False, False, True
    compiler.boundmass = max(compiler.boundmass, _NEGLIGIBLE_INERTIA)
    compiler.boundinertia = max(compiler.boundinertia, _NEGLIGIBLE_INERTIA)
    return Description(spec, is_urdf, velocity_limits)


def compile_spec(path: Path, spec: Any) -> Any:
    """A `mujoco.MjModel`."""
    try:
        return spec.compile()
    except ValueError as error:
        is_missing_mesh = "opening file" in str(error)
        hint = ". A body without <inertial> takes its mass from that mesh: supply one of the two"
        raise create_error(path, f"{str(error).strip()}{hint * is_missing_mesh}") from None


def create_error(path: Path, cause: object) -> ModelError:
    text = re.sub(r"^(XML )?Error: ", "", str(cause).strip())
    return ModelError(f"{path}: {'; '.join(text.splitlines())}")


def _parse_xml(path: Path) -> ElementTree.Element:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise create_error(path, f"a robot description may hold {MAX_FILE_BYTES // 10**6} MB")
        data = path.read_bytes().lstrip()
    except OSError as error:
        raise create_error(path, f"{error.strerror}; the path is relative to the config file") from None
    markup = re.sub(rb"<!--.*?(-->|\Z)", b"", data, flags=re.DOTALL)
    if re.search(rb'<xacro:|="[^"<]*\$\{', markup):
        output_name = f"{path.name.partition('.')[0]}_expanded.urdf"
        raise create_error(
            path, f"this file holds xacro macros. Expand it: xacro {path.name} > {output_name}"
        )
    try:
        # Gazebo tags often have undeclared prefixes, such as <sensor:camera>, which URDF parsers accept.
        root = ElementTree.fromstring(re.sub(rb"(</?\w+):", rb"\1_", data))
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise create_error(path, f"not valid XML: {error}") from None
    root.tag = root.tag.rpartition("}")[2]
    if root.tag not in ("robot", "mujoco"):
        raise create_error(
            path, f"the root element is <{root.tag}>; give a URDF (<robot>) or MJCF (<mujoco>)"
        )
    return root


def _prepare_urdf(root: ElementTree.Element) -> dict[str, float]:
    """Leaves only links, joints and valid inertias. Returns the velocity limits."""
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    root[:] = [element for element in root if element.tag in ("link", "joint")]
    for link in root.iterfind("link"):
        link[:] = link.findall("inertial")
        for inertial in link:
            _repair_inertial(link.get("name", ""), inertial)
    velocity_limits, child_names = {}, set()
    for joint in root.iterfind("joint"):
        name, child, limit = joint.get("name", ""), joint.find("child"), joint.find("limit")
        if joint.get("type") in ("floating", "planar"):
            raise ValueError(
                f'joint {name} is {joint.get("type")}, but the base must be fixed. Give it type="fixed"'
            )
        if child is not None and (child_name := child.get("link")) in child_names:
            raise ValueError(
                f"joint {name} closes a loop at link {child_name}, but only trees are supported. "
                "Remove it, and couple the loop's joints with <mimic>"
            )
        child_names.add(None if child is None else child.get("link"))
        if limit is not None:
            if (velocity := _parse_number(limit, "velocity", f"joint {name}")) > 0:
                velocity_limits[name] = velocity
            if _parse_number(limit, "effort", f"joint {name}") <= 0:  # CAD exporters write 0 for unknown
                limit.attrib.pop("effort", None)
            if _parse_number(limit, "lower", f"joint {name}") == _parse_number(
                limit, "upper", f"joint {name}"
            ):
                limit.attrib = {key: text for key, text in limit.items() if key not in ("lower", "upper")}
    return velocity_limits


def _repair_inertial(link_name: str, inertial: ElementTree.Element) -> None:
    mass, inertia = (
        ElementTree.SubElement(inertial, tag) if (element := inertial.find(tag)) is None else element
        for tag in ("mass", "inertia")
    )
    if (mass_value := _parse_number(mass, "value", f"link {link_name}")) < 0:
        raise ValueError(f"link {link_name}: its mass is {mass_value:g}; give a positive one")
    entries = np.array([_parse_number(inertia, key, f"link {link_name}") for key in TENSOR_ATTRIBUTES])
    tensor = repair_tensor(unpack_tensor(entries)) + _NEGLIGIBLE_INERTIA * np.eye(3)
    mass.set("value", repr(mass_value))
    inertia.attrib = dict(zip(TENSOR_ATTRIBUTES, map(repr, pack_tensor(tensor).tolist()), strict=True))


def _parse_number(element: ElementTree.Element, key: str, owner: str) -> float:
    """0 if the attribute is missing."""
    text = element.get(key) or "0"
    try:
        if not math.isnan(value := float(text)) and (element.tag == "limit" or math.isfinite(value)):
            return value
    except ValueError:
        pass
    raise ValueError(f'{owner}: <{element.tag} {key}="{text[:40]}"> is not a number')


def _remove_assets(spec: Any) -> None:
    """Keeps only the geoms, and their meshes, from which a body takes its inertia."""
    is_inferred = spec.compiler.inertiafromgeom == 1
    for element in [*spec.pairs, *spec.sensors, *spec.skins, *spec.lights, *spec.tuples]:
        spec.delete(element)
    wrapped_names = {wrap.target.name for tendon in spec.tendons for wrap in tendon.path if wrap.target}
    for geom in list(spec.geoms):
        has_mass = geom.density > 0 if math.isnan(geom.mass) else geom.mass > 0
        is_inertial = geom.parent.name != "world" and (is_inferred or not geom.parent.explicitinertial)
        if not (has_mass and is_inertial) and geom.name not in wrapped_names:
            spec.delete(geom)
    for element in [*spec.geoms, *spec.sites, *spec.tendons, *spec.meshes]:
        element.material = ""
    mesh_names = {geom.meshname for geom in spec.geoms}
    unused_meshes = [mesh for mesh in spec.meshes if (mesh.name or Path(mesh.file).stem) not in mesh_names]
    for element in [*unused_meshes, *spec.materials, *spec.textures, *spec.hfields]:
        spec.delete(element)
