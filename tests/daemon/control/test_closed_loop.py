"""The controller on a simulated clock. benchmarks/learning.py runs the same with many more seeds."""

import json
import subprocess
import sys

import numpy as np
import pytest

from dualctl.config.loading import amend_config, load_config
from dualctl.daemon.control.builders import load_declared_model
from dualctl.daemon.control.controller import Controller
from dualctl.daemon.control.simulated_clock import create_simulated_driver, run_offline
from dualctl.daemon.safety.supervisor import Mode
from dualctl.drivers.emulators import emulated_offline
from dualctl.tools.study.figures import compute_metrics
from dualctl.tools.study.trials import build_trial_configs, run_trial
from tests.support.scenarios import run_mass_jump, run_obstacle_course, run_pick_and_drop


def simulate(name, seconds, *overrides, **changes):
    """Returns the ticks and the true states."""
    controller = Controller(amend_config(load_config(name, overrides), changes))
    driver = create_simulated_driver(controller)
    controller.supervisor.start()
    pairs = [
        (controller.build_tick(), driver.plant.y.copy()) for _ in run_offline(controller, driver, seconds)
    ]
    return [tick for tick, _ in pairs], np.array([state for _, state in pairs])


def get_controls(ticks):
    return np.array([list(tick.controls.values()) for tick in ticks if tick.controls])


@pytest.mark.parametrize(
    ("name", "std", "error", "cost"),
    [("paper-cart", 0.024, 0.08, 17.6), ("paper-create", 0.0048, 0.02, 0.54), ("paper-arm", 0.04, 0.15, 61)],
)
def test_replanning_converges_from_every_guess(name, std, error, cost):
    config = load_config(name)
    declared_model = load_declared_model(config)
    result = compute_metrics(
        [
            run_trial("replanning", trial_config, declared_model)
            for trial_config in build_trial_configs(config, 8)
        ]
    )
    assert result["median_std"] <= std
    assert result["worst_error"] <= error
    assert result["task_cost"] <= 1.2 * cost
    assert result["coverage"] >= 0.85


def test_study_command_is_seeded_and_draws_its_plots(tmp_path):
    def run_study_command(*arguments):
        command = [
            sys.executable,
            "-m",
            "dualctl.tools",
            "study",
            "paper-create",
            "--trials",
            "1",
            "--json",
            *arguments,
        ]
        return json.loads(subprocess.run(command, capture_output=True, check=True, cwd=tmp_path).stdout)[
            "methods"
        ]

    methods = run_study_command("--output", "plots")
    assert list(methods) == ["gaussian", "uniform", "binary", "passive", "basic", "replanning", "paper"]
    assert methods["paper"]["worst_error"] > 0.9 > 0.02 > methods["replanning"]["worst_error"]
    assert run_study_command("--method", "uniform") == {"uniform": methods["uniform"]}
    assert len(list(tmp_path.rglob("*.png"))) == 8


def test_a_jump_in_mass_is_learned_while_tracking():
    errors, detection_counts, forces = np.transpose([run_mass_jump(seed) for seed in range(10)])
    assert np.sum(errors < 0.06) >= 9
    assert not detection_counts.any()
    assert 2 < forces.mean() < 3


@pytest.mark.parametrize("seed", range(4))
def test_a_goal_behind_obstacles_is_reached(seed):
    result = run_obstacle_course(seed)
    assert result.min_clearance > 0
    assert result.final_distance < 0.1
    assert result.error < 0.03


def test_learning_a_payload_halves_the_tracking_error():
    (error, events), (baseline_error, _) = (
        run_pick_and_drop(50, learning=learning) for learning in (True, False)
    )
    assert error <= baseline_error / 2
    assert not {"noisy", "lost", "fault"} & set(events)


def test_probing_ends_at_the_tolerance_and_drift_resumes_it():
    settings = "parameters.wheel_base.tolerance=0.003", "states.x.noise=1e-4", "states.y.noise=1e-4"
    ticks, _ = simulate("paper-create", 10, *settings)
    assert ticks[-1].calibrated
    assert np.abs(get_controls(ticks)[-60:]).max() < 0.05
    ticks, _ = simulate("paper-create", 60, *settings, "parameters.wheel_base.drift=0.0007")
    calibrated = np.array([tick.calibrated for tick in ticks])
    assert np.sum(calibrated[1:] & ~calibrated[:-1]) >= 3
    assert max(tick.parameters["wheel_base"].std for tick in ticks[100:]) < 0.005


def test_task_motion_reduces_uncertainty_without_probing():
    ticks, states = simulate("paper-cart", 10, "planner.probing=false", "task.goal.x=3")
    assert np.abs(get_controls(ticks)[:, 1]).max() < 1.5
    assert states[-1, 0] == pytest.approx(3, abs=0.4)
    assert ticks[-1].parameters["mass"].std < 0.15


@pytest.mark.parametrize("mode", ["basic", "episodic"])
def test_an_episode_ends_with_its_horizon(mode):
    ticks, _ = simulate("paper-create", 2.4, f"planner.mode={mode}")
    assert len(get_controls(ticks)) == 30
    assert (ticks[-1].mode, ticks[-1].fault) == (Mode.IDLE, None)
    assert ticks[-1].parameters["wheel_base"].value == pytest.approx(0.26, rel=0.04)


def test_a_change_weight_smooths_the_controls():
    rough, smooth = (
        np.abs(np.diff(get_controls(simulate("paper-cart", 6, *weights)[0]), axis=0)).max()
        for weights in ([], ["controls.fx.change_weight=1", "controls.fy.change_weight=1"])
    )
    assert smooth < rough / 2


def test_state_limits_hold_while_probing():
    assert np.abs(simulate("paper-cart", 10)[1][:, 2]).max() > 1.5
    ticks, states = simulate("paper-cart", 20, "states.vx.limits=[-1,1]", "states.vy.limits=[-1,1]")
    assert np.abs(states[:, 2:4]).max() < 1
    assert ticks[-1].parameters["mass"].std < 0.05


def test_probing_uses_the_range_within_state_limits():
    """Plans that keep well away from the limits end near 4.8 %, and chatter by 1.4 N a step."""
    limits = "states.vx.limits=[-1,1]", "states.vy.limits=[-1,1]"
    runs = [simulate("paper-cart", 20, *limits, f"seed={seed}")[0] for seed in range(15)]
    masses = [ticks[-1].parameters["mass"] for ticks in runs]
    assert np.median([mass.std / mass.value**2 for mass in masses]) < 0.03
    assert np.median([np.abs(np.diff(get_controls(ticks), axis=0)).mean() for ticks in runs]) < 1


@pytest.mark.parametrize("goal", [1.1, 3, 30])
def test_goal_beyond_a_limit_is_approached_without_violation(goal):
    ticks, states = simulate(
        "paper-create", 12, "planner.probing=false", f"task.goal.x={goal}", "states.x.limits=[-1,1]"
    )
    assert ticks[-1].fault is None
    assert 0.85 < states[-1, 0] <= states[:, 0].max() < 1


def test_goal_heading_is_reached_by_the_shortest_rotation():
    _, states = simulate(
        "paper-create", 4, "planner.probing=false", "states.heading.weight=1", "task.goal.heading=6"
    )
    assert states[-1, 2] == pytest.approx(6 - 2 * np.pi, abs=0.05)


def test_a_fast_loop_probes_as_well_as_a_slow_one():
    slow, fast = (
        simulate("paper-cart", 3, f"loop.period={period}", "outputs.x.period=0.1", "outputs.y.period=0.1")[0][
            -1
        ]
        for period in (0.1, 0.005)
    )
    assert fast.parameters["mass"].std < 1.15 * slow.parameters["mass"].std


def test_the_reported_average_is_the_mean_of_the_last_estimates():
    plain, averaged = (
        simulate("paper-cart", 2, f"estimator.average={window_length}")[0] for window_length in (1, 5)
    )
    expected = np.mean([tick.parameters["mass"].value for tick in plain[-5:]])
    assert averaged[-1].parameters["mass"].value == pytest.approx(expected)


def test_probing_reaches_a_tight_tolerance():
    controller = Controller(load_config("create", ["parameters.wheel_base.tolerance=0.0003"]))
    controller.supervisor.start()
    driver = emulated_offline(controller.tuning.config)
    assert any(controller.build_tick().calibrated for _ in run_offline(controller, driver, 90))
