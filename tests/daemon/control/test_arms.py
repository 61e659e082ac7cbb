"""The whole controller on a URDF, against MuJoCo, with default settings."""

import numpy as np
import pytest

from dualctl.config.loading import load_config
from dualctl.daemon.control.builders import build_model, build_task
from dualctl.daemon.control.controller import Controller
from dualctl.daemon.control.simulated_clock import create_simulated_driver, run_offline
from dualctl.drivers.remote import RemoteDriver
from dualctl.drivers.streaming.messages import decode_message
from tests.support.descriptions import TWO_LINK_URDF


@pytest.fixture
def load_arm_config(tmp_path):
    (tmp_path / "arm.urdf").write_text(TWO_LINK_URDF)
    (tmp_path / "arm.toml").write_text('model = "arm.urdf"\nrigid_body.payload_link = "tool"')
    return lambda *settings: load_config(tmp_path / "arm.toml", settings)


def test_payload_is_weighed_again_after_a_change_and_a_stop_holds_it(load_arm_config):
    controller = Controller(
        load_arm_config("parameters.payload_mass.truth=0.8", "driver.payload_changes=[[6, 0.65]]")
    )
    driver, ticks, states = create_simulated_driver(controller), [], []
    controller.supervisor.start()
    for time in run_offline(controller, driver, 14):
        ticks.append(controller.build_tick())
        states.append(driver.plant.y[:4])
        if time >= 13:
            controller.supervisor.stop()
    assert not ticks[-1].fault
    for tick, mass in ((ticks[1490], 0.8), (ticks[-1], 0.65)):
        estimate = tick.parameters["payload_mass"]
        assert tick.calibrated and abs(estimate.value - mass) < min(3 * estimate.std, 0.02)
    change_times = [tick.time for tick in ticks for event in tick.events if event.kind == "change"]
    assert len(change_times) == 1 and change_times[0] > 6
    assert (np.abs(states).max(axis=0) < [0.4, 0.4, 3, 4]).all()
    # Without gravity compensation, the springs would sag by over 0.1 rad.
    np.testing.assert_allclose(states[-1][:2], states[3250][:2], atol=0.005)


def test_config_overrides_derived_settings(load_arm_config):
    settings = "states.elbow_position.max_deviation=0.1", "parameters.elbow_coulomb.tolerance=0.01"
    config = load_arm_config(*settings, "task.goal.lower_z=0.4")
    task = build_task(config, build_model(config))
    assert (task.max_deviations["shoulder_position"], task.max_deviations["elbow_position"]) == (0.3, 0.1)
    assert "elbow_coulomb" not in task.parameter_weights and task.parameter_weights["elbow_viscous"] == 0
    # The shoulder alone moves that frame, so only it gives way.
    assert task.state_weights["shoulder_position"] < 0.1 * task.state_weights["elbow_position"]


def test_remote_stop_keeps_a_servo_target(load_arm_config):
    class Socket(list):
        send = list.append

        def close(self):
            pass

    sink = Socket()
    driver = RemoteDriver(load_arm_config("driver.controls=inproc://servo_test"), Socket(), sink)
    driver.write(0.0, {"shoulder_target": 0.7, "elbow_effort": 1.0})
    driver.write(0.004, None)
    driver.close()
    stop_controls = {"shoulder_target": 0.7, "elbow_effort": 0.0}
    assert [decode_message(message)["controls"] for message in sink[1:]] == [stop_controls] * 2
