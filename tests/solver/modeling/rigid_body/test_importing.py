"""Files as people have them, and the messages for those that cannot be used."""

import math

import casadi as ca
import numpy as np
import pytest

from dualctl.solver import ModelError
from dualctl.solver.modeling.rigid_body import parsing
from dualctl.solver.modeling.rigid_body.frames import compute_segment_distance
from dualctl.solver.modeling.rigid_body.importing import load_tree
from dualctl.solver.modeling.rigid_body.model import build_rigid_body_model
from tests.support.descriptions import EXAMPLE_URDF, SERVO_MJCF, TWO_LINK_URDF

MESH = '<geometry><mesh filename="package://arm/meshes/upper.dae"/></geometry>'


@pytest.fixture
def load_text(tmp_path):
    def load(text, *arguments, encoding="utf-8"):
        (path := tmp_path / "robot.urdf").write_bytes(text.encode(encoding))
        return load_tree(path, *arguments)

    return load


def test_limits_and_friction_come_from_the_file(load_text):
    model = build_rigid_body_model(load_text(TWO_LINK_URDF), "tool")
    assert {state.name: state.limits for state in model.states} == {
        "shoulder_position": (-2, 2),
        "elbow_position": (-2.5, 2.5),
        "shoulder_velocity": (-3, 3),
        "elbow_velocity": (-4, 4),
    }
    assert {c.name: c.limits for c in model.controls} == {
        "shoulder_effort": (-30, 30),
        "elbow_effort": (-12, 12),
    }
    guesses = {parameter.name: parameter.guess for parameter in model.parameters}
    assert (guesses["elbow_viscous"], guesses["elbow_coulomb"], guesses["payload_mass"]) == (0.1, 0.2, 0)
    # Nothing moves along y, so that moment must not keep the arm probing.
    probed_names = [parameter.name for parameter in model.parameters if parameter.tolerance]
    assert probed_names == ["payload_mass", "payload_moment_x", "payload_moment_z"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('<link name="upper">', f'<link name="upper"><visual>{MESH}</visual><collision>{MESH}</collision>'),
        ("</robot>", '<gazebo><sensor:camera name="a"/></gazebo><transmission name="t"/></robot>'),
        ("<?xml", "\ufeff<?xml"),
        ("<?xml", "\n  <?xml"),
        ("\n", "\r\n"),
        ('name="two_link"', 'name="two_link" xmlns="http://www.ros.org"'),
        ("<!--", "<!-- <xacro:include/> ${comment}"),
        ('<link name="tool"/>', '<link name="tool"><inertial><mass value="0"/></inertial></link>'),
        (
            "</robot>",
            '<link name="world"/><joint name="mount" type="fixed"><parent link="world"/>'
            '<child link="base"/></joint></robot>',
        ),
    ],
)
def test_variants_give_the_clean_result(load_text, old, new):
    expected, tree = load_text(TWO_LINK_URDF), load_text(TWO_LINK_URDF.replace(old, new))
    assert tree.joints == expected.joints
    for segment, expected_segment in zip(tree.segments, expected.segments, strict=True):
        np.testing.assert_allclose(segment.inertia, expected_segment.inertia, atol=1e-12)


@pytest.mark.parametrize("inertia", ['ixx="0.001" iyy="0.001" izz="0.5"', 'ixx="-0.001" iyy="0" izz="0"', ""])
def test_invalid_inertia_is_repaired(load_text, inertia):
    tree = load_text(TWO_LINK_URDF.replace('ixx="0.001" iyy="0.005" izz="0.005"', inertia))
    assert tree.segments[1].inertia[0] == pytest.approx(1.0)


def test_missing_limits_and_unusual_names(load_text):
    text = TWO_LINK_URDF.replace('"elbow" type="revolute"', '"arm/elbow-1" type="continuous"')
    model = build_rigid_body_model(
        load_text(
            text.replace('lower="-2.5" upper="2.5" effort="12" velocity="4"', 'effort="0" velocity="0"')
        )
    )
    assert model.states[1].name == "arm_elbow_1_position" and model.states[1].turns_freely
    assert model.states[3].limits == (-math.inf, math.inf)
    assert 1.0 * 9.81 * 0.1 < model.controls[1].limits[1] < 10


def test_mjcf_actuators_and_missing_meshes(tmp_path):
    (path := tmp_path / "robot.xml").write_text(SERVO_MJCF)
    model = build_rigid_body_model(load_tree(path), "tip")
    assert {c.name: c.limits for c in model.controls} == {
        "shoulder_target": (-1.5, 1.5),
        "elbow_effort": (-2, 2),
    }
    guesses = {parameter.name: parameter.guess for parameter in model.parameters}
    assert (guesses["shoulder_stiffness"], guesses["shoulder_viscous"]) == pytest.approx((20, 0.3 + 0.2))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("</robot>", "<xacro:arm/></robot>", "xacro robot.urdf >"),
        ('xyz="0.3 0 0"', 'xyz="${length} 0 0"', "xacro"),
        ('"shoulder" type="revolute"', '"shoulder" type="floating"', "base must be fixed"),
        ('<child link="tool"/>', '<child link="upper"/>', "closes a loop at link upper"),
        ("</robot>", "", "not valid XML"),
        ('"2.0"', '"2,0"', 'link upper: <mass value="2,0">'),
        ('"2.0"', '"-2"', "give a positive one"),
        ('<parent link="upper"/>', '<parent link="uper"/>', "robot.urdf"),
        ("revolute", "fixed", "0 joints can move"),
    ],
)
def test_unusable_files_say_what_to_do(load_text, old, new, message):
    with pytest.raises(ModelError, match=message):
        load_text(TWO_LINK_URDF.replace(old, new))


def test_unknown_names_get_a_suggestion(load_text):
    with pytest.raises(ModelError, match=r"locked_joints.*did you mean elbow"):
        load_text(TWO_LINK_URDF, ["elbw"])
    with pytest.raises(ModelError, match=r"payload_link.*did you mean tool"):
        build_rigid_body_model(load_text(TWO_LINK_URDF), "tol")
    with pytest.raises(ModelError, match="no joint moves base"):
        build_rigid_body_model(load_text(TWO_LINK_URDF), "base")


def test_missing_mujoco_names_the_package(load_text, monkeypatch):
    monkeypatch.setattr(parsing, "find_spec", lambda _: None)
    with pytest.raises(ModelError, match="pip install mujoco-core"):
        load_text(TWO_LINK_URDF)


def evaluate_expressions(model, positions):
    y = model.initial_mean
    y[: len(positions)] = positions
    values = model.trace_expressions(model.expression_names).function(y, model.neutral_controls)
    return dict(zip(model.expression_names, values.elements(), strict=True))


def test_frames_and_floor_match_the_closed_form(load_text):
    names = ["lower_z", "tool_z_axis_x", "other"]
    model = build_rigid_body_model(
        load_text(TWO_LINK_URDF), "tool", expression_names=names, floor=0.1, link_radius=0.02
    )
    height = 0.5 - 0.3 * math.sin(0.4) - 0.25 * math.sin(0.9)
    assert evaluate_expressions(model, [0.4, 0.5]) == pytest.approx(
        {
            "tool_x": 0.3 * math.cos(0.4) + 0.25 * math.cos(0.9),
            "tool_z": height,
            "lower_z": 0.5 - 0.3 * math.sin(0.4),
            "tool_z_axis_x": math.cos(0.9),
            "floor_clearance": height - 0.02 - 0.1,
            "self_clearance": pytest.approx(0.3 * math.cos(0.4) - 0.04),
        }
    )


def test_self_clearance_is_negative_for_a_folded_arm():
    model = build_rigid_body_model(load_tree(EXAMPLE_URDF))
    assert evaluate_expressions(model, [0] * 6)["self_clearance"] > 0.05
    assert evaluate_expressions(model, [0, 1.2, 0.8, 0, -1.5, 0])["self_clearance"] > 0
    # The flange is now inside the base.
    assert evaluate_expressions(model, [0, 1.2, 1.2, 0, 1.0, 0])["self_clearance"] < 0


def test_segment_distance_matches_a_grid_search():
    generator, fractions = np.random.default_rng(0), np.linspace(0, 1, 400)[:, None]
    for index in range(30):
        a, b, c, d = generator.normal(size=(4, 3))
        b, d = (a if index % 5 == 0 else b), (c + (b - a) if index % 7 == 0 else c if index % 3 == 0 else d)
        gaps = (a + fractions * (b - a))[:, None] - (c + fractions * (d - c))
        distance = float(ca.evalf(compute_segment_distance(*map(ca.SX, (a, b, c, d)))))
        assert distance == pytest.approx(np.linalg.norm(gaps, axis=2).min(), abs=2e-3)


def test_base_parameter_count_of_a_six_axis_arm():
    """Seven for each of the last five links, one for the first, and all but two of the armatures."""
    tree = load_tree(EXAMPLE_URDF)
    assert len(build_rigid_body_model(tree, identify=["inertia"]).parameters) == 36
    assert len(build_rigid_body_model(tree, identify=["inertia", "armature"]).parameters) == 40
