"""Simulated pose sources with the errors of real ones. Each returns messages for `write_bag`."""

import functools

import numpy as np
from scipy.signal import lfilter

from .bags import NOMINAL_GEOMETRY, compose_poses, compute_odometry, invert_poses, list_pose_messages

MOUNTING = 0.1, -0.05, 2.0


def generate_noise(random, count, std, correlation=0.0):
    """Rows of (x, y, heading) errors. `correlation` is between consecutive rows."""
    return std * lfilter(
        [(1 - correlation**2) ** 0.5], [1, -correlation], random.normal(size=(count, 3)), axis=0
    )


def track_with_mocap(drive, random, stride=5):
    poses = compose_poses(drive.poses[::stride], np.array(MOUNTING))
    poses += generate_noise(random, len(poses), [5e-4, 5e-4, 2e-3])
    return list_pose_messages("/mocap/pose", drive.times[::stride], poses)


def track_with_amcl(drive, random):
    """An update every 0.6 s, with correlated errors of 3 cm."""
    poses = drive.poses[::300] + generate_noise(random, len(drive.poses[::300]), [0.03, 0.03, 0.02], 0.8)
    return list_pose_messages("/amcl_pose", drive.times[::300], poses, "PoseWithCovarianceStamped")


def track_with_slam(drive, random):
    """At 10 Hz, with a random walk and a jump of 15 cm about every 12 s."""
    count = len(drive.poses[::50])
    jumps = generate_noise(random, count, [0.15, 0.15, 0.05]) * (random.random((count, 1)) < 0.008)
    errors = np.cumsum(generate_noise(random, count, [0.002, 0.002, 0.0005]) + jumps, axis=0)
    errors += generate_noise(random, count, [0.01, 0.01, 0.005])
    return list_pose_messages("/pose", drive.times[::50], drive.poses[::50] + errors)


def track_with_extrapolation(drive, random, noise=0.0):
    """Odometry with the nominal geometry at 10 Hz, corrected every 0.6 s."""
    odometry, rows = compute_odometry(drive.angles, NOMINAL_GEOMETRY), np.arange(0, len(drive.times), 50)
    fixes = drive.poses[::300] + generate_noise(random, len(drive.poses[::300]), [0.02, 0.02, 0.01], 0.5)
    poses = compose_poses(compose_poses(fixes, invert_poses(odometry[::300]))[rows // 300], odometry[rows])
    return list_pose_messages("/pose", drive.times[rows], poses + generate_noise(random, len(rows), noise))


LOCALIZERS = {
    "mocap": track_with_mocap,
    "amcl": track_with_amcl,
    "slam": track_with_slam,
    "extrapolated": track_with_extrapolation,
    "extrapolated_noisy": functools.partial(track_with_extrapolation, noise=0.001),
}
