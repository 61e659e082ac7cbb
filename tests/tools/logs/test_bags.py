"""Reading ROS 2 bags: storage, message types and the choice of topics."""

import shutil
import sqlite3
import subprocess
import sys

import numpy as np
import pytest
from mcap.writer import CompressionType, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from dualctl.config import InputError
from dualctl.tools.logs.columns import ColumnRequest
from dualctl.tools.logs.streams import read_stream
from tests.support.bags import (
    EPOCH,
    TYPESTORE,
    compose_poses,
    create_header,
    create_joint_state,
    create_message,
    create_pose,
    create_quaternion,
    create_transform,
    create_twist,
    create_vector,
    list_pose_messages,
    write_bag,
)

TIMES = 0.1 * np.arange(20)
POSES = np.column_stack([1 + TIMES, 2 - TIMES**2, 0.3 + TIMES])
WHEELS = ("left_wheel_velocity", "right_wheel_velocity")
POSE = ("x", "y", "heading")


def read_bag(path, controls=(), outputs=POSE, headers=None, topics=()):
    units = {"time": "s"} | dict.fromkeys([*controls, *outputs], "")
    return read_stream(path, ColumnRequest(units, headers or {}, {}, topics=topics, controls=controls))


def get_poses(stream):
    return np.column_stack([stream.signals[name].values for name in POSE])


def list_joint_messages(names, speeds, times=TIMES):
    return [(t, "/joint_states", create_joint_state(t, names, t * np.array(speeds))) for t in times]


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
@pytest.mark.parametrize("compression", ["NONE", "FILE", "MESSAGE"])
def test_a_bag_is_read_by_directory_or_file_with_header_stamps(tmp_path, storage, compression):
    bag = write_bag(tmp_path / "run", list_pose_messages("/pose", TIMES, POSES), storage, compression)
    for path in (bag, *bag.iterdir()):
        stream = read_bag(path)
        assert get_poses(stream) == pytest.approx(POSES)
        assert stream.signals["x"].times - EPOCH == pytest.approx(TIMES, abs=1e-6)
        assert stream.notes == ["Read x, y, heading from /pose."]


@pytest.mark.parametrize(("storage", "suffix"), [("MCAP", "mcap"), ("SQLITE3", "db3")])
def test_a_split_bag_needs_no_metadata(tmp_path, storage, suffix):
    (bag := tmp_path / "run #1").mkdir()
    for index, part in enumerate(np.split(np.arange(20), 2), 9):
        written = write_bag(
            tmp_path / f"part{index}", list_pose_messages("/pose", TIMES[part], POSES[part]), storage
        )
        shutil.copy(next(written.glob(f"*.{suffix}")), bag / f"run_{index}.{suffix}")
    assert get_poses(read_bag(bag)) == pytest.approx(POSES)


def test_an_old_sqlite_bag_without_definitions(tmp_path):
    bag = write_bag(tmp_path / "run", list_pose_messages("/pose", TIMES, POSES), "SQLITE3")
    database = sqlite3.connect(bag / "run.db3")
    database.executescript("DROP TABLE message_definitions; UPDATE schema SET schema_version = 3")
    database.close()
    assert get_poses(read_bag(bag)) == pytest.approx(POSES)


@pytest.fixture(scope="module")
def long_messages():
    """Enough for three levels in SQLite's tree."""
    return [(t, "/odom", create_pose("Odometry", t, (1 + t, 1, 0))) for t in np.arange(1.0, 4000)]


@pytest.mark.parametrize(
    ("storage", "compression"),
    [("MCAP", "NONE"), ("MCAP", "STORAGE"), ("SQLITE3", "NONE"), ("SQLITE3", "FILE")],
)
def test_a_truncated_bag_gives_what_it_holds_and_says_so(tmp_path, long_messages, storage, compression):
    bag = write_bag(tmp_path / "run", long_messages, storage, compression)
    (file,) = (path for path in bag.iterdir() if path.suffix != ".yaml")
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 3 // 10])
    stream = read_bag(bag)
    times, values = stream.signals["x"]
    assert len(values) > (1100 if compression == "NONE" else 600)
    assert values == pytest.approx(2 + np.arange(len(values)))
    assert times - EPOCH == pytest.approx(values - 1)
    assert "is truncated" in stream.notes[0]


def test_a_truncated_lz4_file_from_the_reference_mcap_writer(tmp_path, long_messages):
    type_name, path = "nav_msgs/msg/Odometry", tmp_path / "run.mcap"
    with path.open("wb") as file:
        writer = Writer(file, chunk_size=100_000, compression=CompressionType.LZ4)
        writer.start("ros2")
        schema = writer.register_schema(
            type_name, "ros2msg", TYPESTORE.generate_msgdef(type_name, 2)[0].encode()
        )
        channel = writer.register_channel("/odom", "cdr", schema)
        for time, _, message in long_messages:
            writer.add_message(channel, int(time), bytes(TYPESTORE.serialize_cdr(message, type_name)), 0)
        writer.finish()
    assert len(read_bag(path).signals["x"].times) == len(long_messages)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert len(read_bag(path).signals["x"].times) > 0.45 * len(long_messages)


@pytest.mark.parametrize(("storage", "name"), [("MCAP", "run.mcap"), ("SQLITE3", "run.db3")])
def test_random_damage_gives_signals_or_an_input_error(tmp_path, storage, name):
    path = write_bag(tmp_path / "run", list_pose_messages("/pose", TIMES, POSES), storage) / name
    original, random = np.fromfile(path, np.uint8), np.random.default_rng(0)
    for _ in range(15):
        damaged = original[: random.integers(len(original)) if random.random() < 0.5 else None].copy()
        damaged[random.random(len(damaged)) < 0.001] = random.integers(256)
        damaged.tofile(path)
        try:
            assert np.isfinite(read_bag(path).signals["x"].times).all()
        except InputError as error:
            assert name in str(error)


@pytest.mark.parametrize(
    "type_name", ["Pose", "PoseStamped", "PoseWithCovariance", "PoseWithCovarianceStamped", "Odometry"]
)
def test_each_pose_type_needs_no_mapping(tmp_path, type_name):
    messages = [(t, "/pose", create_pose(type_name, t, pose)) for t, pose in zip(TIMES, POSES, strict=True)]
    assert get_poses(read_bag(write_bag(tmp_path / "run", messages))) == pytest.approx(POSES)


def test_twist_imu_and_joints_need_no_mapping(tmp_path):
    messages = []
    for t in TIMES:
        vectors = create_quaternion(t), create_vector(z=2 * t), create_vector(x=3 * t)
        imu = create_message(
            "sensor_msgs/Imu", create_header(t), *(v for item in vectors for v in (item, np.zeros(9)))
        )
        # The joints' order changes, and the arrivals are on another clock than the stamps.
        order = slice(None, None, 1 if t < 1 else -1)
        joints = create_joint_state(
            t, ["elbow-joint", "wrist"][order], [4 * t, 0][order], (), [5 * t, 0][order]
        )
        rows = ("/cmd_vel", create_twist(6 * t, 0.0)), ("/imu", imu), ("/joint_states", joints)
        messages += [(t + 500, *row) for row in rows]
    outputs = ("yaw", "yaw_rate", "accel_x", "elbow_joint_position")
    signals = read_bag(
        write_bag(tmp_path / "run", messages), ("elbow_joint_effort", "speed"), outputs
    ).signals
    for factor, name in enumerate((*outputs, "elbow_joint_effort", "speed"), 1):
        assert signals[name].values == pytest.approx(factor * TIMES)
        assert signals[name].times - EPOCH == pytest.approx(TIMES, abs=1e-6)


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
def test_any_field_of_a_custom_type_is_mapped_by_path(tmp_path, storage):
    typestore = get_typestore(Stores.LATEST)
    typestore.register(get_types_from_msg("int16[] pwm\ngeometry_msgs/Vector3 tilt", "rig/msg/Status"))
    status = typestore.types["rig/msg/Status"]
    messages = [
        (i, "/rig/status", status(np.array([0, i], np.int16), create_vector(y=i / 2))) for i in range(9)
    ]
    messages += [(i, "/rig", create_message("std_msgs/Float32", -i)) for i in range(9)]
    bag = write_bag(tmp_path / "run", messages, storage, typestore=typestore)
    headers = {"u": "/rig/status.pwm[1]", "a": "/rig/status/tilt/y", "b": "/rig"}
    signals = read_bag(bag, ("u",), ("a", "b"), headers).signals
    assert [signals[name].values[-1] for name in "uab"] == [8, 4, -8]
    with pytest.raises(InputError, match="no such number"):
        read_bag(bag, (), ("a",), {"a": "/rig/status.tilt"})
    with pytest.raises(InputError, match=r"--column a=/TOPIC.FIELD.*/rig/status \(Status\)"):
        read_bag(bag, (), ("a",))


def test_a_car_takes_its_drive_commands_before_a_twist(tmp_path):
    typestore, type_name = get_typestore(Stores.LATEST), "ackermann_msgs/msg/AckermannDrive"
    typestore.register(get_types_from_msg("float32 steering_angle\nfloat32 speed", type_name))
    messages = [(i, "/drive", typestore.types[type_name](i / 8, i)) for i in range(9)]
    messages += [(i, "/cmd_vel", create_twist(7.0, 0.0)) for i in range(9)]
    bag = write_bag(tmp_path / "run", messages, typestore=typestore)
    signals = read_bag(bag, ("speed", "steering_angle"), ()).signals
    assert {name: signal.values[-1] for name, signal in signals.items()} == {"speed": 8, "steering_angle": 1}


def test_ambiguous_topics_are_listed_and_a_goal_is_no_candidate(tmp_path):
    messages = list_pose_messages("/amcl_pose", TIMES, POSES) + list_pose_messages(
        "/goal_pose", TIMES, 0 * POSES
    )
    assert get_poses(read_bag(write_bag(tmp_path / "one", messages))) == pytest.approx(POSES)
    bag = write_bag(tmp_path / "two", messages + list_pose_messages("/mocap", TIMES, POSES / 2))
    with pytest.raises(InputError, match=r"x could come from /amcl_pose, /mocap. Choose with --topic"):
        read_bag(bag)
    assert get_poses(read_bag(bag, topics=["/mocap"])) == pytest.approx(POSES / 2)
    assert get_poses(read_bag(bag, headers={"x": "/mocap"})) == pytest.approx(POSES / 2)
    with pytest.raises(InputError, match="--topic /vicon is not in the bag"):
        read_bag(bag, topics=["/vicon"])


@pytest.mark.parametrize(
    ("names", "speeds"),
    [
        (["wheel_right_joint", "left_arm_joint", "wheel_left_joint"], [3, 9, 2]),
        (["LeftWheel", "RightWheel", "left_caster_wheel"], [2, 3, 9]),
        (["l_motor", "r_motor"], [2, 3]),
        (["fl_wheel", "rl_wheel", "fr_wheel", "rr_wheel"], [1, 3, 2, 4]),
    ],
)
def test_wheel_joints_are_found_by_name_and_differenced(tmp_path, names, speeds):
    signals = read_bag(write_bag(tmp_path / "run", list_joint_messages(names, speeds)), WHEELS, ()).signals
    assert [signals[name].values for name in WHEELS] == pytest.approx(np.outer([2, 3], np.ones(19)), rel=1e-4)


def test_wrapped_wheels_with_unknown_names_are_given_by_column(tmp_path):
    messages = [
        (t, "/joint_states", create_joint_state(t, "ab", np.array([20, -9]) * t % (2 * np.pi))) for t in TIMES
    ]
    bag = write_bag(tmp_path / "run", messages)
    with pytest.raises(InputError, match=r"--column left_wheel_velocity=JOINT.*the joints a, b"):
        read_bag(bag, WHEELS, ())
    signals = read_bag(bag, WHEELS, (), dict(zip(WHEELS, ["a", "/joint_states.b"], strict=True))).signals
    assert [signals[name].values for name in WHEELS] == pytest.approx(
        np.outer([20, -9], np.ones(19)), rel=1e-4
    )


def test_tf_is_sampled_at_the_corrections_of_a_postdating_localizer(tmp_path):
    corrections = np.column_stack([TIMES, -TIMES, TIMES / 2])[np.arange(20) // 2 * 2]
    messages = list_joint_messages(["left_wheel", "right_wheel"], [1, 1])
    messages += [
        (t, "/tf", create_transform(t, "odom", "base_link", pose))
        for t, pose in zip(TIMES, POSES, strict=True)
    ]
    stream = read_bag(write_bag(tmp_path / "odometry", messages), WHEELS)
    assert "/tf:odom:base_link, is in the odometry frame" in stream.hints["x"]
    messages += [
        (t, "/tf", create_transform(t + 1, "map", "odom", c)) for t, c in zip(TIMES, corrections, strict=True)
    ]
    messages += [(0, "/tf_static", create_transform(0, "base_link", "laser", (0.2, 0, 0)))]
    bag, expected = write_bag(tmp_path / "map", messages), compose_poses(corrections, POSES)[2::2]
    assert get_poses(read_bag(bag, WHEELS)) == pytest.approx(expected, abs=1e-5)
    laser_poses = get_poses(read_bag(bag, WHEELS, topics=["/tf:map:laser"]))
    assert laser_poses == pytest.approx(compose_poses(expected, np.array([0.2, 0, 0])), abs=1e-5)


def test_a_csv_file_loads_no_other_formats_library(tmp_path):
    (tmp_path / "log.csv").write_text("t,y\n0,1\n")
    code = (
        "import sys, pathlib; from dualctl.tools.logs import columns, streams;"
        "streams.read_stream(pathlib.Path('log.csv'), columns.ColumnRequest({'time': 's', 'y': ''}, {}, {}));"
        "print([name for name in ('rosbags', 'apsw', 'python_calamine', 'scipy.io') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "[]\n"
