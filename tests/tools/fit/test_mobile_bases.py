"""The presets for wheeled bases, on bags."""

import json

import numpy as np
import pytest
from ruamel.yaml import YAML

from dualctl.config import InputError
from dualctl.config.loading import load_config
from dualctl.tools.fit.pipeline import fit_logs
from tests.support import localizers
from tests.support.bags import (
    GEOMETRY,
    NOMINAL_GEOMETRY,
    TIME_STEP,
    Drive,
    compute_odometry,
    create_joint_state,
    generate_smooth_signals,
    integrate_poses,
    list_pose_messages,
    list_wheel_messages,
    simulate_drive,
    write_bag,
)
from tests.support.pendulum_logs import write_log

DRIVE = simulate_drive(0, seconds=40)
ODOMETRY = compute_odometry(DRIVE.angles, NOMINAL_GEOMETRY)


@pytest.fixture
def fit_bag(tmp_path):
    def fit_bag(messages, preset="diff_drive"):
        return fit_logs(load_config(preset), [write_bag(tmp_path / "run", messages)])

    return fit_bag


def assert_recovers(result, expected, tolerance):
    assert result.misfits == []
    for name, truth in expected.items():
        value, std, _ = result.parameters[name]
        assert abs(value - truth) < min(tolerance * abs(truth), 4 * std), name


@pytest.mark.parametrize("localizer", ["amcl", "slam", "extrapolated", "extrapolated_noisy"])
def test_poses_that_jump_and_drift(fit_bag, localizer):
    messages = localizers.LOCALIZERS[localizer](DRIVE, np.random.default_rng(0))
    messages += list_pose_messages("/odom", DRIVE.times[::50], ODOMETRY[::50], "Odometry", "odom")
    assert_recovers(fit_bag(list_wheel_messages(DRIVE, stride=25) + messages), GEOMETRY, 0.015)


def test_one_command_prints_the_controllers_parameters(run_main, tmp_path):
    """With a mirrored wheel, and a tracked frame that is off the axle and turned."""
    mirrored = DRIVE._replace(angles=DRIVE.angles * [-1, 1])
    messages = localizers.track_with_mocap(DRIVE, np.random.default_rng(0), stride=50)
    write_bag(tmp_path / "run", list_wheel_messages(mirrored, stride=25) + messages, "SQLITE3")
    nominal = "--nominal", "wheel_separation=0.39", "--nominal", "wheel_radius=0.077"
    status, stdout, _ = run_main("fit", "diff_drive", "run", *nominal)
    assert status == 0
    assert "Reversed the sign of left_wheel_velocity" in stdout
    documents = YAML().load_all(stdout[stdout.index("# The fitted geometry") :])
    absolute, relative = (document["diff_drive_controller"]["ros__parameters"] for document in documents)
    assert (absolute["wheel_separation_multiplier"], relative["wheel_separation"]) == (1, 0.39)
    for parameters in (absolute, relative):
        products = {
            name: parameters[f"{name}_multiplier"] * parameters[name[name.index("wheel") :]]
            for name in GEOMETRY
        }
        assert products == pytest.approx(GEOMETRY, rel=0.002)
    result = json.loads(run_main("fit", "diff_drive-fit.toml", "run", "--json")[1])
    assert [result["parameters"][f"sensor_{name}"]["value"] for name in ("x", "y", "yaw")] == pytest.approx(
        localizers.MOUNTING, abs=0.002
    )


def test_one_circle_gives_no_controller_parameters(fit_bag):
    angles = np.outer(DRIVE.times[:5000], [3, 5])
    drive = Drive(DRIVE.times[:5000], angles, compute_odometry(angles, GEOMETRY))
    messages = list_wheel_messages(drive, stride=50) + localizers.track_with_mocap(
        drive, np.random.default_rng(0), 50
    )
    assert fit_bag(messages).controller_yaml.startswith("# No controller parameters")


def test_wheel_odometry_is_refused_by_its_frame(fit_bag):
    odometry = list_pose_messages("/odom", DRIVE.times[::50], ODOMETRY[::50], "Odometry", "odom")
    with pytest.raises(InputError, match="computed from the wheels and cannot calibrate them"):
        fit_bag(list_wheel_messages(DRIVE, stride=50) + odometry)


def test_wheel_odometry_in_another_frame_is_recognized_by_its_motion(fit_bag):
    result = fit_bag(
        list_wheel_messages(DRIVE, stride=50) + list_pose_messages("/pose", DRIVE.times[::35], ODOMETRY[::35])
    )
    assert "computed from the wheels" in result.misfits[0]
    assert result.controller_yaml is None


def test_zero_poses_give_the_result_of_missing_ones(tmp_path):
    rows, results = np.s_[:10_000:25], []
    velocities = np.diff(DRIVE.angles[::25], axis=0)[:400].T / (25 * TIME_STEP)
    log = {
        "t": DRIVE.times[rows],
        "left_wheel_velocity": velocities[0],
        "right_wheel_velocity": velocities[1],
    }
    for fill in (np.nan, 0.0):
        poses = np.random.default_rng(0).normal(DRIVE.poses[rows], 0.001)
        poses[100:125] = poses[300:303] = fill
        path = write_log(tmp_path / "log.csv", log | dict(zip(("x", "y", "heading"), poses.T, strict=True)))
        results.append(fit_logs(load_config("diff_drive"), [path]))
    assert results[1].parameters == results[0].parameters
    assert [result.dropout_count for result in results] == [0, 28]


def test_a_mecanum_base(fit_bag):
    random, radius, offset_sum, lateral_gain = np.random.default_rng(0), 0.048, 0.38, 0.93
    forward, leftward, turn = TIME_STEP * generate_smooth_signals(random, 15_000, [-0.5] * 3, [0.5] * 3).T
    sideways, around = leftward / lateral_gain, offset_sum * turn
    travel = [
        forward - sideways - around,
        forward + sideways + around,
        forward + sideways - around,
        forward - sideways + around,
    ]
    drive = Drive(
        TIME_STEP * np.arange(15_000),
        np.cumsum(travel, axis=1).T / radius,
        integrate_poses(forward, leftward, turn),
    )
    names = [f"{corner}_wheel_joint" for corner in ("front_left", "front_right", "back_left", "back_right")]
    result = fit_bag(
        list_wheel_messages(drive, names, 25) + localizers.track_with_mocap(drive, random, 50), "mecanum"
    )
    assert_recovers(
        result, {"wheel_radius": radius, "wheel_offset_sum": offset_sum, "lateral_gain": lateral_gain}, 0.005
    )
    assert "wheels_radius: 0.04" in result.controller_yaml


@pytest.mark.parametrize(("name", "storage"), [("free_a", "MCAP"), ("free_b", "SQLITE3")])
def test_the_real_optiodom_runs_as_bags(datasets, run_main, tmp_path, name, storage):
    log = np.genfromtxt(datasets / f"optiodom_diffdrive/{name}.csv", delimiter=",", names=True)
    angles = np.cumsum([log["ticks_left"], log["ticks_right"]], axis=1).T * 2 * np.pi / (43.7 * 64)
    messages = [
        (time, "/joint_states", create_joint_state(time, ["left_wheel_joint", "right_wheel_joint"], row))
        for time, row in zip(log["t"], angles, strict=True)
    ]
    messages += list_pose_messages(
        "/robot/pose", log["t"], np.column_stack([log["x"], log["y"], log["theta"]])
    )
    write_bag(tmp_path / "run", messages, storage)
    result = json.loads(run_main("fit", "diff_drive", "run", "--json")[1])
    assert result["model_fits"]
    assert [result["parameters"][name]["value"] for name in GEOMETRY] == pytest.approx(
        [0.2010, 0.04175, 0.04174], rel=0.01
    )
