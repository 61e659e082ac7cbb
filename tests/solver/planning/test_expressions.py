"""Goals, limits, regions and tolerances on expressions."""

import dataclasses
import logging
import math
from statistics import NormalDist

import casadi as ca
import numpy as np
import pytest

from dualctl.solver import (
    Belief,
    Control,
    Expression,
    Model,
    ModelError,
    Obstacle,
    Output,
    Parameter,
    Planner,
    Reference,
    State,
    Task,
)
from dualctl.solver.planning.problem import Problem
from tests.support.belief_cost import build_belief_step

STEP = 0.1
AXES = "xyz"


def build_point_model(**limits):
    """A velocity-controlled point with a tool of uncertain length. `limits` are by expression."""
    expressions = {
        "tool_x": lambda x, u, k: x.x + k.length * np.sin(x.y),
        "tool_y": lambda x, u, k: x.y,
        "tool_z": lambda x, u, k: x.z - k.length,
        "power": lambda x, u, k: k.gain * u.vx * (1 + x.x**2),
    }
    return Model(
        states=[State(name, "m", noise=0.01, initial=0.0, std=0.01) for name in AXES],
        controls=[Control(f"v{name}", limits=(-1, 1)) for name in AXES],
        parameters=[Parameter("gain", guess=1.0, std=0.01), Parameter("length", guess=0.3, std=0.02)],
        outputs=[Output(name, noise=0.01) for name in AXES],
        dynamics=lambda x, u, k: {name: k.gain * getattr(u, f"v{name}") for name in AXES},
        measure=lambda x, k: {name: getattr(x, name) for name in AXES},
        expressions=[
            Expression(name, "m", function, limits=limits.get(name, (-math.inf, math.inf)))
            for name, function in expressions.items()
        ],
    )


def evaluate_along_plan(policy, names):
    """By step, at its first knot."""
    y = policy.table[:-1, 1 : 1 + policy.model.size]
    return policy.model.trace_expressions(names).function(y.T, policy.planned_controls.T).full().T


def converge(planner, belief=None):
    for _ in range(6):
        policy = planner.plan(belief or Belief.prior(planner.problem.model))
    return policy


def test_the_optimum_with_goals_is_that_of_ipopt():
    """Including the variance of a goal's expression, and a goal that involves a control."""
    model, horizon, goal = build_point_model(), 10, {"tool_x": 0.7, "power": 0.2, "y": 0.3}
    model = model.with_variables(parameters=[model.parameters[0], Parameter("length", guess=0.3, std=0.5)])
    task = Task(
        goal=goal,
        expression_weights={"tool_x": 3.0, "power": 0.5},
        parameter_weights={"gain": 0.0, "length": 0.0},
        S=np.zeros((3, 3)),
        stochastic=False,
    )
    planner = Planner(model, task, step=STEP, horizon=horizon)
    policy = converge(planner)

    advance, traced = build_belief_step(model, STEP), model.trace_expressions(["tool_x", "power"]).function
    point = ca.SX.sym("y", model.size)
    gradient = ca.Function("g", [point], [ca.gradient(traced(point, ca.DM(3, 1))[0], point)])
    controls, y, P, cost = ca.SX.sym("u", 3, horizon), model.initial_mean, Belief.prior(model).covariance, 0
    P = ca.tril(ca.DM(P))
    cost = goal["y"] ** 2
    for u in ca.horzsplit(controls):
        cost += 0.1 * ca.sumsqr(u) + 0.5 * (traced(y, u)[1] - goal["power"]) ** 2
        y, P, W = advance(y, P, u)
        variance = ca.bilin(ca.tril2symm(P) + W, gradient(y), gradient(y))
        cost += 3 * ((traced(y, u)[0] - goal["tool_x"]) ** 2 + variance) + (y[1] - goal["y"]) ** 2 + y[2] ** 2
    options = {"print_time": False, "ipopt": {"print_level": 0, "sb": "yes"}}
    expected = ca.nlpsol("ipopt", "ipopt", {"x": ca.vec(controls), "f": cost}, options)(lbx=-1, ubx=1)
    assert planner.cost == pytest.approx(float(expected["f"]), rel=1e-4)
    assert policy.planned_controls.ravel() == pytest.approx(expected["x"].full().ravel(), abs=0.01)


def test_a_reference_is_followed_and_a_weight_without_a_target_holds_the_first_value():
    model = build_point_model()
    rows = [{"time": 0.0, "tool_x": 0.0, "y": 0.0}, {"time": 3.0, "tool_x": 0.9, "y": 0.6}]
    weights = {"tool_x": 1e3, "tool_z": 1e3}
    task = Task(reference=Reference.from_rows(model, rows), expression_weights=weights, probing=False)
    values = evaluate_along_plan(converge(Planner(model, task, step=STEP)), list(weights))
    assert values == pytest.approx(np.column_stack([0.03 * np.arange(30), np.full(30, -0.3)]), abs=2e-3)


@pytest.mark.parametrize("length_std", [0.01, 0.03])
def test_a_limit_keeps_a_margin_for_an_uncertain_parameter(length_std):
    model = build_point_model(tool_z=(-0.8, math.inf))
    model = model.with_variables(
        states=[dataclasses.replace(state, noise=1e-5, std=1e-5) for state in model.states],
        parameters=[Parameter("gain", guess=1.0, std=1e-5), Parameter("length", guess=0.3, std=length_std)],
    )
    planner = Planner(model, Task(goal={"z": -1.0}, probing=False, risk=0.03), step=STEP)
    clearance = evaluate_along_plan(converge(planner), ["tool_z"]).min() + 0.8
    margin, buffer = NormalDist().inv_cdf(1 - 0.03 / 30) * length_std, 0.05 * 0.8
    assert margin < clearance < margin + buffer


def test_a_limit_on_an_expression_of_a_control_holds_from_the_first_step():
    planner = Planner(build_point_model(power=(-0.5, 0.5)), Task(goal={"x": 3.0}, probing=False), step=STEP)
    power = evaluate_along_plan(converge(planner), ["power"])
    assert power.max() < 0.5 and power[:15].min() > 0.4


@pytest.mark.parametrize("position", [("x", "y", "z"), ("tool_x", "tool_y", "tool_z")])
@pytest.mark.parametrize(
    "obstacle",
    [
        Obstacle((1.0, 0.0, -0.15), radius=0.4),
        Obstacle((1.0, 0.0, -0.15), size=(0.3, 4.0, 1.0)),  # a wall, to be passed above or below
        Obstacle((1.0, 0.0), size=(0.3, 0.8)),  # a pillar
    ],
)
def test_a_plan_passes_an_obstacle_in_three_dimensions(position, obstacle):
    model, goal = build_point_model(), (2.0, 0.0, -0.15)
    task = Task(
        goal=dict(zip(position, goal, strict=True)), position=position, obstacles=[obstacle], probing=False
    )
    planner, belief, path = Planner(model, task, step=STEP), Belief.prior(model), []
    for index in range(80):
        belief = Belief(model, index * STEP, belief.packed.copy())
        policy = planner.plan(belief)
        belief.mean[:3] += STEP * policy.planned_controls[0]
        path.append(policy.states[0] if position[0] == "x" else evaluate_along_plan(policy, position)[0])
    offsets = np.abs(np.array(path)[:, : len(obstacle.center)] - obstacle.center)
    half_size = np.divide(obstacle.size, 2) if any(obstacle.size) else 0.0
    assert np.linalg.norm(np.maximum(offsets - half_size, 0), axis=1).min() > obstacle.radius + 0.01
    assert path[-1] == pytest.approx(goal, abs=0.02)


def test_the_fence_is_a_sphere_about_the_first_value_of_its_expressions():
    position = "tool_x", "tool_y", "tool_z"
    task = Task(goal={"x": 2.0, "z": 2.0}, position=position, fence=1.0, probing=False)
    path = evaluate_along_plan(converge(Planner(build_point_model(), task, step=STEP)), position)
    assert 0.8 < np.linalg.norm(path - path[0], axis=1).max() < 1.0


def test_an_unused_expression_is_never_traced_and_a_used_one_compiles_when_prepared(caplog):
    model = build_point_model()
    unused = Expression("unused", "m", lambda x, u, k: pytest.fail("traced"))
    model = dataclasses.replace(model, expressions=[*model.expressions, unused])
    planner = Planner(model, Task(probing=False), step=STEP)
    planner.warm_up()
    problem = Problem(model, Task(goal={"tool_z": 0.25}, probing=False), STEP)
    planner.prepare_problem(problem)
    caplog.set_level(logging.INFO)
    caplog.clear()
    planner.problem = problem
    assert evaluate_along_plan(converge(planner), ["tool_z"])[-1] == pytest.approx(0.25, abs=0.01)
    assert not caplog.records


@pytest.mark.parametrize("sign", [1, -1])
def test_a_tolerance_probes_only_along_the_gradient_of_its_expression(sign):
    """One sample measures a u + b v. For a + sign * b, the best of the bounded (u, v) is +-(1, sign)."""
    model = Model(
        states=[State("x", initial=0.0, std=1e-3)],
        controls=[Control(name, limits=(-1, 1)) for name in "uv"],
        parameters=[Parameter(name, guess=0.0, std=1.0) for name in "ab"],
        outputs=[Output("x", noise=1.0)],
        dynamics=lambda x, u, k: {"x": k.a * u.u + k.b * u.v},
        measure=lambda x, k: {"x": x.x},
        expressions=[Expression("total", "", lambda x, u, k: k.a + sign * k.b, tolerance=0.1)],
        step=1.0,
    )
    task = Task(state_weights={"x": 0.0}, max_excitations=dict.fromkeys("uv", math.inf))
    planner = Planner(model, task, horizon=4)
    u, v = converge(planner).planned_controls[:-1].T
    assert u * v == pytest.approx(sign, abs=0.05)

    # The sum is known, and each parameter still is not.
    covariance = np.diag([1e-6, 0.5, 0.5]) - 0.4999 * sign * np.array([[0, 0, 0], [0, 0, 1], [0, 1, 0]])
    belief = Belief.from_moments(model, 1.0, np.zeros(3), covariance)
    assert converge(planner, belief).planned_controls == pytest.approx(0, abs=1e-3)


def test_a_model_without_controls_is_rejected():
    with pytest.raises(ModelError, match="at least one control"):
        Planner(dataclasses.replace(build_point_model(), controls=[]))
