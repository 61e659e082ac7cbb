"""Candidates whose rollouts diverge must never be selected."""

import math

import numpy as np
import pytest

from dualctl.solver import Belief, Control, Model, Output, Parameter, Planner, State, Task, solve

STEP = 0.02


def compute_next_state(x, u, k):
    """A two-link arm under semi-implicit Euler, whose centrifugal terms diverge at high speed."""
    coupling, centrifugal = k.moment * np.cos(x.q2), k.moment * np.sin(x.q2)
    mass_matrix = [[0.5 + 2 * coupling, 0.15 + coupling], [0.15 + coupling, 0.15]]
    torques = [u.torque1 + centrifugal * x.v2 * (2 * x.v1 + x.v2), u.torque2 - centrifugal * x.v1**2]
    a1, a2 = solve(mass_matrix, torques)
    v1, v2 = x.v1 + STEP * a1, x.v2 + STEP * a2
    return {"q1": x.q1 + STEP * v1, "q2": x.q2 + STEP * v2, "v1": v1, "v2": v2}


MODEL = Model(
    states=[State(name, initial=0.0) for name in ("q1", "q2")]
    + [State(name, noise=0.05, initial=0.0) for name in ("v1", "v2")],
    controls=[Control(name, limits=(-200, 200)) for name in ("torque1", "torque2")],
    parameters=[Parameter("moment", guess=0.1, std=0.03)],
    outputs=[Output(name, noise=0.001) for name in ("q1", "q2")],
    dynamics=compute_next_state,
    measure=lambda x, k: {"q1": x.q1, "q2": x.q2},
    step=STEP,
)


def test_a_diverged_candidate_is_never_selected():
    task = Task(goal={"q1": 0.5, "q2": 0.8}, parameter_weights={"moment": 100.0})
    for seed in range(20):
        planner = Planner(MODEL, task, seed=seed)
        for index in range(20):
            policy = planner.plan(Belief.prior(MODEL, index * STEP))
            assert policy is not None
            assert planner.cost >= 0
            assert np.abs(policy.states).max() < 100


@pytest.mark.parametrize(("growth", "limits"), [(3.0, (-math.inf, math.inf)), (1.3, (-2.0, 2.0))])
def test_a_finite_plan_that_explodes_gives_no_policy(growth, limits):
    model = Model(
        states=[State("x", initial=1.0, std=0.01, limits=limits)],
        controls=[Control("u", limits=(-0.1, 0.1))],
        parameters=[Parameter("growth", guess=growth, std=0.01)],
        outputs=[Output("x")],
        dynamics=lambda x, u, k: {"x": k.growth * x.x + u.u},
        measure=lambda x, k: {"x": x.x},
        step=STEP,
    )
    planner, belief = Planner(model, Task(probing=False)), Belief.prior(model)
    assert planner.plan(belief) is None and planner.failed
    belief.mean[1] = 1.05
    assert planner.plan(belief).states == pytest.approx(1, abs=0.3)
