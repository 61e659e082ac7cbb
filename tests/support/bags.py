"""Writes ROS 2 bags, and simulates a wheeled base that shares no code with the product."""

from typing import NamedTuple

import numpy as np
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

TYPESTORE = get_typestore(Stores.LATEST)
EPOCH = 1.7e9
GEOMETRY = {"wheel_separation": 0.42, "left_wheel_radius": 0.0812, "right_wheel_radius": 0.0795}
NOMINAL_GEOMETRY = {"wheel_separation": 0.39, "left_wheel_radius": 0.077, "right_wheel_radius": 0.077}
TIME_STEP = 0.002


def create_message(type_name, *arguments):
    package, name = type_name.split("/")
    return TYPESTORE.types[f"{package}/msg/{name}"](*arguments)


def create_header(time, frame=""):
    seconds, nanoseconds = divmod(round(time * 1e9) + round(EPOCH * 1e9), 10**9)
    return create_message(
        "std_msgs/Header", create_message("builtin_interfaces/Time", seconds, nanoseconds), frame
    )


def create_vector(x=0.0, y=0.0, z=0.0):
    return create_message("geometry_msgs/Vector3", x, y, z)


def create_quaternion(heading):
    return create_message("geometry_msgs/Quaternion", 0.0, 0.0, np.sin(heading / 2), np.cos(heading / 2))


def create_twist(speed, turn_rate):
    return create_message("geometry_msgs/Twist", create_vector(x=speed), create_vector(z=turn_rate))


def create_joint_state(time, names, positions=(), velocities=(), efforts=()):
    arrays = (np.array(values, dtype=float) for values in (positions, velocities, efforts))
    return create_message("sensor_msgs/JointState", create_header(time), list(names), *arrays)


def create_pose(type_name, time, pose, frame="map"):
    x, y, heading = pose
    header = create_header(time, frame)
    plain = create_message(
        "geometry_msgs/Pose", create_message("geometry_msgs/Point", x, y, 0.0), create_quaternion(heading)
    )
    uncertain = create_message("geometry_msgs/PoseWithCovariance", plain, np.zeros(36))
    twist = create_message("geometry_msgs/TwistWithCovariance", create_twist(0.0, 0.0), np.zeros(36))
    return {
        "Pose": plain,
        "PoseWithCovariance": uncertain,
        "PoseStamped": create_message("geometry_msgs/PoseStamped", header, plain),
        "PoseWithCovarianceStamped": create_message(
            "geometry_msgs/PoseWithCovarianceStamped", header, uncertain
        ),
        "Odometry": create_message("nav_msgs/Odometry", header, "base_link", uncertain, twist),
    }[type_name]


def create_transform(time, parent, child, pose):
    transform = create_message(
        "geometry_msgs/Transform", create_vector(*pose[:2]), create_quaternion(pose[2])
    )
    stamped = create_message("geometry_msgs/TransformStamped", create_header(time, parent), child, transform)
    return create_message("tf2_msgs/TFMessage", [stamped])


def write_bag(path, messages, storage="MCAP", compression="NONE", typestore=TYPESTORE):
    """`messages` holds (arrival time, topic, message)."""
    writer, connections = Writer(path, version=9, storage_plugin=StoragePlugin[storage]), {}
    writer.set_compression(CompressionMode[compression], CompressionFormat.ZSTD)
    with writer:
        for time, topic, message in sorted(messages, key=lambda row: row[0]):
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=typestore)
            data = typestore.serialize_cdr(message, message.__msgtype__)
            writer.write(connections[topic], round(time * 1e9) + round(EPOCH * 1e9), data)
    return path


class Drive(NamedTuple):
    """One row per TIME_STEP."""

    times: np.ndarray
    angles: np.ndarray
    """Of the left and the right wheel."""
    poses: np.ndarray


def generate_smooth_signals(random, step_count, low, high):
    """Piecewise linear, with a knot every 2 s. One column per entry of `low`."""
    knots = random.uniform(low, high, (step_count // 1000 + 2, len(low)))
    return np.column_stack(
        [np.interp(np.arange(step_count) / 1000, range(len(knots)), column) for column in knots.T]
    )


def integrate_poses(forward, leftward, turn):
    """From the steps in the base's frame."""
    heading = 0.4 + np.cumsum(turn)
    position = 1 - 2j + np.cumsum((forward + 1j * leftward) * np.exp(1j * (heading - turn / 2)))
    return np.column_stack([position.real, position.imag, heading])


def compute_odometry(angles, geometry):
    left, right = (
        np.diff(angles, axis=0, prepend=angles[:1])
        * [geometry["left_wheel_radius"], geometry["right_wheel_radius"]]
    ).T
    return integrate_poses((left + right) / 2, 0, (right - left) / geometry["wheel_separation"])


def simulate_drive(seed, seconds=60, slip=0.002):
    """`slip` is each wheel's random walk, in rad per square root of a radian."""
    random, step_count = np.random.default_rng(seed), round(seconds / TIME_STEP)
    forward, turn = generate_smooth_signals(random, step_count, [-1, -3], [7, 3]).T
    steps = TIME_STEP * np.column_stack([forward - turn, forward + turn])
    slips = slip * np.abs(steps) ** 0.5 * random.standard_normal(steps.shape)
    poses = compute_odometry(np.cumsum(steps + slips, axis=0), GEOMETRY)
    return Drive(TIME_STEP * np.arange(step_count), np.cumsum(steps, axis=0), poses)


def compose_poses(first, second):
    position = (
        first[..., 0]
        + 1j * first[..., 1]
        + np.exp(1j * first[..., 2]) * (second[..., 0] + 1j * second[..., 1])
    )
    return np.stack([position.real, position.imag, first[..., 2] + second[..., 2]], axis=-1)


def invert_poses(poses):
    position = -(poses[..., 0] + 1j * poses[..., 1]) * np.exp(-1j * poses[..., 2])
    return np.stack([position.real, position.imag, -poses[..., 2]], axis=-1)


def list_wheel_messages(drive, names=("left_wheel_joint", "right_wheel_joint"), stride=10):
    """Positions alone, in encoder counts of 2 pi / 4096, which arrive 3 ms late."""
    angles = np.round(drive.angles * 4096 / (2 * np.pi)) * 2 * np.pi / 4096
    return [
        (time + 0.003, "/joint_states", create_joint_state(time, names, row))
        for time, row in zip(drive.times[::stride], angles[::stride], strict=True)
    ]


def list_pose_messages(topic, times, poses, type_name="PoseStamped", frame="map"):
    """They arrive 50 to 250 ms after their stamps."""
    latencies = np.random.default_rng(0).uniform(0.05, 0.25, len(times))
    return [
        (time + latency, topic, create_pose(type_name, time, pose, frame))
        for time, latency, pose in zip(times, latencies, poses, strict=True)
    ]
