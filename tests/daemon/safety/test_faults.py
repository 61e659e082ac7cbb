"""The table of faults in docs/safety.md, through the real drivers on a simulated clock."""

import math

import pytest

from dualctl.config.loading import load_config
from dualctl.daemon.safety.supervisor import Mode
from dualctl.drivers.emulators import create_offline_drivers
from tests.support.emulated_run import (
    MUJOCO,
    NONIDEAL,
    NONIDEAL_WHEEL_BASE,
    EmulatedRun,
    start_nonideal_create,
)


def start_probing(preset="create", *settings):
    run = start_nonideal_create(preset, 1, *settings)
    run.run(6.5)
    assert run.tick.mode is Mode.RUNNING and any(run.driver.device.command)
    return run


def assert_stops(run, cause, timeout):
    """Asserts a fault with `cause`, a stop within `timeout` seconds and a rollback of the parameters."""
    start_time, earlier_parameters = run.tick.time, [tick.parameters for tick in run.ticks]
    tick = run.run(timeout + 1)
    assert tick.fault.cause == cause and tick.mode is Mode.FAULT
    assert run.driver.state()["stopped_at"] - start_time <= timeout
    assert_uncorrupted(run, earlier_parameters)


def assert_uncorrupted(run, earlier_parameters):
    value, std, _ = run.tick.parameters["wheel_base"]
    assert abs(value - NONIDEAL_WHEEL_BASE) < 3 * std < 0.05 * NONIDEAL_WHEEL_BASE
    assert any(
        value == pytest.approx(parameters["wheel_base"].value, rel=1e-12) for parameters in earlier_parameters
    )


def assert_recovers(run):
    assert "dualctl reset" in run.supervisor.start()
    run.driver.reset(run.tick.time)
    run.supervisor.reset()
    run.run(0.5)
    assert run.tick.mode is Mode.IDLE and not any(run.driver.device.command)
    run.supervisor.start()
    assert run.run(8).mode is Mode.RUNNING
    assert run.get_relative_error("wheel_base", NONIDEAL_WHEEL_BASE) < 0.015


def test_nothing_moves_until_started():
    for preset in ("create", "arm"):
        run = EmulatedRun(load_config(preset))
        assert run.run(1).mode is Mode.IDLE and run.driver.device.first_motion_time == math.inf


@pytest.mark.parametrize("fault", ["camera_silent", "camera_lost", "camera_frozen", "camera_flipped"])
def test_lost_camera(fault):
    run = start_probing()
    run.driver.inject(fault)
    assert_stops(run, "sensor", timeout=0.5)


def test_short_camera_gap_is_bridged_by_prediction():
    run = start_probing()
    run.driver.inject("camera_silent")
    run.run(0.2)
    run.driver.inject("camera_silent", active=False)
    assert run.run(2).mode is Mode.RUNNING
    assert run.get_relative_error("wheel_base", NONIDEAL_WHEEL_BASE) < 0.02


def test_lost_serial_link():
    run = start_probing()
    earlier_parameters = [tick.parameters for tick in run.ticks]
    run.driver.inject("unplug")
    assert run.run(1).fault.cause == "link"
    assert any(run.driver.device.command), "nothing can stop an unplugged Create"
    run.driver.device.received_commands.clear()
    run.driver.inject("unplug", active=False)
    run.run(1, until=lambda _: run.driver.device.received_commands)
    assert list(run.driver.device.received_commands[0]) == [145, 0, 0, 0, 0]
    assert run.run(2).fault.cause == "link" and not any(run.driver.device.command)
    assert_uncorrupted(run, earlier_parameters)


def test_corrupt_bytes():
    run = start_probing("create2")
    run.driver.inject("corrupt_bytes")
    assert run.run(10).mode is Mode.RUNNING
    assert run.get_relative_error("wheel_base", NONIDEAL_WHEEL_BASE) < 0.015
    assert run.get_relative_error("diameter_left", 0.072) < 0.015


def simulate_wheel_slip(run):
    """The wheels turn, but the pose stays constant."""
    physics, advance = run.physics, run.physics.advance

    def advance_without_moving(command, seconds):
        pose = physics.x, physics.y, physics.heading
        advance(command, seconds)
        physics.x, physics.y, physics.heading = pose

    physics.advance = advance_without_moving


def test_bump():
    run = start_probing()
    simulate_wheel_slip(run)
    run.driver.inject("bump")
    assert_stops(run, "bump", timeout=0.05)
    del run.physics.advance
    run.driver.inject("bump", active=False)
    run.run(0.1)
    assert_recovers(run)


@pytest.mark.parametrize("preset", ["create", "create2"])
def test_wheel_slip_is_a_stray_fault(preset):
    run = start_probing(preset)
    simulate_wheel_slip(run)
    assert_stops(run, "stray", timeout=1.5)


def test_fence():
    class RunawayControlLaw:
        def compute_controls(self, belief):
            return compute_controls(belief)._replace(controls={"right": 9.0, "left": 9.0})

        def restart(self, home):
            pass

    run = start_probing()
    compute_controls, run.controller.control_law = (
        run.controller.control_law.compute_controls,
        RunawayControlLaw(),
    )
    run.run(8, until=lambda tick: tick.fault)
    assert run.run(1).fault.cause == "fence" and not any(run.driver.device.command)
    assert 0.65 < run.get_max_distance() < 0.87
    assert max(state["speed_right"] for state in run.true_states) <= 0.25
    assert run.get_relative_error("wheel_base", NONIDEAL_WHEEL_BASE) < 0.015


def test_a_goal_beyond_the_fence_is_approached_without_a_fault():
    run = start_nonideal_create("create", 1, "task.goal.x=2.0", "task.fence=0.5")
    assert run.run(25).fault is None and run.true_states[-1]["x"] > 0.3


def test_hung_planner():
    run = start_probing()
    run.controller.control_law.run_planner = lambda _: None
    assert run.run(1).fallback and run.tick.fault is None
    run.run(1)
    assert run.tick.fault.cause == "planner" and not any(run.driver.device.command)
    assert run.get_relative_error("wheel_base", NONIDEAL_WHEEL_BASE) < 0.02


def create_two_runs():
    configs = [
        load_config("create", [*NONIDEAL, f"mocap.body=robot{i}", f"emulator.start=[{2 * i}, 0, 0]"])
        for i in (1, 2)
    ]
    return [EmulatedRun(*pair) for pair in zip(configs, create_offline_drivers(configs), strict=True)]


def run_both(runs, seconds):
    for _ in range(round(seconds / 0.025)):
        for run in runs:
            run.run(0)


@pytest.mark.parametrize("started_count", [1, 2])
def test_swapped_robots_at_the_start(started_count):
    runs = create_two_runs()
    runs[0].driver.inject("swapped_bodies")
    for run in runs[:started_count]:
        run.supervisor.start()
    run_both(runs, 3)
    for run in runs[:started_count]:
        assert run.tick.fault.cause == "nudge" and not any(run.driver.device.command)
        assert run.tick.parameters == run.ticks[0].parameters


@pytest.mark.parametrize("swap_time", [5.5, 6.0, 6.5, 7.0, 7.5, 8.0])
def test_swapped_robots_while_running(swap_time):
    runs = create_two_runs()
    for run in runs:
        run.supervisor.start()
    run_both(runs, swap_time)
    earlier_parameters = [[tick.parameters for tick in run.ticks] for run in runs]
    runs[0].driver.inject("swapped_bodies")
    run_both(runs, 0.4)
    assert not any(any(run.driver.device.command) for run in runs)
    run_both(runs, 1)
    for run, previous_parameters in zip(runs, earlier_parameters, strict=True):
        assert run.tick.fault.cause == "stray"
        assert_uncorrupted(run, previous_parameters)


def test_moving_an_idle_robot_keeps_its_parameters():
    run = start_probing("create2")
    run.supervisor.stop()
    previous_parameters = run.run(0.5).parameters
    for _ in range(80):
        run.physics.advance((0.1, 0.3), 0.025)  # pushed along, so that the encoders count
        run.physics.x += 0.02
        run.run(0)
    assert run.run(0.5).parameters == previous_parameters and run.tick.mode is Mode.IDLE
    run.supervisor.start()
    assert run.run(8).mode is Mode.RUNNING
    assert run.get_relative_error("wheel_base", NONIDEAL_WHEEL_BASE) < 0.015
    assert run.get_relative_error("diameter_left", 0.072) < 0.015


@pytest.mark.parametrize("seed", range(1, 7))
@pytest.mark.parametrize("wheel_base", [0.235, 0.285])
def test_parameter_change_is_tracked_without_a_fault(wheel_base, seed):
    run = EmulatedRun.create_started("create", f"seed={seed}")
    run.run(7)
    run.physics.wheel_base = wheel_base
    assert run.run(15).fault is None and run.get_relative_error("wheel_base", wheel_base) < 0.01
    assert not any(event.kind == "mismatch" for tick in run.ticks for event in tick.events)


RAISED_ARM_SETTINGS = [
    "task.goal.angle1=-0.4",
    "task.goal.angle2=-0.4",
    "states.angle1.weight=100",
    "planner.probing=false",
]


def start_raised_arm(*settings):
    run = EmulatedRun.create_started("arm", *RAISED_ARM_SETTINGS, "states.angle2.weight=100", *settings)
    run.run(2.5)
    assert run.tick.mode is Mode.RUNNING and run.true_states[-1]["angle1"] > -0.6
    return run


def measure_sag(run, seconds):
    start = len(run.true_states) - 1
    run.run(seconds)
    states = run.true_states[start:]
    return max(abs(state[name] - states[0][name]) for state in states for name in ("angle1", "angle2"))


@pytest.mark.parametrize("physics", [(), (f"{MUJOCO}:Arm",)], ids=["built in", "MuJoCo"])
def test_stop_with_the_arm_loaded(physics):
    run = start_raised_arm(*physics)
    run.supervisor.stop()
    run.controller.control_law = None
    previous_parameters = run.run(0.02).parameters
    assert measure_sag(run, 3) < 0.15
    assert run.tick.mode is Mode.IDLE
    assert run.tick.controls["current1"] > 0.2
    assert run.tick.parameters == previous_parameters


def test_zero_stop_mode_drops_the_arm():
    run = start_raised_arm("safety.stop=zero")
    run.supervisor.stop()
    assert measure_sag(run, 1) > 1 and run.tick.controls is None


def test_held_arm_supports_added_load_and_restarts_without_dropping():
    run = start_raised_arm()
    run.supervisor.stop()
    run.physics.values.m2 *= 1.8
    assert measure_sag(run, 1) < 0.2
    run.supervisor.start()
    assert measure_sag(run, 1.5) < 0.4 and run.tick.mode is Mode.RUNNING


@pytest.mark.parametrize(("fault", "cause"), [("camera_silent", "sensor"), ("camera_mirrored", "stray")])
def test_the_arm_is_held_by_its_encoders_when_the_camera_fails(fault, cause):
    run = start_raised_arm("mocap.plane_heading=1.57")
    run.run(2)
    run.driver.inject(fault)
    assert measure_sag(run, 2) < 0.25 and run.tick.fault.cause == cause
    assert run.get_relative_error("a1", 0.15) < 0.05


def test_hold_is_released_permanently_after_encoder_loss():
    run = start_raised_arm()
    run.supervisor.stop()
    run.driver.inject("unplug")
    assert run.run(0.5).controls is None and not any(run.driver.device.command)
    run.driver.inject("unplug", active=False)
    run.driver.reset(run.tick.time)
    run.supervisor.reset()
    assert run.run(0.5).controls is None


def test_arm_is_lowered_before_the_process_exits():
    run = start_raised_arm()
    run.supervisor.shut_down()
    start_index = len(run.true_states)
    run.run(3.1, until=lambda _: not run.supervisor.is_stopping)
    assert not run.supervisor.is_stopping and run.true_states[-1]["angle1"] < -1.3
    assert run.run(1).controls is None
    assert max(abs(state["rate1"]) for state in run.true_states[start_index:]) < 1.5
