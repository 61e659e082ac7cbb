"""Limits on expressions, the fence and obstacles, in the supervisor alone."""

import math
from pathlib import Path

import pytest

from dualctl.config import InputError
from dualctl.config.loading import load_config
from dualctl.daemon.control.builders import build_model, build_task
from dualctl.daemon.safety.limits import SafetyLimits
from dualctl.daemon.safety.supervisor import Supervisor
from dualctl.drivers.interface import Reading, Sample
from dualctl.solver import ModelError

QUADROTOR = Path(__file__).parents[3] / "examples" / "quadrotor_3d.toml"
IN_3D = "task.position=['x', 'y', 'z']"
SPHERE = "task.obstacles=[{center=[1, 0, 1], radius=0.5}]"


def build_limits(*settings):
    config = load_config(QUADROTOR, settings)
    build_task(config, model := build_model(config))
    return SafetyLimits(config, model)


def follow_path(points, *settings, names=("x", "y", "z")):
    """The index of the first point that faults, and its fault."""
    supervisor = Supervisor(build_limits(*settings))
    supervisor.start()
    for index, point in enumerate(points):
        values = dict.fromkeys(supervisor.limits.outputs, 0.0) | {"uprightness": 1.0}
        values |= zip(names, point, strict=True)
        supervisor.update(0.01 * index, Reading([Sample(0.01 * index, values)]), values)
        if supervisor.fault:
            return index, supervisor.fault
    return None, None


@pytest.mark.parametrize("value", [0.69, math.nan])
def test_an_expression_outside_its_limits_is_a_fault(value):
    index, fault = follow_path([[1.0], [0.71], [value]], names=["uprightness"])
    assert (index, fault.cause) == (2, "limit") and f"uprightness is {value}" in fault.message


def test_a_3d_fence_is_a_sphere_about_the_start():
    points = [(5, 5, 5), (5.5, 5.5, 5.5), (5.6, 5.6, 5.6)]
    index, fault = follow_path(points, IN_3D, "task.fence=1")
    assert (index, fault.cause) == (2, "fence")
    assert follow_path(points, "task.fence=1") == (None, None)


@pytest.mark.parametrize(
    ("obstacle", "outside", "inside"),
    [
        ("center=[1, 0, 1], radius=0.5", (1.3, 0.3, 1.3), (1.28, 0.28, 1.28)),
        ("center=[1, 0, 1], size=[1, 2, 0.5]", (1, 0, 1.26), (1.49, 0.99, 1.24)),
        ("center=[1, 0], radius=0.5", (1.4, 0.4, 0), (1.3, 0.3, 100)),
    ],
)
def test_entering_an_obstacle_is_a_fault(obstacle, outside, inside):
    index, fault = follow_path([(0, 0, 0), outside, inside], IN_3D, f"task.obstacles=[{{{obstacle}}}]")
    assert (index, fault.cause) == (2, "obstacle") and "entry 1" in fault.message


def test_a_robot_may_leave_an_obstacle_once():
    heights = [1.2, 1.0, 1.501, 1.499, 1.6, 1.499]
    assert follow_path([(1, 0, z) for z in heights], IN_3D, SPHERE)[0] == 5


def test_a_robot_that_starts_beside_an_obstacle_may_not_enter_it():
    assert follow_path([(1, 0, z) for z in (1.501, 1.499, 1.45)], IN_3D, SPHERE)[0] == 2


def test_a_quaternions_noise_is_in_radians_and_a_components_is_not():
    outputs = build_limits("outputs.attitude.noise=0.02", "outputs.attitude_z.noise=0.003").outputs
    assert [outputs[f"attitude_{axis}"].noise for axis in "wxyz"] == [0.01, 0.01, 0.01, 0.003]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ([SPHERE], "center has 3 coordinates and task.position has 2"),
        (["task.obstacles=[{center=[1, 0, 1], size=[1, 1]}]"], "as many numbers as center"),
        (["task.fence=1", "task.position=['x', 'x']"], "different names"),
        (["expressions.upright.weight=1"], "did you mean uprightness"),
        (["task.goal.attitude=1"], "by its components, attitude_w"),
        (["task.goal.attitude_z=1.57"], "have the norm 1.57"),
        (["states.attitude_x.weight=1"], "did you mean attitude"),
        (["states.attitude.limits=[0, 1]"], "limits on an expression"),
        (["mocap.orientation='x'"], "no quaternion output named x"),
    ],
)
def test_mistakes_are_explained(settings, message):
    with pytest.raises((ModelError, InputError), match=message):
        build_limits(*settings)
