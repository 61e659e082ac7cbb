"""The probing budget, in closed loop with a simulated plant."""

import dataclasses
import math
from pathlib import Path

import numpy as np
import pytest

from dualctl.solver import (
    Belief,
    Control,
    Estimator,
    ModelError,
    Output,
    Planner,
    Simulation,
    State,
    Task,
    load_model,
)
from dualctl.solver.planning.problem import Problem

EXAMPLES = Path(__file__).parents[3] / "examples"
PERIOD = 0.01
PENDULUM = load_model(EXAMPLES / "pendulum.py")
PENDULUM_TRUTH = {"inertia": 0.06, "moment": 0.15, "damping": 0.03}
PENDULUM_TASK = Task(state_weights={"rate": 0.01})


def simulate(model, task, truth, seconds):
    """Returns the true states and the controls by tick, the planner and the last belief."""
    planner, estimator = Planner(model, task, period=PERIOD), Estimator(model)
    plant = Simulation(model, truth, planner.step, np.random.default_rng(0))
    states, controls = [], []
    for time in np.arange(0, seconds, PERIOD):
        estimator.observe(time, plant.measure())
        belief = estimator.belief(time)
        command = dict.fromkeys(model.control_names, 0.0)
        if time >= 0.1:  # once the filter knows the velocities
            command = planner.plan(belief).controls(time, belief.mean)
        estimator.apply(time, command)
        controls.append(list(command.values()))
        plant.advance(np.array(controls[-1]), PERIOD)
        states.append(list(plant.state.values()))
    return np.array(states), np.array(controls), planner, belief


@pytest.mark.parametrize("goal", [0.0, 0.6])
def test_probing_stays_within_max_deviation_of_the_run_without_probing(goal):
    task = dataclasses.replace(
        PENDULUM_TASK, goal={"angle": goal}, max_deviations={"angle": 0.2, "rate": 1.5}
    )
    probing = simulate(PENDULUM, task, PENDULUM_TRUTH, 6.0)[0]
    passive = simulate(PENDULUM, dataclasses.replace(task, probing=False), PENDULUM_TRUTH, 6.0)[0]
    usage = np.abs(probing - passive).max(axis=0) / [0.2, 1.5]
    assert 0.7 < usage.max() < 1.1


def test_max_excitation_bounds_the_effort_at_rest_but_not_the_task():
    task = dataclasses.replace(PENDULUM_TASK, max_excitations={"torque": 0.2})
    controls = simulate(PENDULUM, task, PENDULUM_TRUTH, 6.0)[1]
    feedback = simulate(PENDULUM, dataclasses.replace(task, probing=False), PENDULUM_TRUTH, 6.0)[1]
    assert 0.2 <= np.abs(controls[100:]).max() < 0.2 + 1.5 * np.abs(feedback).max()
    states = simulate(PENDULUM, dataclasses.replace(task, goal={"angle": 1.0}), PENDULUM_TRUTH, 3.0)[0]
    assert states[100:, 0].mean() == pytest.approx(1.0, abs=0.1)  # which takes 1.2 N m


def test_the_default_budget_calibrates_and_is_then_released():
    states, _, planner, belief = simulate(PENDULUM, PENDULUM_TASK, PENDULUM_TRUTH, 10.0)
    assert np.all(np.abs(states).max(axis=0) < [0.33, 1.15])
    for parameter in PENDULUM.parameters:
        assert belief.parameters[parameter.name].std < 0.02 * parameter.std
    assert planner.workspace.nominal_progress["planned_at"][0] < belief.time - 1.0


@pytest.mark.parametrize("max_excitations", [{}, {"force": 0.2}])
def test_an_upright_pole_keeps_its_feedback(max_excitations):
    model = load_model(EXAMPLES / "cartpole.py")
    position, angle, *velocities = model.states
    model = model.with_variables(states=[position, dataclasses.replace(angle, initial=math.pi), *velocities])
    task = Task(
        goal={"angle": math.pi},
        state_weights={"position": 10.0, "angle": 10.0, "speed": 0.1, "rate": 0.1},
        max_excitations=max_excitations,
    )
    truth = {"cart_mass": 1.0, "pole_mass": 0.3, "length": 0.6, "friction": 0.8}
    states = simulate(model, task, truth, 10.0)[0]
    assert np.abs(states[:, 1] - math.pi).max() < 0.3


@pytest.mark.parametrize("mode", ["receding", "episodic", "basic"])
def test_a_first_plan_is_within_the_budget_and_infinity_lifts_it(mode):
    belief = Belief.from_moments(PENDULUM, 0.0, PENDULUM.initial_mean, np.diag([1e-4, 1e-4, 9, 0.04, 0.01]))
    policy = Planner(PENDULUM, PENDULUM_TASK, mode=mode).plan(belief)
    assert np.all(np.abs(policy.states) <= [0.3, 1.0])
    assert 0.1 < np.abs(policy.planned_controls).max() <= 0.8
    unbounded = dataclasses.replace(
        PENDULUM_TASK,
        max_deviations=dict.fromkeys(PENDULUM.state_names, math.inf),
        max_excitations={"torque": math.inf},
    )
    assert np.abs(Planner(PENDULUM, unbounded, mode=mode).plan(belief).planned_controls).max() > 1.0


@pytest.mark.parametrize(
    ("state", "weight", "expected"),
    [
        (State("x", "m", limits=(-1, 3)), 1.0, 0.8),
        (State("x", "rad", limits=(-6, 6)), 1.0, 0.3),
        (State("x", "rad", limits=(-0.5, 0.5)), 0.0, 0.2),
        (State("x", angle=True), 1.0, 0.3),
        (State("x", "rad"), 0.0, math.inf),
        (State("x", "m/s", limits=(0, math.inf)), 1.0, 0.75),
        (State("x", "m"), 1.0, 15.0),  # by the sensor's noise
        (State("x", "Pa"), 1.0, math.inf),
    ],
)
def test_default_max_deviation(state, weight, expected):
    model = dataclasses.replace(
        PENDULUM,
        states=[state],
        controls=[Control("bounded", limits=(-4, 6)), Control("unbounded")],
        outputs=[Output("x", "m", noise=0.5)],
    )
    budget = Problem(model, Task(state_weights={"x": weight}), 0.05).budget
    assert budget.max_deviations == pytest.approx([expected])
    assert budget.max_excitations == pytest.approx([2.0, math.inf if expected < math.inf else 1.0])


def test_fixed_weights_get_only_an_explicit_budget():
    task = Task(parameter_weights=dict.fromkeys(PENDULUM.parameter_names, 1.0), max_deviations={"rate": 2.0})
    budget = Problem(PENDULUM, task, 0.05).budget
    assert [*budget.max_deviations, *budget.max_excitations] == [math.inf, 2.0, math.inf]


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (Task(max_deviations={"angel": 1.0}), "did you mean angle"),
        (Task(max_deviations={"angle": math.nan}), "states.angle.max_deviation"),
        (Task(max_excitations={"torque": 0.0}), "controls.torque.max_excitation"),
    ],
)
def test_an_invalid_budget_is_rejected(task, message):
    with pytest.raises(ModelError, match=message):
        Problem(PENDULUM, task, 0.05)


def test_the_budget_can_change_between_solves():
    def plan_with_excitation(time, max_excitation):
        task = dataclasses.replace(
            PENDULUM_TASK,
            max_deviations=dict.fromkeys(PENDULUM.state_names, math.inf),
            max_excitations={"torque": max_excitation},
        )
        planner.problem = Problem(PENDULUM, task, planner.step)
        belief = Belief.from_moments(
            PENDULUM, time, PENDULUM.initial_mean, np.diag([1e-4, 1e-4, 9, 0.04, 0.01])
        )
        return np.abs(planner.plan(belief).planned_controls).max()

    planner = Planner(PENDULUM, PENDULUM_TASK)
    assert plan_with_excitation(0.0, 0.5) == pytest.approx(0.5)
    assert plan_with_excitation(1e-6, 0.1) == pytest.approx(0.1, abs=1e-3)
    assert plan_with_excitation(2e-6, math.inf) > 1.0
    plan_with_excitation(0.05, math.inf)
    assert planner.workspace.nominal_progress["planned_at"][0] < 0.05
