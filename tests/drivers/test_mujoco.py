"""The MuJoCo driver's plant is the robot that its true parameters describe."""

import numpy as np
import pytest

from dualctl.config import InputError
from dualctl.config.loading import load_config
from dualctl.daemon.control.builders import build_model
from dualctl.drivers.mujoco import MujocoDriver
from tests.support.descriptions import SERVO_MJCF, TWO_LINK_URDF, create_random_urdf


def open_driver(directory, text, *settings):
    (directory / "robot.xml").write_text(text)
    (directory / "robot.toml").write_text('model = "robot.xml"')
    config = load_config(directory / "robot.toml", settings)
    return MujocoDriver(config, build_model(config))


@pytest.mark.parametrize(
    ("text", "setting"),
    [
        (TWO_LINK_URDF, 'rigid_body.payload_link="tool"'),
        (TWO_LINK_URDF, "rigid_body.locked_joints={elbow=0.7}"),
        (TWO_LINK_URDF, 'rigid_body.identify=["inertia", "friction"]'),
        (TWO_LINK_URDF, 'rigid_body.actuation="position"'),
        (SERVO_MJCF, 'rigid_body.payload_link="tip"'),
        (create_random_urdf(1, 3), "rigid_body.gravity=[1, 2, -3]"),
    ],
    ids=["payload", "locked", "inertia", "servos", "mjcf", "tilted"],
)
def test_plant_accelerates_as_the_model_with_the_true_parameters(tmp_path, text, setting):
    driver = open_driver(tmp_path, text, setting)
    plant, model = driver.plant, driver.plant.model
    count, is_servo = len(model.outputs), np.array([name.endswith("target") for name in model.control_names])
    controls = model.holding_controls(plant.y) + np.where(is_servo, 0.08, 0.3 * model.scales.efforts)
    driver.read(0.0)
    driver.write(0.0, dict(zip(model.control_names, controls, strict=True)))
    driver.read(0.04)
    y = plant.y
    driver.read(0.0401)
    assert np.abs(y[count : 2 * count]).min() > 0.05
    expected = model.traced(y, controls)[0].full().ravel()[count:]
    np.testing.assert_allclose((plant.y - y)[count : 2 * count] / 1e-4, expected, rtol=0.01, atol=0.02)


def test_brakes_hold_while_the_motors_are_off_and_the_payload_changes_on_time(tmp_path):
    settings = "driver.payload_changes=[[0.05, 2]]", "parameters.payload_mass.truth=1"
    driver = open_driver(tmp_path, TWO_LINK_URDF, *settings)
    first_outputs = driver.read(0.0).outputs[0].values
    driver.write(0.0, None)
    assert driver.read(1.0).outputs[0].values == first_outputs
    driver.write(1.0, {"shoulder_effort": 0.0, "elbow_effort": 0.0})
    assert driver.read(1.04).outputs[0].values != first_outputs
    assert driver.plant.parameters["payload_mass"] == 1
    moved_outputs = driver.read(1.06).outputs[0].values
    assert driver.plant.parameters["payload_mass"] == 2
    driver.write(1.06, None)
    assert driver.read(2.0).outputs[0].values == moved_outputs


def test_other_models_are_refused():
    config = load_config("holonomic", ["driver.kind=mujoco"])
    with pytest.raises(InputError, match="URDF or MJCF"):
        MujocoDriver(config, build_model(config))
