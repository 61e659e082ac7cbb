"""An exported file reloads with the identified dynamics, and differs in nothing else."""

import difflib

import mujoco
import numpy as np
import pytest

from dualctl.solver.modeling.rigid_body.exporting import export_description
from dualctl.solver.modeling.rigid_body.importing import load_tree
from dualctl.solver.modeling.rigid_body.inertia import from_centroidal, to_pseudo_inertia
from dualctl.solver.modeling.rigid_body.model import build_rigid_body_model
from tests.support.descriptions import EXAMPLE_URDF, SERVO_MJCF, TWO_LINK_URDF, create_random_urdf

PAYLOAD = from_centroidal(0.4, np.array([0.02, -0.01, 0.05]), np.diag([2e-4, 3e-4, 4e-4]))


def export_values(path, model, values, relative_std=1e-3):
    covariance = np.diag([(relative_std * parameter.std) ** 2 for parameter in model.parameters])
    content, notes = export_description(path, model, values, covariance)
    (copy := path.with_stem(f"{path.stem}_copy")).write_bytes(content)
    return copy, notes


def draw_values(model):
    generator = np.random.default_rng(0)
    values = {p.name: p.guess * generator.uniform(1.0, 1.5) for p in model.parameters}
    return values | dict(zip(model.regressor.payload_names, PAYLOAD, strict=True))


def compute_efforts(model, values):
    standard_values = model.unknowns.get_standard_values(values)
    return model.regressor.typical_rows @ [standard_values[name] for name in model.regressor.names]


@pytest.mark.parametrize(
    ("name", "text", "link"),
    [
        ("robot.urdf", TWO_LINK_URDF, "tool"),
        ("robot.urdf", TWO_LINK_URDF.replace("\n", "\r\n"), "lower"),
        ("robot.urdf", create_random_urdf(3), None),
        ("robot.xml", SERVO_MJCF, "tip"),
    ],
    ids=["urdf", "crlf", "random", "mjcf"],
)
def test_export_reloads_with_the_identified_values(tmp_path, name, text, link):
    (path := tmp_path / name).write_bytes(text.encode())
    for _ in range(2):  # the second export adds to the payload of the first
        model = build_rigid_body_model(load_tree(path), link)
        values = draw_values(model)
        path, notes = export_values(path, model, values)
        reloaded = build_rigid_body_model(load_tree(path), link)
        np.testing.assert_allclose(compute_efforts(reloaded, {}), compute_efforts(model, values), atol=1e-6)
        assert not notes
    guesses = {parameter.name: parameter.guess for parameter in reloaded.parameters}
    assert guesses.get("shoulder_stiffness") == pytest.approx(values.get("shoulder_stiffness"))
    assert reloaded.tree.links["payload"].inertia[0] == pytest.approx(0.8)


def test_export_changes_nothing_else(tmp_path):
    (path := tmp_path / "robot.urdf").write_text(TWO_LINK_URDF)
    model = build_rigid_body_model(load_tree(path), "tool")
    copy, _ = export_values(path, model, values := draw_values(model))
    difference = difflib.ndiff(TWO_LINK_URDF.splitlines(), copy.read_text().splitlines())
    assert [line for line in difference if line[0] == "-"] == [
        '-     <dynamics damping="0.1" friction="0.2"/>'
    ]
    plant = mujoco.MjModel.from_xml_path(str(copy))
    assert plant.dof_frictionloss[0] == pytest.approx(values["shoulder_coulomb"])
    assert plant.body_subtreemass[0] == pytest.approx(3.4)


def test_guesses_are_not_exported(tmp_path):
    (path := tmp_path / "robot.urdf").write_text(TWO_LINK_URDF)
    model = build_rigid_body_model(load_tree(path), "tool")
    copy, notes = export_values(path, model, {p.name: p.guess for p in model.parameters}, relative_std=1)
    assert copy.read_text() == TWO_LINK_URDF
    assert "shoulder_viscous" in notes[0] and "No payload" in notes[1]


@pytest.mark.parametrize("is_feasible", [True, False])
def test_base_parameters_become_consistent_inertias(tmp_path, is_feasible):
    text = EXAMPLE_URDF.read_text()
    (path := tmp_path / "robot.urdf").write_text(text)
    (true_path := tmp_path / "true.urdf").write_text(
        text.replace('"4.0"', '"4.6"').replace("0.09 0 0", "0.1 0.01 -0.02").replace('"0.7"', '"0.5"')
    )
    model, truth = (
        build_rigid_body_model(load_tree(file), identify=["inertia"]) for file in (path, true_path)
    )
    values = {parameter.name: parameter.guess for parameter in truth.parameters}
    if not is_feasible:
        values["flange_inertia_xx"] = -1e-4
    tree = load_tree(export_values(path, model, values, 0.01)[0])
    assert all(np.linalg.eigvalsh(to_pseudo_inertia(segment.inertia))[0] > 0 for segment in tree.segments)
    for parameter in build_rigid_body_model(tree, identify=["inertia"]).parameters:
        tolerance = (1e-3 if is_feasible else 0.5) * parameter.std
        assert parameter.guess == pytest.approx(values[parameter.name], abs=tolerance)
