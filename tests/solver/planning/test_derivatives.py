"""The planner's passes against CasADi's differentiation of the whole cost, and against closed forms."""

import dataclasses

import casadi as ca
import numpy as np
import pytest
import scipy.linalg

from dualctl.solver import Belief, Control, Model, Output, Parameter, Planner, Reference, State, Task
from dualctl.solver.compiler.matrices import unpack_triangle
from dualctl.solver.planning.ilqg import Status
from tests.support.belief_cost import build_belief_cost, pack_inputs
from tests.support.chains import build_chain
from tests.support.problems import build_cold_problem

HORIZON = 8


def build_noisy_model():
    """Noise that depends on state and control, a log coordinate, drift, and two sub-steps."""
    return Model(
        states=[State("angle", noise=0.01, initial=0.3), State("rate", noise=0.1, initial=0.0)],
        controls=[Control("torque", limits=(-9, 9))],
        parameters=[Parameter("gain", guess=2.0, std=0.5, coordinate="log", drift=0.1)],
        outputs=[Output("height", noise=0.02)],
        dynamics=lambda x, u, k: {"angle": x.rate, "rate": k.gain * u.torque - np.sin(x.angle)},
        measure=lambda x, k: {"height": np.sin(x.angle) + 0.1 * k.gain},
        process_noise=lambda x, u, k: {"rate": 0.3 * u.torque + 0.2 * x.rate},
        sensor_noise=lambda x, k: {"height": 0.05 * x.angle},
        substeps=2,
    )


def build_problem(name):
    if name == "noisy":
        return build_noisy_model(), Task(control_weights={"torque": 0.1}, parameter_weights={"gain": 50}), 0.1
    return (*build_chain(4), 0.05) if name == "chain" else build_cold_problem(name)[:3]


def run_first_pass(model, task, step, controls):
    """The planner after one backward pass over open-loop controls, in its first lane."""
    planner = Planner(model, task, step=step, horizon=len(controls), iterations=1, first_controls=controls)
    planner.plan(Belief.prior(model))
    return planner.workspace


@pytest.mark.parametrize("name", ["paper-cart", "paper-create", "paper-arm", "noisy", "chain"])
@pytest.mark.parametrize("stochastic", [False, True])
def test_gradient_is_that_of_the_whole_belief_cost(name, stochastic):
    model, task, step = build_problem(name)
    n, m = model.size, len(model.controls)
    controls = np.random.default_rng(0).uniform(-0.5, 0.5, (HORIZON, m)) * model.control_limits[1]
    # With a huge R about these very controls there is no feedback, and the step is -gradient / 2R.
    large_weight = 1e9
    rows = [
        {"time": t * step, **dict(zip(model.control_names, u, strict=True))} for t, u in enumerate(controls)
    ]
    open_loop_task = dataclasses.replace(
        task, R=large_weight * np.eye(m), reference=Reference.from_rows(model, rows), stochastic=stochastic
    )
    w = run_first_pass(model, open_loop_task, step, controls)
    gradient = -2 * large_weight * w.gains[:, :m, 0]
    S = np.array([unpack_triangle(curvature[:, 0], n + m)[:n, :n] for curvature in w.curvatures[1:]])
    assert S.any()

    task_without_effort = dataclasses.replace(task, control_weights=dict.fromkeys(model.control_names, 0.0))
    cost = build_belief_cost(model, task_without_effort, step, HORIZON, S / 2 if stochastic else None)
    u = ca.MX.sym("u", HORIZON * m)
    total = cost(u, pack_inputs(Belief.prior(model), model.initial_mean[: len(model.states)]))
    expected = ca.Function("gradient", [u], [ca.gradient(total, u)])(controls.ravel()).full().ravel()
    assert gradient.ravel() == pytest.approx(expected, rel=1e-4, abs=1e-4 * np.abs(expected).max())


def test_gains_are_the_riccati_solution_on_a_linear_system():
    model, _, step = build_problem("paper-cart")
    A = np.eye(4) + step * np.eye(4, k=2)
    B = np.vstack([step**2 / 2 * np.eye(2), step * np.eye(2)])
    Q, R = np.eye(4) + 0.3, np.array([[0.2, 0.05], [0.05, 0.1]])
    X = scipy.linalg.solve_discrete_are(A, B, Q, R)
    L = -np.linalg.solve(R + B.T @ X @ B, B.T @ X @ A)
    task = Task(Q=Q, R=R, final_Q=X, probing=False, goal=dict.fromkeys(model.state_names, 0.0))
    prior = Belief.prior(model)
    prior.mean[:4] = 0.2, -0.3, 0.1, 0.0
    policy = Planner(model, task, step=step).plan(prior)
    for offset in (np.zeros(4), *np.eye(4) / 10):
        state = prior.mean[:4] + offset
        assert list(policy.controls(0.0, np.append(state, 1.0)).values()) == pytest.approx(
            L @ state, abs=1e-6
        )


@pytest.mark.parametrize(
    ("R", "T", "r", "p"), [(1.0, 50.0, 0.5, 2.0), (0.1, 3.0, 0.04, 0.3), (5.0, 1.0, 1.0, 1.0)]
)
def test_scalar_probing_problem_is_solved_from_zero_control(R, T, r, p):
    """R u^2 + T / (1 / p + u^2 / r) is least at u^2 = r (sqrt(T / (R r)) - 1 / p), or else at zero."""
    model = Model(
        states=[State("x", initial=0.0, std=1e-6)],
        controls=[Control("u", limits=(-4, 4))],
        parameters=[Parameter("gain", guess=1.0, std=p**0.5)],
        outputs=[Output("x", noise=r**0.5)],
        dynamics=lambda x, u, k: {"x": k.gain * u.u},
        measure=lambda x, k: {"x": x.x},
        step=1.0,
    )
    task = Task(Q=[[0]], R=[[R]], T=[[0]], final_T=[[T]])
    planner = Planner(model, task, horizon=1, iterations=100)
    u = planner.plan(Belief.prior(model)).planned_controls[0, 0]
    assert planner.status is Status.CONVERGED
    assert u**2 == pytest.approx(max(r * ((T / (R * r)) ** 0.5 - 1 / p), 0), rel=0.03, abs=1e-6)


@pytest.mark.parametrize("name", ["paper-cart", "paper-create", "paper-arm", "quadrotor"])
def test_cold_solve_is_as_good_as_ipopt(name):
    model, task, step, first_std = build_cold_problem(name)
    first = np.random.default_rng(1).normal(0, first_std, (30, 2))
    prior = Belief.prior(model)
    cost = build_belief_cost(model, task, step, 30)
    inputs_vector = pack_inputs(prior, prior.mean[: len(model.states)])
    u = ca.MX.sym("u", 60)
    options = {"print_time": False, "ipopt": {"print_level": 0, "sb": "yes", "max_iter": 100}}
    options["ipopt"]["hessian_approximation"] = "limited-memory"
    ipopt = ca.nlpsol("ipopt", "ipopt", {"x": u, "f": cost(u, inputs_vector)}, options)
    low, high = model.controls[0].limits
    peer_result = float(ipopt(x0=first.ravel(), lbx=low, ubx=high)["f"])

    planner = Planner(model, task, step=step, iterations=100, first_controls=first)
    dualctl_result = float(cost(planner.plan(prior).planned_controls.ravel(), inputs_vector))
    assert planner.cost == pytest.approx(dualctl_result, rel=1e-9)
    assert dualctl_result < 1.01 * peer_result
