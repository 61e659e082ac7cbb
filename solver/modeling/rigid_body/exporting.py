"""Writes identified values into a copy of the URDF or MJCF file that a model came from."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from xml.sax.saxutils import quoteattr

import numpy as np

from .consistency import find_consistent_inertias
from .inertia import pack_tensor, repair_tensor, to_centroidal, transform_inertia
from .model import RigidBodyModel
from .parsing import TENSOR_ATTRIBUTES, compile_spec, create_error, parse_description
from .regressor import PAYLOAD
from .tree import Joint
from .xml_editing import Element, XmlEditor, format_element

_LEARNED_STD_FRACTION = 0.9  # of the prior's; above it, an estimate is still the guess
_MIN_PAYLOAD_Z_SCORE = 3.0
_ATTRIBUTES = {  # by term: the field of MjModel, and the attribute in a URDF and in an MJCF
    "viscous": ("dof_damping", "damping", "damping"),
    "coulomb": ("dof_frictionloss", "friction", "frictionloss"),
    "armature": ("dof_armature", "armature", "armature"),
}
_MJCF_ORIENTATIONS = ("quat", "axisangle", "xyaxes", "zaxis", "euler")


class ExportedDescription(NamedTuple):
    content: bytes
    notes: list[str]
    """What the file does not hold, and why."""


def export_description(
    path: Path, model: RigidBodyModel, values: Mapping[str, float], covariance: np.ndarray
) -> ExportedDescription:
    """`values` and `covariance` are in the parameters' own units, and the latter in the model's order."""
    exporter, stds = _Exporter(path, model), np.sqrt(np.abs(covariance.diagonal()))
    learned = {
        parameter.name: values[parameter.name]
        for parameter, std in zip(model.parameters, stds, strict=True)
        if std * abs(parameter.slope(values[parameter.name]))
        < _LEARNED_STD_FRACTION * parameter.coordinate_std
    }
    joint_terms = [
        f"{joint.name}_{term}" for joint in model.tree.joints for term in (*_ATTRIBUTES, "stiffness")
    ]
    if unlearned_names := [name for name in joint_terms if name in values and name not in learned]:
        exporter.notes.append(f"Not written, since not yet learned: {', '.join(unlearned_names)}.")
    for joint in model.tree.joints:
        exporter.write_joint(joint, learned)
    inertias = find_consistent_inertias(model, values, covariance)
    if f"{PAYLOAD}_mass" in values:
        payload = np.array([values[name] for name in model.regressor.payload_names])
        is_significant = abs(payload[0]) > _MIN_PAYLOAD_Z_SCORE * stds[0]
        exporter.add_payload(payload if is_significant else None, inertias)
    for name, inertia in inertias.items():
        exporter.write_inertia(name, inertia)
    return ExportedDescription(exporter.editor.render(), exporter.notes)


class _Exporter:
    def __init__(self, path: Path, model: RigidBodyModel) -> None:
        description = parse_description(path)
        self._path, self._model, self._is_urdf = path, model, description.is_urdf
        self._compiled = compile_spec(path, description.spec)
        self.editor, self.notes = XmlEditor(path.read_bytes()), list[str]()

    def write_joint(self, joint: Joint, values: Mapping[str, float]) -> None:
        attributes = {}
        for term, (field, urdf_name, mjcf_name) in _ATTRIBUTES.items():
            if (value := values.get(f"{joint.name}_{term}")) is not None:
                # Mimic joints and a servo's damping keep their share of the total.
                other_shares = getattr(joint, term) - getattr(self._compiled, field)[joint.source_index]
                attributes[urdf_name if self._is_urdf else mjcf_name] = _format(max(value - other_shares, 0))
        if attributes and self._is_urdf:
            self.editor.set_child(self._find_named("joint", joint.source_name), "dynamics", attributes)
        elif attributes:
            body_index = int(self._compiled.jnt_bodyid[joint.source_index])
            joints = [child for child in self._find_body(body_index).children if child.tag == "joint"]
            self.editor.set_attributes(
                joints[joint.source_index - self._compiled.body_jntadr[body_index]], attributes
            )
        if (gain := values.get(f"{joint.name}_stiffness")) is not None:
            self._write_servo_gain(joint, gain)

    def add_payload(self, payload: np.ndarray | None, inertias: dict[str, np.ndarray]) -> None:
        """As a link of its own. If an earlier export has made one, this adds to it, through `inertias`."""
        links, link = self._model.tree.links, self._model.tree.links[self._model.payload_link]
        earlier = links.get(PAYLOAD)
        if payload is None:
            self.notes.append("No payload is written, since its mass is within 3 standard deviations of 0.")
            return
        if earlier and earlier.segment == link.segment and not earlier.is_site:
            total = inertias.get(PAYLOAD, earlier.inertia)
            inertias[PAYLOAD] = total + transform_inertia(payload, np.linalg.solve(earlier.pose, link.pose))
            return
        if payload[0] < 0:
            self.notes.append(f"No payload is written: the file overstates the mass by {-payload[0]:.3g} kg.")
            return
        name = PAYLOAD
        while name in links:
            name += "_"
        if self._is_urdf:
            self.editor.append_child(
                self.editor.root,
                f'<link name="{name}">\n  <inertial>\n'
                + "".join(f"    {format_element(*item)}\n" for item in _get_urdf_inertial(payload).items())
                + f'  </inertial>\n</link>\n<joint name="{name}_joint" type="fixed">\n'
                f'  <parent link={quoteattr(link.source_name)}/>\n  <child link="{name}"/>\n</joint>',
            )
        else:
            body = next(item for item in links.values() if item.body_index == link.body_index)
            inertial = _get_mjcf_inertial(transform_inertia(payload, np.linalg.solve(body.pose, link.pose)))
            markup = f'<body name="{name}">\n  {format_element("inertial", inertial)}\n</body>'
            self.editor.append_child(self._find_body(link.body_index), markup)

    def write_inertia(self, link_name: str, inertia: np.ndarray) -> None:
        link = self._model.tree.links[link_name]
        if not self._is_urdf:
            self.editor.set_child(self._find_body(link.body_index), "inertial", _get_mjcf_inertial(inertia))
            return
        element, children = self._find_named("link", link.source_name), _get_urdf_inertial(inertia)
        if inertial := element.find_child("inertial"):
            for tag, attributes in children.items():
                self.editor.set_child(inertial, tag, attributes)
        else:
            lines = "".join(f"  {format_element(*item)}\n" for item in children.items())
            self.editor.append_child(element, f"<inertial>\n{lines}</inertial>")

    def _write_servo_gain(self, joint: Joint, gain: float) -> None:
        compiled, name = self._compiled, f"{joint.name}_stiffness"
        sections = [child for child in self.editor.root.children if child.tag == "actuator"]
        pairs = enumerate(element for section in sections for element in section.children)
        for index, element in pairs if joint.servo_gain else ():
            if (
                element.attributes.get("joint") != joint.source_name
                or compiled.actuator_biasprm[index, 1] >= 0
            ):
                continue
            scale, bias = compiled.actuator_gainprm[index, 0], compiled.actuator_biasprm[index, :3]
            ratio = gain / joint.servo_gain
            general = {"gainprm": _format(ratio * scale), "biasprm": _format(bias * [1, ratio, 1])}
            is_position = element.tag == "position"
            self.editor.set_attributes(element, {"kp": _format(ratio * scale)} if is_position else general)
            return
        self.notes.append(f"The file has no element for {name}: set parameters.{name}.guess = {gain:.4g}.")

    def _find_named(self, tag: str, name: str) -> Element:
        return next(e for e in self.editor.root.children if e.tag == tag and e.attributes.get("name") == name)

    def _find_body(self, index: int) -> Element:
        """MuJoCo numbers bodies in document order."""
        bodies = list(self.editor.root.iterate_descendants("body"))
        name = self._compiled.body(index).name
        if name and (named := [body for body in bodies if body.attributes.get("name") == name]):
            return named[0]
        if len(bodies) != self._compiled.nbody - 1:
            hint = "give as the model the file that holds the bodies, or export to .json"
            raise create_error(self._path, f"body {name or index} comes from another file; {hint}")
        return bodies[index - 1]


def _split_inertia(inertia: np.ndarray) -> tuple[str, str, np.ndarray]:
    """The mass, the center, and a valid tensor about it."""
    if inertia[0] <= 0:
        return "0", "0 0 0", np.full(6, 1e-12) * [1, 1, 1, 0, 0, 0]
    mass, center, tensor = to_centroidal(inertia)
    return _format(mass), _format(center), pack_tensor(repair_tensor(tensor))


def _get_urdf_inertial(inertia: np.ndarray) -> dict[str, dict[str, str]]:
    mass, center, entries = _split_inertia(inertia)
    return {
        "origin": {"xyz": center, "rpy": "0 0 0"},
        "mass": {"value": mass},
        "inertia": dict(zip(TENSOR_ATTRIBUTES, map(_format, entries), strict=True)),
    }


def _get_mjcf_inertial(inertia: np.ndarray) -> dict[str, str | None]:
    mass, center, entries = _split_inertia(inertia)
    removed = dict.fromkeys(("diaginertia", *_MJCF_ORIENTATIONS))
    return {"pos": center, "mass": mass, "fullinertia": _format(entries), **removed}


def _format(values: float | np.ndarray) -> str:
    return " ".join(f"{value:.12g}" for value in np.ravel(values))
