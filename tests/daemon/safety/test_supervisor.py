"""The supervisor in isolation, on synthetic readings."""

import math

import pytest

from dualctl.config.loading import load_config
from dualctl.daemon.control.builders import build_model
from dualctl.daemon.safety.limits import SafetyLimits
from dualctl.daemon.safety.supervisor import Mode, Supervisor
from dualctl.drivers.interface import Fault, Reading, Sample
from dualctl.solver import ModelError

FORWARD = {"right": 0.2, "left": 0.2}


def build_limits(preset, *settings):
    config = load_config(preset, settings)
    return SafetyLimits(config, build_model(config))


class SupervisorHarness:
    def __init__(self, preset, *settings):
        self.supervisor, self.now = Supervisor(build_limits(preset, "safety.nudge=0", *settings)), 0.0
        self.state = {"x": 0.0, "y": 0.0, "heading": 0.0}
        if preset == "arm":
            self.state = {"angle1": -1.0, "angle2": -1.0, "rate1": 0.0, "rate2": 0.0, "tip_x": 0, "tip_y": 0}
        self.supervisor.start()

    def run_ticks(self, requested_controls=None, *, seconds=0.01, missing_outputs=(), **changes):
        self.state = self.state | changes
        for _ in range(round(seconds / 0.01)):
            self.now += 0.01
            outputs = {
                name: math.nan if name in missing_outputs else value for name, value in self.state.items()
            }
            self.supervisor.update(self.now, Reading([Sample(self.now, outputs)]), self.state)
            controls = self.supervisor.limit_controls(requested_controls)
        return controls


def test_a_fault_keeps_its_first_cause_and_a_reset_does_not_start():
    harness = SupervisorHarness("create")
    assert harness.run_ticks(FORWARD) == FORWARD
    harness.supervisor.latch_fault(Fault("first", ""))
    harness.supervisor.latch_fault(Fault("second", ""))
    assert harness.supervisor.start()
    assert harness.run_ticks(FORWARD) is None
    assert harness.supervisor.fault.cause == "first"
    harness.supervisor.reset()
    assert harness.run_ticks(FORWARD) is None and harness.supervisor.mode is Mode.IDLE
    assert harness.supervisor.start() is None and harness.run_ticks(FORWARD) == FORWARD


def test_start_waits_for_the_sensors_until_a_timeout():
    harness = SupervisorHarness("create")
    assert harness.run_ticks(FORWARD, seconds=2, missing_outputs=["y"]) is None
    assert harness.supervisor.mode is Mode.STARTING
    harness.run_ticks(seconds=2, missing_outputs=["y"])
    assert "no sample of y yet" in harness.supervisor.fault.message


def test_optional_sensor_does_not_time_out():
    harness = SupervisorHarness("create", "outputs.y.optional=true")
    assert harness.run_ticks(FORWARD, seconds=5, missing_outputs=["y"]) == FORWARD


@pytest.mark.parametrize(
    "interrupt", [Supervisor.stop, Supervisor.shut_down, lambda supervisor: supervisor.check_missed_ticks(99)]
)
def test_wiring_test_can_be_interrupted(interrupt):
    harness = SupervisorHarness("create", "safety.nudge=0.15", "controls.left.limits=[-0.1, 0.2]")
    assert harness.run_ticks(seconds=0.1) == {"right": 0.1, "left": 0.1}
    interrupt(harness.supervisor)
    assert harness.run_ticks(FORWARD) is None and harness.run_ticks(FORWARD, seconds=3) is None


def test_nan_controls_are_a_fault():
    harness = SupervisorHarness("create")
    assert harness.run_ticks({"right": math.nan, "left": 0.1}) is None
    assert harness.supervisor.fault.cause == "planner"


def test_rest_threshold_has_hysteresis():
    harness = SupervisorHarness("create", "safety.rest_below=0.01")
    sent_speeds = [
        harness.run_ticks({"right": speed, "left": 0.0})["right"]
        for speed in (0.015, 0.009, 0.015, 0.021, 0.015)
    ]
    assert sent_speeds == [0.015, 0.0, 0.0, 0.021, 0.015]


def test_hold_is_proportional_and_releases_at_a_large_error():
    harness = SupervisorHarness("arm")
    harness.run_ticks()
    harness.supervisor.stop()
    assert harness.run_ticks(seconds=2, angle1=-1.1) == pytest.approx({"current1": 0.4, "current2": 0.0})
    assert harness.run_ticks(angle1=-1.6) is None and harness.run_ticks(angle1=-1.0) is None


def test_reset_moves_the_hold_position_to_the_current_position():
    harness = SupervisorHarness("arm")
    harness.run_ticks()
    harness.supervisor.latch_fault(Fault("watchdog", ""))
    harness.run_ticks(seconds=0.1, angle1=-1.3)
    harness.supervisor.reset()
    assert harness.run_ticks()["current1"] == pytest.approx(0.0, abs=1e-9)


def test_damp_opposes_the_motion_for_a_second():
    harness = SupervisorHarness("arm", "safety.stop=damp")
    harness.run_ticks()
    harness.supervisor.stop()
    assert harness.run_ticks(angle1=-1.01)["current1"] == pytest.approx(0.3)
    assert harness.run_ticks(seconds=1.1) is None


def test_an_arm_held_beyond_a_limit_may_return_but_not_go_further():
    harness, requested_controls = SupervisorHarness("arm"), {"current1": 0.1, "current2": 0.0}
    harness.run_ticks()
    for angle in (0.1, 0.25):
        harness.run_ticks(requested_controls, angle1=angle)
        assert harness.supervisor.fault.cause == "limit"
        harness.supervisor.reset()
        harness.supervisor.start()
        assert harness.run_ticks(requested_controls, seconds=0.1) == requested_controls
    harness.run_ticks(requested_controls, angle1=0.0)
    harness.run_ticks(requested_controls, angle1=0.05)
    assert harness.supervisor.fault.cause == "limit"


@pytest.mark.parametrize(
    ("preset", "setting", "message"),
    [
        ("create", "safety.stray.z=0.1", "safety.stray"),
        ("create", "safety.stop=hold", "safety.joints"),
        ("create", "controls.left.limits=[0, 0.2]", "safety.nudge"),
        ("create", "task.fence=0.05", "task.fence"),
        ("paper-cart", "safety.nudge=0.1", "safety.nudge"),
        ("arm", "safety.joints.current1.speed=rate9", "safety.joints.current1"),
    ],
)
def test_invalid_setting_error_names_the_key(preset, setting, message):
    with pytest.raises(ModelError, match=message):
        build_limits(preset, setting)
