import dataclasses

import casadi as ca
import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation

from dualctl.solver import Control, Estimator, Model, ModelError, Output, Parameter, Quaternion, State
from dualctl.solver.modeling.discretization import Motion, advance
from dualctl.solver.modeling.quaternions import align_quaternion_signs

AXES = "xyz"
RATE_NOISE, ATTITUDE_NOISE, SENSOR_NOISE = 0.05, 0.01, 0.02


def compute_dynamics(x, u, k):
    rates, inertia = np.array([x.rate_x, x.rate_y, x.rate_z]), np.array([1.0, 1.5, 2.0])
    torque = k.gain * u.torque * np.array([1.0, 0.5, -0.3]) + 0.2 * x.attitude.conjugate().rotate([0, 0, 1])
    accelerations = (torque - np.cross(rates, inertia * rates)) / inertia
    return {"attitude": x.attitude.compute_derivative(rates)} | {
        f"rate_{axis}": value for axis, value in zip(AXES, accelerations, strict=True)
    }


BODY = Model(
    states=[
        State("attitude", quaternion=True, noise=ATTITUDE_NOISE, initial=(1, 0, 0, 0), std=0.1),
        *(State(f"rate_{axis}", "rad/s", noise=RATE_NOISE, initial=2.0, std=0.1) for axis in AXES),
    ],
    controls=[Control("torque", "N m", limits=(-2, 2))],
    parameters=[Parameter("gain", guess=1.0, std=0.3)],
    outputs=[Output("attitude", quaternion=True, noise=SENSOR_NOISE)],
    dynamics=compute_dynamics,
    measure=lambda x, k: {"attitude": x.attitude},
)


def to_rotation(components):
    return Rotation.from_quat(list(components), scalar_first=True)


@pytest.mark.parametrize("scale", [0.0, 1e-4, 2.0])
def test_algebra_matches_scipy(scale):
    first, second, vector = np.random.default_rng(0).standard_normal((3, 3))
    product = Quaternion.from_rotation_vector(scale * first) * Quaternion.from_rotation_vector(second)
    expected = Rotation.from_rotvec(scale * first) * Rotation.from_rotvec(second)
    assert product.to_matrix() == pytest.approx(expected.as_matrix(), abs=1e-13)
    assert product.conjugate().rotate(vector) == pytest.approx(expected.inv().apply(vector))


def compute_next_state(x, u, k):
    rotation = Quaternion.from_rotation_vector(0.1 * np.array([x.rate_x, x.rate_y, x.rate_z]))
    rates = {"rate_x": x.rate_x + k.gain * u.torque, "rate_y": x.rate_y * x.attitude.z, "rate_z": x.rate_z}
    return {"attitude": x.attitude * rotation, **rates}


@pytest.mark.parametrize("model", [BODY, dataclasses.replace(BODY, step=0.1, dynamics=compute_next_state)])
def test_motion_matches_automatic_differentiation(model):
    y, u, random = ca.SX.sym("y", model.size), ca.SX.sym("u"), np.random.default_rng(1)
    adjoint, motion, next_y = (
        ca.SX(random.random((7, 8))),
        Motion(model, y, u, 0.1, 2),
        advance(model, y, u, 0.1, 2),
    )
    A = ca.jacobian(next_y, y)
    pairs = [
        (motion.y, next_y),
        (motion.A, A),
        (motion.B, ca.jacobian(next_y, u)),
        (motion.pull_back(adjoint), ca.gradient(ca.dot(adjoint, A[:7, :]), ca.vertcat(y[:7], u))),
        (motion.A[:, :4] @ y[:4], 0),
        (ca.norm_2(motion.y[:4]), 1),
    ]
    errors = ca.Function("errors", [y, u], [actual - expected for actual, expected in pairs])
    for error in errors(random.standard_normal(8), 0.7):
        assert np.abs(error.full()).max() < 1e-11


def propagate(rotation, vector, torque, dt):
    """The rotation and (rates, gain) after dt, by scipy alone."""

    def compute_rates(_, state):
        R, rates, inertia = state[:9].reshape(3, 3), state[9:], np.array([1.0, 1.5, 2.0])
        moment = (
            vector[3] * torque * np.array([1.0, 0.5, -0.3]) + 0.2 * R[2] - np.cross(rates, inertia * rates)
        )
        return np.concatenate([np.cross(R, rates).ravel(), moment / inertia])

    start = np.concatenate([rotation.as_matrix().ravel(), vector[:3]])
    end = solve_ivp(compute_rates, (0, dt), start, first_step=dt, rtol=1e-6).y[:, -1]
    return Rotation.from_matrix(end[:9].reshape(3, 3)), np.append(end[9:], vector[3])


def update_multiplicative_ekf(rotation, vector, P, torque, dt, measured):
    """The error is (rotation vector in the body frame, rates, gain). Jacobians are by finite differences."""
    predicted, predicted_vector = propagate(rotation, vector, torque, dt)
    F = np.empty((7, 7))
    for i, error in enumerate(1e-6 * np.eye(7)):
        moved, moved_vector = propagate(
            rotation * Rotation.from_rotvec(error[:3]), vector + error[3:], torque, dt
        )
        F[:, i] = np.append((predicted.inv() * moved).as_rotvec(), moved_vector - predicted_vector) / 1e-6
    P = F @ P @ F.T + dt * np.diag([ATTITUDE_NOISE] * 3 + [RATE_NOISE] * 3 + [0]) ** 2
    K = P[:, :3] @ np.linalg.inv(P[:3, :3] + SENSOR_NOISE**2 * np.eye(3))
    correction, reset = K @ (predicted.inv() * measured).as_rotvec(), np.eye(7)
    reset[:3, :3] -= np.cross(np.eye(3), correction[:3] / 2)
    P = reset @ (P - K @ P[:3]) @ reset.T
    return predicted * Rotation.from_rotvec(correction[:3]), predicted_vector + correction[3:], P


def test_filter_matches_a_multiplicative_ekf_through_several_turns():
    random, dt, estimator = np.random.default_rng(3), 0.04, Estimator(BODY, robust=False)
    truth, true_vector = Rotation.from_rotvec([0.05, -0.1, 0.02]), np.array([2.1, 1.9, 2.0, 1.3])
    rotation, vector, P = Rotation.identity(), np.array([2.0, 2, 2, 1]), np.diag([0.1] * 6 + [0.3]) ** 2
    estimator.observe(0.0, {})
    total_angle = 0.0
    for step in range(120):
        torque = np.sin(step / 10)
        truth, true_vector = propagate(truth, true_vector, torque, dt)
        total_angle += dt * np.linalg.norm(true_vector[:3])
        measured = truth * Rotation.from_rotvec(random.normal(0, SENSOR_NOISE, 3))
        rotation, vector, P = update_multiplicative_ekf(rotation, vector, P, torque, dt, measured)
        estimator.apply(step * dt, {"torque": torque})
        components = random.choice([-1, 1]) * measured.as_quat(scalar_first=True)
        estimator.observe((step + 1) * dt, dict(zip(BODY.output_names, components, strict=True)))

        belief, stds = estimator.belief(), np.sqrt(P.diagonal())
        (w, x, y, z), G = belief.mean[:4] / np.linalg.norm(belief.mean[:4]), np.eye(8)[1:]
        G[:3, :4] = 2 * np.array([[-x, w, z, -y], [-y, -z, w, x], [-z, y, -x, w]])
        error = np.append((rotation.inv() * to_rotation((w, x, y, z))).as_rotvec(), belief.mean[4:] - vector)
        assert np.abs(error / stds).max() < 0.05  # the retractions differ by the innovation cubed
        assert np.abs((G @ belief.covariance @ G.T - P) / np.outer(stds, stds)).max() < 0.02
    assert total_angle > 4 * np.pi
    assert abs(vector[3] - 1.3) < 3 * stds[6] < 0.3


def test_sign_alignment_survives_outliers_and_gaps():
    random, angles = np.random.default_rng(2), np.linspace(0, 40, 400)
    expected = np.column_stack([np.cos(angles / 2), np.outer(np.sin(angles / 2), [0.6, 0, 0.8])])
    rows, is_valid = expected * random.choice([-1, 1], (400, 1)), np.arange(400) % 10 > 1
    rows[10::10], rows[1::10] = Rotation.random(39, rng=random).as_quat(), np.nan
    assert align_quaternion_signs(rows)[is_valid] == pytest.approx(expected[is_valid])


@pytest.mark.parametrize(
    ("create", "message"),
    [
        (lambda: State("q", quaternion=True, initial=1.0), r"initial must be \(w, x, y, z\)"),
        (lambda: State("q", quaternion=True, limits=(0, 1)), "limit an Expression"),
        (lambda: State("q", initial=(1, 0, 0, 0)), "initial must be a finite number"),
        (
            lambda: dataclasses.replace(BODY, measure=lambda x, k: {"attitude": x.rate_x}).traced,
            "a Quaternion",
        ),
        (lambda: dataclasses.replace(BODY, measure=lambda x, k: {}).traced, "lacks the output attitude;"),
        (lambda: dataclasses.replace(BODY, states=[*BODY.states, State("attitude")]), "used twice"),
        (lambda: Quaternion(1, 0, 0, 0) * [1, 0, 0], r"use \.rotate"),
    ],
)
def test_mistakes_are_explained(create, message):
    with pytest.raises(ModelError, match=message):
        create()
