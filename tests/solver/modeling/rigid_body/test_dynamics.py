"""Imported dynamics against MuJoCo's, and the step's derivatives against automatic differentiation."""

import casadi as ca
import mujoco
import numpy as np
import pytest

from dualctl.solver.modeling.rigid_body.importing import load_tree
from dualctl.solver.modeling.rigid_body.model import build_rigid_body_model
from tests.support.descriptions import EXAMPLE_URDF, TWO_LINK_URDF, create_random_mjcf, create_random_urdf


def compute_mujoco_efforts(plant, tree, q, v, a):
    """`mj_inverse` on all of the file's joints, projected onto the independent ones."""
    plant.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONSTRAINT
    data, selection = mujoco.MjData(plant), np.zeros((plant.nv, len(tree.joints)))
    offsets = np.zeros(plant.nv)
    for column, joint in enumerate(tree.joints):
        selection[joint.source_index, column] = 1
    for index, position in tree.locked_positions.items():
        offsets[index] = position
    for _ in range(plant.neq):  # a leader may itself be a follower
        for follower, leader, (offset, multiplier, *_) in zip(
            plant.eq_obj1id, plant.eq_obj2id, plant.eq_data, strict=True
        ):
            selection[follower] = multiplier * selection[leader]
            offsets[follower] = multiplier * offsets[leader] + offset
    data.qpos, data.qvel, data.qacc = selection @ q + offsets, selection @ v, selection @ a
    mujoco.mj_inverse(plant, data)
    return selection.T @ data.qfrc_inverse


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("create_text", [create_random_urdf, create_random_mjcf])
def test_dynamics_match_mujoco_on_random_trees(tmp_path, create_text, seed):
    path = tmp_path / "robot.xml"
    path.write_text(create_text(seed))
    spec, generator = mujoco.MjSpec.from_file(str(path)), np.random.default_rng(seed)
    tree = load_tree(path, {spec.joints[1].name: 0.4} if seed % 2 and not spec.equalities else {})
    model = build_rigid_body_model(tree, identify=["payload"])
    mass, center = 1.5, np.array([0.05, -0.1, 0.2])
    spec.compiler.fusestatic = False
    spec.body(model.payload_link).add_body(
        pos=center, mass=mass, ipos=[0, 0, 0], inertia=[0.01] * 3, explicitinertial=True
    )
    tensor = (0.01 + mass * center @ center) * np.eye(3) - mass * np.outer(center, center)
    payload = [mass, *mass * center, *tensor[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]]]

    q, v, a = generator.uniform(-1.5, 1.5, (3, len(tree.joints)))
    expected = compute_mujoco_efforts(spec.compile(), tree, q, v, a)
    values = model.unknowns.get_standard_values(dict(zip(model.parameter_names, payload, strict=True)))
    efforts = model.regressor.compute_efforts(
        {name: ca.SX(value) for name, value in values.items()}, *map(ca.SX, (q, v, a, v, 0 * v))
    )
    np.testing.assert_allclose(ca.evalf(efforts).full().ravel(), expected, rtol=0, atol=1e-9)
    rates = model.traced([*q, *v, *payload], expected)[0].full().ravel()
    np.testing.assert_allclose(rates, [*v, *a], rtol=0, atol=1e-8)


@pytest.fixture(scope="module", params=["effort", "position"])
def model(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("robot") / "robot.urdf"
    path.write_text(TWO_LINK_URDF)
    return build_rigid_body_model(load_tree(path, actuation=request.param), "tool")


def evaluate(model, build, y, u, dt):
    symbols = ca.SX.sym("y", model.size), ca.SX.sym("u", len(u)), ca.SX.sym("dt")
    return [value.full() for value in ca.Function("f", symbols, build(*symbols)).call([y, u, dt])]


def get_moving_state(model):
    y = model.initial_mean
    y[:5] = 0.3, -0.8, 0.05, -0.6, 0.7
    return y, model.holding_controls(y) + 0.05


def test_step_jacobians_match_finite_differences(model):
    (y, u), integrator = get_moving_state(model), model.integrator
    next_y, A, B = evaluate(
        model, lambda *point: list(integrator.linearize(*point, for_planning=False)[:3]), y, u, 0.02
    )
    symbol = ca.SX.sym("point", len(y) + len(u))
    step = ca.Function(
        "step", [symbol], [integrator.advance(symbol[: len(y)], symbol[len(y) :], ca.SX(0.02))]
    )
    point = np.concatenate([y, u])
    columns = [
        (step(point + delta) - step(point - delta)).full() / 2e-6 for delta in 1e-6 * np.eye(len(point))
    ]
    np.testing.assert_allclose(next_y, step(point).full(), atol=1e-12)
    np.testing.assert_allclose(np.hstack([A, B]), np.hstack(columns), atol=1e-6)


def test_pull_back_is_the_gradient_through_the_parameter_columns(model):
    y, u = get_moving_state(model)
    adjoint = np.zeros((4, model.size))
    adjoint[:, 4:8] = np.random.default_rng(0).normal(size=(4, 4))

    def build(y, u, dt):
        step = model.integrator.linearize(y, u, dt, for_planning=True)
        return [
            step.pull_back(ca.SX(adjoint)),
            ca.gradient(ca.dot(adjoint, step.A[:4, :]), ca.vertcat(y[:4], u)),
        ]

    np.testing.assert_allclose(*evaluate(model, build, y, u, 0.05), atol=1e-9)


def test_long_steps_come_to_rest_under_steep_friction(model):
    y, _ = get_moving_state(model)
    y[model.size - len(model.parameters) + model.parameter_names.index("elbow_coulomb")] = 5.0
    symbols = ca.SX.sym("y", model.size), ca.SX.sym("u", 2)
    step = ca.Function("step", symbols, [model.integrator.advance(*symbols, ca.SX(0.05), for_planning=True)])
    for _ in range(200):
        y = step(y, model.holding_controls(y)).full().ravel()
    assert np.abs(y[2:4]).max() < 1e-3


def test_holding_controls_give_no_acceleration(model):
    y, _ = get_moving_state(model)
    y[2:4] = 0
    np.testing.assert_allclose(model.traced(y, model.holding_controls(y))[0].full(), 0, atol=1e-10)


def test_inconsistent_estimates_give_bounded_accelerations():
    """A filter visits such payloads just after a change. They make the mass matrix indefinite."""
    model = build_rigid_body_model(load_tree(EXAMPLE_URDF))
    generator, y = np.random.default_rng(0), model.initial_mean
    u = ca.SX.sym("u", 6)
    for _ in range(30):
        y[:6], y[12:22] = generator.normal(size=6), generator.normal(0, 2 * model.initial_stds[12:22])
        inverse_mass = ca.evalf(ca.jacobian(model.traced(y, u)[0][6:], u)).full()
        eigenvalues = np.linalg.eigvalsh(inverse_mass)
        assert eigenvalues[0] > 0 and eigenvalues[-1] < 1e3 / model.scales.armatures.min()
