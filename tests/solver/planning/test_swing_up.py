import dataclasses
import math
from pathlib import Path

import numpy as np
import pytest

from dualctl.solver import Belief, Estimator, Planner, Simulation, Task, load_model

CARTPOLE = load_model(Path(__file__).parents[3] / "examples" / "cartpole.py")
TASK = Task(goal={"angle": math.pi, "position": 0.0}, state_weights={"angle": 10, "speed": 0.1, "rate": 0.1})
PERIOD = 0.02


def test_a_plan_keeps_its_cost_when_the_pole_passes_the_bottom():
    """There the nearest equivalent of the goal changes from pi to -pi."""
    planner = Planner(CARTPOLE, dataclasses.replace(TASK, probing=False), horizon=40, iterations=200)
    belief = Belief.prior(CARTPOLE)
    belief.mean[1] = 1e-6
    planner.plan(belief)
    cost, planner.iterations, belief.mean[1] = planner.cost, 1, -1e-6
    planner.plan(belief)
    assert planner.cost == pytest.approx(cost, rel=0.01)


@pytest.mark.parametrize(("horizon", "track", "length"), [(30, 0.8, 0.35), (50, 1.2, 0.8)])
def test_an_uncalibrated_pole_swings_up_within_its_track(horizon, track, length):
    cart = dataclasses.replace(CARTPOLE.states[0], limits=(-track, track))
    model = CARTPOLE.with_variables(states=[cart, *CARTPOLE.states[1:]])
    planner, estimator = Planner(model, TASK, period=PERIOD, horizon=horizon), Estimator(model)
    truth = {"cart_mass": 1.0, "pole_mass": 0.3, "length": length, "friction": 0.8}
    plant = Simulation(model, truth, planner.step, np.random.default_rng(0))
    for time in np.arange(0, 8, PERIOD):
        estimator.observe(time, plant.measure())
        belief = estimator.belief(time)
        controls = planner.plan(belief).controls(time, belief.mean)
        estimator.apply(time, controls)
        plant.advance(np.array([controls["force"]]), PERIOD)
        assert abs(plant.state["position"]) < track
        assert time < 7 or math.cos(plant.state["angle"]) < -0.98
