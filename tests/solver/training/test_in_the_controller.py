import numpy as np
import pytest

from dualctl.config.loading import load_config
from dualctl.daemon.control.controller import Controller
from dualctl.daemon.control.simulated_clock import create_simulated_driver, run_offline
from tests.support.policy_episodes import build_planner_factory, evaluate_controller


@pytest.mark.parametrize("theta", [0.0, 2.0, np.pi])
def test_a_trained_policy_reaches_a_new_goal_at_1_khz(sample_file, theta):
    settings = {
        "planner.policy": sample_file,
        "loop.period": 0.001,
        "task.goal.y": 0.5,
        "parameters.cos_theta.truth": np.cos(theta),
        "parameters.sin_theta.truth": np.sin(theta),
    }
    controller = Controller(load_config("holonomic", [f"{key}={value}" for key, value in settings.items()]))
    driver = create_simulated_driver(controller)
    controller.supervisor.start()
    assert len(list(run_offline(controller, driver, 2.0))) == 2001
    assert controller.supervisor.fault is None
    assert np.linalg.norm(driver.plant.y[:2] - [0, 0.5]) < 0.05


def test_the_belief_planner_needs_no_training_at_any_heading(holonomic):
    planner = build_planner_factory(load_config("holonomic"))
    figures = evaluate_controller(holonomic, planner, seed=1, starts=4).figures
    assert figures["success"] >= 0.99
    assert figures["mean_return"] >= -2.6
