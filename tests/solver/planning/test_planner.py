import math

import numpy as np
import pytest

from dualctl.solver import (
    Belief,
    Control,
    Model,
    ModelError,
    Obstacle,
    Output,
    Parameter,
    Planner,
    State,
    Task,
)
from dualctl.solver.models import get_built_in_model
from dualctl.solver.planning.ilqg import Status
from dualctl.solver.planning.warm_start import count_rows_before

CART = get_built_in_model("paper-cart")


def test_an_expired_deadline_gives_one_iteration_and_the_next_solve_continues():
    planner, prior = Planner(CART, step=0.1), Belief.prior(CART)
    costs = []
    for _ in range(4):
        assert planner.plan(prior, deadline=0.0)
        assert planner.workspace.progress["iterations"] == 1
        costs.append(planner.cost)
        assert planner.status is Status.DEADLINE or len(costs) > 1
    assert costs[-1] < costs[0]


def test_a_nan_does_not_propagate_to_the_next_solve():
    planner, prior = Planner(CART, step=0.1), Belief.prior(CART)
    first = planner.plan(prior).planned_controls
    assert planner.plan(Belief(CART, 0.0, prior.packed * math.nan)) is None
    assert planner.status is Status.NOT_FINITE
    assert planner.plan(prior).planned_controls == pytest.approx(first)


def test_a_failed_first_plan_does_not_set_home():
    planner, prior = Planner(CART, Task(probing=False), step=0.1), Belief.prior(CART)
    assert planner.plan(Belief(CART, 0.0, prior.packed * math.nan)) is None
    assert planner.plan(prior).planned_controls == pytest.approx(0)


def test_a_rollout_takes_a_control_off_its_bound_when_the_step_calls_for_it():
    """x+ = x + u, from -1.8 to 0. At the states of a plan at rest, both controls would exceed 1."""
    model = Model(
        states=[State("x", initial=-1.8)],
        controls=[Control("u", limits=(-1, 1))],
        parameters=[Parameter("unused", guess=1.0, std=1.0)],
        outputs=[Output("x")],
        dynamics=lambda x, u, k: {"x": x.x + u.u},
        measure=lambda x, k: {"x": x.x},
        step=1.0,
    )
    task = Task(goal={"x": 0.0}, R=[[1e-9]], probing=False)
    planner = Planner(model, task, horizon=2, iterations=1)
    planner.plan(Belief.prior(model))
    w = planner.workspace
    first_lane = w.knots[w.progress["current"][0], 1:, model.size, 0]
    assert first_lane == pytest.approx([1, 0.8], abs=1e-6)


def test_a_partial_home_is_completed_from_the_first_belief():
    planner, belief = Planner(CART, Task(probing=False), step=0.1, horizon=80), Belief.prior(CART, 5.0)
    belief.mean[:2] = 1.0, 2.0
    planner.restart({"x": 0.5})
    assert planner.plan(belief).states[-1, :2] == pytest.approx([0.5, 2.0], abs=0.01)
    with pytest.raises(ModelError, match=r"home: .*z"):
        planner.restart({"z": 0.0})


def test_arrays_of_another_model_are_rejected():
    planner = Planner(CART)
    with pytest.raises(ModelError, match="another model"):
        planner.plan(Belief.prior(get_built_in_model("paper-arm")))
    with pytest.raises(ModelError, match="whole `mean`"):
        planner.plan(Belief.prior(CART)).controls(0.0, np.zeros(4))


@pytest.mark.parametrize("obstacles", [[], [Obstacle((0.5, 0.1), 0.2)]])
@pytest.mark.parametrize("iterations", [1, 3, 6, 12])
def test_planned_states_match_the_closed_form_arcs_of_the_controls(iterations, obstacles):
    """Regardless of how candidates were seeded, rejected or selected."""
    model, random = get_built_in_model("paper-create"), np.random.default_rng(iterations)
    task = Task(goal={"x": 1.0, "y": 0.3}, obstacles=obstacles)
    planner = Planner(model, task, step=0.06, iterations=iterations)
    for tick in range(150):
        if tick % 5 == 0:
            planner.restart()
        belief = Belief.prior(model, 0.06 * tick)
        belief.mean[:3] = random.normal(0, 0.05, 3)
        belief.packed[model.size :] *= 1e-4 if tick % 10 < 5 else 1
        policy = planner.plan(belief)
        right, left = policy.planned_controls.T
        turns = 0.06 * (right - left) / belief.parameters["wheel_base"].value
        headings = belief.mean[2] + np.cumsum([0, *turns])
        chords = 0.03 * (right + left) * np.sinc(turns / math.tau) * np.exp(1j * (headings[1:] - turns / 2))
        positions = complex(*belief.mean[:2]) + np.cumsum([0, *chords])
        assert policy.states == pytest.approx(
            np.column_stack([positions.real, positions.imag, headings]), abs=1e-6
        )


def test_the_search_of_a_reference_agrees_with_numpy():
    random = np.random.default_rng(0)
    for rows in (*range(1, 20), 1000):
        times = np.sort(random.integers(0, 2 * rows, rows)).astype(float)
        for time in random.integers(-2, 2 * rows + 2, 30):
            expected = np.searchsorted(times, time)
            assert count_rows_before.py_func(times[:, None], time, random.integers(expected + 1)) == expected


def test_control_bounds_apply_to_one_solve_and_its_policy():
    planner, prior = Planner(CART, Task(goal={"x": 50.0}), step=0.1), Belief.prior(CART)
    bounds = 0.1 * CART.control_limits
    bounded = planner.plan(prior, control_bounds=bounds)
    unbounded = planner.plan(prior, control_bounds=math.inf * CART.control_limits)
    assert bounded.planned_controls[0, 0] == pytest.approx(bounds[1, 0])
    assert np.all(np.abs(bounded.planned_controls) <= bounds[1])
    for offset in (-100.0, 100.0):
        controls = bounded.controls(1.5, prior.mean + offset)
        assert np.all(np.abs(list(controls.values())) <= bounds[1])
    assert unbounded.planned_controls[0, 0] == pytest.approx(CART.control_limits[1, 0])
    with pytest.raises(ModelError, match="low <= high"):
        planner.plan(prior, control_bounds=bounds[::-1])


@pytest.mark.parametrize("weights", [{}, dict.fromkeys(CART.parameter_names, 100.0)])
def test_probing_can_be_disabled_for_one_solve(weights):
    planner, prior = Planner(CART, Task(parameter_weights=weights), step=0.1), Belief.prior(CART)
    assert planner.plan(prior, probing=False).planned_controls == pytest.approx(0, abs=1e-9)
    assert np.abs(planner.plan(prior).planned_controls).max() > 0.1
    assert planner.plan(prior, probing=False).planned_controls == pytest.approx(0, abs=1e-3)
