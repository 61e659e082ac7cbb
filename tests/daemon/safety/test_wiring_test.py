import math

import numpy as np
import pytest

from dualctl.config.loading import load_config
from dualctl.daemon.control.controller import Controller
from dualctl.daemon.safety.supervisor import Mode
from dualctl.drivers.emulators import emulated_offline
from dualctl.solver import Belief
from tests.support.emulated_run import NONIDEAL, EmulatedRun, start_nonideal_create


def run_wiring_test(run):
    return run.run(4, until=lambda tick: tick.mode is not Mode.STARTING)


def run_until_measurement(run):
    """The wiring test's last tick. Learning resumes after it, 0.1 s before the mode is RUNNING."""
    return run.run(4, until=lambda _: run.supervisor.wiring_measurement)


def assert_wiring_fault(run, message):
    tick = run_wiring_test(run)
    assert tick.fault.cause == "nudge" and message in tick.fault.message
    assert tick.controls is None
    assert run.run(1).parameters == run.ticks[0].parameters


def wrap_physics_method(run, name, wrapper):
    original = getattr(run.physics, name)
    setattr(run.physics, name, lambda *arguments: wrapper(original, *arguments))


@pytest.mark.parametrize("heading", [-2.5, 0.0, 1.5, math.pi])
@pytest.mark.parametrize("robot", [(), ("emulator.lag=0.3", "emulator.marker_y=0.15", "mocap.body=robot1")])
def test_marker_heading_is_estimated_within_10_cm_of_the_start(heading, robot):
    run = EmulatedRun.create_started("create", *NONIDEAL, f"emulator.marker_heading={heading}", *robot)
    tick = run_wiring_test(run)
    assert tick.mode is Mode.RUNNING and run.get_max_distance() < 0.1
    assert abs(math.remainder(tick.parameters["marker_heading"].value - heading, math.tau)) < 0.15


@pytest.mark.parametrize("fault", ["swapped_motors", "camera_mirrored"])
def test_reversed_rotation_is_a_fault_and_is_not_learned(fault):
    run = start_nonideal_create("create", 1)
    run.driver.inject(fault)
    assert_wiring_fault(run, "turned the wrong way")


@pytest.mark.parametrize(
    ("name", "wrapper", "message"),
    [
        ("advance", lambda advance, _, seconds: advance((0, 0), seconds), "hardly moved"),
        ("advance", lambda advance, speeds, seconds: advance((speeds[0], 0), seconds), "check both wheels"),
        ("marker", lambda marker: np.multiply(marker(), [1, -1, 1, 1]).tolist(), "mirrored"),
        ("marker", lambda marker: np.multiply(marker(), [6, 6, 6, 1]).tolist(), "mocap.unit"),
    ],
    ids=["still", "dead wheel", "mirrored position", "scaled"],
)
def test_fault_message_identifies_the_wiring_error(name, wrapper, message):
    run = start_nonideal_create("create", 1)
    wrap_physics_method(run, name, wrapper)
    assert_wiring_fault(run, message)


def test_millimeter_positions_are_reported_as_a_unit_error():
    run = start_nonideal_create("create", 1)
    wrap_physics_method(run, "marker", lambda marker: np.multiply(marker(), [1000, 1000, 1000, 1]).tolist())
    assert "mocap.unit" in run_wiring_test(run).fault.message


@pytest.mark.parametrize("fault", ["swapped_motors", "power_off"])
def test_unresponsive_arm_joint_is_a_fault(fault):
    run = EmulatedRun.create_started("arm")
    run.driver.inject(fault)
    assert_wiring_fault(run, "moved angle1")


def test_reversed_arm_motor_faults_after_a_small_motion():
    run = EmulatedRun.create_started("arm")
    wrap_physics_method(
        run, "advance", lambda advance, currents, seconds: advance((currents[0], -currents[1]), seconds)
    )
    assert_wiring_fault(run, "moved angle2")
    assert (
        max(abs(state[name] + math.pi / 2) for state in run.true_states for name in ("angle1", "angle2"))
        < 0.5
    )


def test_mirrored_arm_plane_is_a_fault():
    run = EmulatedRun.create_started("arm")
    wrap_physics_method(run, "marker", lambda marker: np.multiply(marker(), [-1, 1, 1, 1]).tolist())
    assert_wiring_fault(run, "mocap.plane_heading")


@pytest.fixture(scope="module")
def calibration():
    belief = start_nonideal_create("create", 1).run(8).belief
    values = np.array([estimate.value for estimate in belief.parameters.values()])
    return Belief.prior(belief.model).with_parameters(values, belief.parameter_covariance)


def test_valid_saved_calibration_is_kept(calibration):
    run = EmulatedRun.create_started(
        "create", *NONIDEAL, f"emulator.marker_heading={math.pi / 2}", prior=calibration
    )
    tick = run_until_measurement(run)
    for name, saved in calibration.parameters.items():
        assert tick.parameters[name][:2] == pytest.approx(saved[:2])
    tick = run_wiring_test(run)
    assert tick.mode is Mode.RUNNING
    for name, saved in calibration.parameters.items():
        assert tick.parameters[name][:2] == pytest.approx(saved[:2], abs=0.2 * saved.std)


def test_redefined_marker_is_reestimated_and_other_parameters_are_kept(calibration):
    marker_settings = ["emulator.marker_heading=-1.0", "emulator.marker_x=-0.05"]
    run = EmulatedRun.create_started("create", *NONIDEAL, *marker_settings, prior=calibration)
    assert "marker" in [event.kind for event in run_until_measurement(run).events]
    tick = run_wiring_test(run)
    assert tick.parameters["wheel_base"][:2] == pytest.approx(calibration.parameters["wheel_base"][:2])
    run.run(4)
    assert run.get_relative_error("marker_x", -0.05) < 0.05
    assert run.get_relative_error("marker_heading", -1.0) < 0.02


def test_observer_estimates_a_reversed_marker_without_a_wiring_test():
    config = load_config("create", [*NONIDEAL, "emulator.marker_heading=3.0"])
    observer, driver = Controller(config, observing=True), emulated_offline(config)
    user_commands = [(0.0, 0.0), (0.2, -0.2), (0.2, 0.2), (-0.2, 0.2), (0.2, 0.1), (-0.15, -0.15)]
    for tick_index in range(1200):
        now = 0.025 * tick_index
        assert observer.step(now, driver.read(now)) is None
        driver.write(now, dict(zip(("right", "left"), user_commands[tick_index // 60 % 6], strict=True)))
    estimates = observer.belief.parameters
    assert estimates["wheel_base"].value == pytest.approx(0.275, rel=0.01)
    assert estimates["marker_heading"].value == pytest.approx(3.0, abs=0.02)
