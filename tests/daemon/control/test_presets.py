"""A few runs of each study in benchmarks/hardware.py, with the unmodified presets."""

import math

import pytest

from dualctl.daemon.safety.supervisor import Mode
from tests.support.emulated_run import (
    MUJOCO,
    NONIDEAL_WHEEL_BASE,
    UNRELIABLE_CAMERA,
    EmulatedRun,
    start_nonideal_create,
)
from tests.support.mujoco_robots import ARM_TRUTH, RADIUS, measure_effective_wheel_base

MOVES_AGAIN = pytest.mark.xfail(reason="the calibrated robot is commanded to move again after about 27 s")


@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=MOVES_AGAIN)])
def test_ideal_create_calibrates_from_a_poor_guess_and_stops_near_its_start(seed):
    run = EmulatedRun.create_started("create", f"seed={seed}", "parameters.wheel_base.guess=0.32")
    tick = run.run(20)
    assert tick.calibrated and run.get_relative_error("wheel_base", 0.258) < 0.01
    run.run(10)
    assert sum(any(tick.controls.values()) for tick in run.ticks[-300:]) < 60
    assert math.hypot(run.true_states[-1]["x"], run.true_states[-1]["y"]) < 0.15


@pytest.mark.parametrize("seed", [3, 4, 5], ids=["0", "90", "180"])
def test_nonideal_create_calibrates_with_a_rotated_marker(seed):
    run = start_nonideal_create("create", seed)
    tick = run.run(20)
    assert tick.fault is None and run.get_max_distance() < 0.75
    assert run.get_relative_error("wheel_base", NONIDEAL_WHEEL_BASE) < 0.01
    value, std, _ = tick.parameters["wheel_base"]
    assert abs(value - NONIDEAL_WHEEL_BASE) < 3 * std and std < 0.006 * NONIDEAL_WHEEL_BASE
    values = {name: estimate.value for name, estimate in tick.parameters.items()}
    assert [values["gain_right"], values["gain_left"]] == pytest.approx([0.93, 0.96], abs=0.02)
    assert [values["lag"], values["delay"]] == pytest.approx([0.08, 0.015], abs=0.01)
    assert [values["marker_x"], values["marker_y"]] == pytest.approx([0.032, -0.024], abs=0.002)
    assert abs(math.remainder(values["marker_heading"] - seed % 3 * math.pi / 2, math.tau)) < 0.01


@pytest.mark.parametrize("rule", ["round", "truncate", "dead_band"])
def test_create_2_calibrates_under_every_speed_quantization(rule):
    run = start_nonideal_create(
        "create2", 1, f"emulator.quantisation={rule}", "emulator.wheel_diameter=0.069"
    )
    assert run.run(20).fault is None
    assert run.get_relative_error("wheel_base", NONIDEAL_WHEEL_BASE) < 0.02
    assert run.get_relative_error("diameter_right", 0.069) < 0.015
    assert run.get_relative_error("diameter_left", 0.069) < 0.015


def test_fence_is_centered_on_the_position_before_the_wiring_test():
    run = EmulatedRun.create_started("create")
    run.run(5, until=lambda tick: tick.mode is Mode.RUNNING)
    assert math.hypot(run.true_states[-1]["x"], run.true_states[-1]["y"]) > 0.02
    assert run.supervisor.fence_center == pytest.approx({"x": 0, "y": 0}, abs=0.003)
    assert run.controller.control_law.planner.workspace.home[:2] == pytest.approx([0, 0], abs=0.003)


def test_create_with_large_lag_and_known_command_delay_calibrates():
    run = EmulatedRun.create_started(
        "create", "emulator.lag=0.24", "driver.delay=0.05", "emulator.marker_heading=1.5"
    )
    assert run.run(20).fault is None
    assert run.get_relative_error("wheel_base", 0.258) < 0.01 and run.get_relative_error("lag", 0.24) < 0.05


def test_mujoco_robot_yields_its_effective_wheel_base_and_probing_ends():
    run = EmulatedRun.create_started("create", f"{MUJOCO}:Wheeled", *UNRELIABLE_CAMERA)
    truth = measure_effective_wheel_base(by_encoders=False)
    run.run(20)
    assert run.get_relative_error("wheel_base", truth) < 0.02
    run.run(130, until=lambda tick: tick.calibrated or tick.mismatch)
    tick = run.run(12)
    assert (tick.calibrated or tick.mismatch) and tick.fault is None and run.get_max_distance() < 0.75
    assert abs(tick.parameters["wheel_base"].value - truth) < 3 * tick.parameters["wheel_base"].std
    assert run.get_relative_error("wheel_base", truth) < 0.02
    assert not any(any(tick.controls.values()) for tick in run.ticks[-200:])


def test_mujoco_robot_with_encoders_yields_odometry_parameters():
    run = EmulatedRun.create_started("create2", f"{MUJOCO}:Wheeled", *UNRELIABLE_CAMERA)
    assert run.run(20).fault is None
    assert run.get_relative_error("wheel_base", measure_effective_wheel_base(by_encoders=True)) < 0.01
    assert run.get_relative_error("diameter_right", 2 * RADIUS) < 0.01
    assert run.get_relative_error("diameter_left", 2 * RADIUS) < 0.01


def test_mujoco_arm_calibrates_within_its_limits_with_valid_intervals():
    run = EmulatedRun.create_started("arm", f"{MUJOCO}:Arm", *UNRELIABLE_CAMERA)
    tick = run.run(20)
    assert tick.calibrated and tick.fault is None and run.is_within_limits()
    for name, truth in ARM_TRUTH.items():
        assert abs(tick.parameters[name].value - truth) < 3 * tick.parameters[name].std, name
        assert run.get_relative_error(name, truth) < (0.01 if name.startswith("a") else 0.1), name


def test_arm_encoder_offsets_are_estimated(monkeypatch):
    run = EmulatedRun.create_started("arm")
    angles = run.physics.angles
    monkeypatch.setattr(run.physics, "marker", lambda: compute_offset_tip(*angles()))
    monkeypatch.setattr(run.physics, "angles", lambda: (angles()[0] - 0.02, angles()[1] + 0.1))
    tick = run.run(6)
    assert tick.fault is None
    assert run.get_relative_error("a1", 0.15) < 0.01
    assert run.get_relative_error("a2", 0.15) < 0.01
    values = [tick.parameters[name].value for name in ("home1", "home2", "origin_x", "origin_y")]
    assert values == pytest.approx([0.02, -0.1, 0.015, -0.01], abs=0.004)


def compute_offset_tip(angle1, angle2):
    x, z = (0.15 * (projection(angle1) + projection(angle2)) for projection in (math.cos, math.sin))
    return x + 0.015, 0.0, z - 0.01, 0.0
