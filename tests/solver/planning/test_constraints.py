"""The solver beside active constraints, against IPOPT on the penalty as docs/method.md defines it."""

import dataclasses
import math
from statistics import NormalDist

import casadi as ca
import numpy as np
import pytest

from dualctl.solver import Belief, Obstacle, Planner, Reference, Task
from dualctl.solver.planning.problem import Problem
from tests.solver.planning.test_expressions import STEP, build_point_model, converge

HORIZON = 15
POSITION = "tool_x", "tool_y", "tool_z"


def build_exact_model(**limits):
    """Its margins are negligible."""
    model = build_point_model(**limits)
    return model.with_variables(
        states=[dataclasses.replace(state, noise=1e-8, std=1e-8) for state in model.states],
        parameters=[dataclasses.replace(parameter, std=1e-8) for parameter in model.parameters],
    )


@pytest.mark.parametrize("kind", ["fence", "obstacle", "control limit"])
def test_the_plan_is_a_minimum_of_the_penalized_cost(kind):
    model = build_exact_model(power=(-0.5, 0.5)) if kind == "control limit" else build_exact_model()
    goal, center = np.array([1.0, 0.6, 0.2]), np.array([0.7, 0.2, -0.2])
    task = Task(
        reference=Reference.from_rows(model, [dict(zip("xyz", goal, strict=True), time=0.0)]),
        probing=False,
        position=POSITION,
        fence=0.5 if kind == "fence" else None,
        obstacles=[Obstacle(center, 0.5)] if kind == "obstacle" else [],
    )
    planner = Planner(model, task, step=STEP, horizon=HORIZON, iterations=100)
    planned_controls = converge(planner).planned_controls.ravel()

    evaluate = model.trace_expressions([*POSITION, "power"]).function
    controls, x, cost, buffer = ca.SX.sym("u", 3, HORIZON), ca.DM.zeros(3), goal @ goal, 0.025
    stiffness = planner.workspace.progress["stiffness"][0]
    for u in ca.horzsplit(controls):
        power, x = evaluate(ca.vertcat(x, 1.0, 0.3), u)[3], x + STEP * u
        tool = evaluate(ca.vertcat(x, 1.0, 0.3), u)[:3]
        clearance = {
            "fence": 0.5 - ca.norm_2(tool - ca.DM([0, 0, -0.3])),
            "obstacle": ca.norm_2(tool - center) - 0.5,
            "control limit": 0.5 - power,
        }[kind]
        depth = 1 - clearance / buffer
        cost += ca.sumsqr(x - goal) + 0.1 * ca.sumsqr(u)
        cost += stiffness * (0.01 * ca.fmax(depth, 0) ** 2 + ca.fmax(depth - 0.5, 0) ** 2)
    options = {"print_time": False, "ipopt": {"print_level": 0, "sb": "yes"}}
    ipopt = ca.nlpsol("ipopt", "ipopt", {"x": ca.vec(controls), "f": cost}, options)
    assert planner.cost == pytest.approx(float(ipopt(x0=planned_controls, lbx=-1, ubx=1)["f"]), rel=1e-3)
    unconstrained = Planner(
        build_exact_model(), Task(reference=task.reference, probing=False), step=STEP, horizon=HORIZON
    )
    converge(unconstrained)
    assert planner.cost > 1.05 * unconstrained.cost


def test_a_short_step_still_repairs_a_violated_limit():
    model = build_exact_model(tool_y=(-0.5, 0.5))
    planner = Planner(model, Task(probing=False), step=STEP, iterations=3)
    planner.plan(Belief.prior(model))
    w = planner.workspace
    w.knots[:, 1:, model.size + 1], w.gains[:], w.step_lengths[:] = 0.3, 0.0, 1e-3  # a drift to y = 0.9
    w.lanes["score"], w.lanes["age"] = 1.0, 0
    planner.iterations = 1
    assert (
        planner.plan(Belief.prior(model)).states[:, 1].max() < 0.7
    )  # a scaled Newton step would reach 0.899


def test_a_margin_that_the_robot_is_inside_is_regained_slowly_and_then_kept():
    """The goal presses against the limit, and the problem is replaced at every plan."""
    model = build_exact_model(tool_z=(-0.4, math.inf))
    model = model.with_variables(
        parameters=[model.parameters[0], dataclasses.replace(model.parameters[1], std=0.06)]
    )
    task = Task(goal={"z": -1.0}, probing=False)
    planner, packed, clearances = Planner(model, task, step=STEP), Belief.prior(model).packed, []
    for index in range(300):
        planner.problem = Problem(model, task, STEP)
        packed[2] += STEP * planner.plan(Belief(model, index * STEP, packed)).planned_controls[0, 2]
        clearances.append(packed[2] - 0.3 + 0.4)
    margin = 0.06 * NormalDist().inv_cdf(1 - task.risk / 30)
    assert np.abs(np.diff([0.1, *clearances])).max() < 0.015
    assert margin < min(clearances[200:]) < margin + 0.02
