"""A tree's typical efforts, inertias and lengths, from which priors, noise levels and weights follow."""

import math
from typing import NamedTuple

import casadi as ca
import numpy as np

from .mechanics import compute_inverse_dynamics, compute_poses
from .tree import Link, Tree

_SAMPLE_COUNT = 200
_GRAVITY = 9.81  # m/s^2; a payload's capacity is stated as a weight, whatever the mounting
_ARMATURE_PER_EFFORT = 0.005  # s^2; geared joints lie between about a tenth of this and five times it
_TYPICAL_ACCELERATION = 10.0  # rad/s^2 or m/s^2
_GRAVITY_MARGIN = 3.0
_MIN_EFFORT = 0.02  # of the largest, for a joint that carries almost nothing
_MIN_LENGTH = 0.02  # m


class Scales(NamedTuple):
    """Arrays are by joint, in the joint's units."""

    efforts: np.ndarray
    """The effort limit or, where the file has none, an estimate of what the links need."""
    armatures: np.ndarray
    """The file's, or else a typical one for the effort."""
    link_inertias: np.ndarray
    """The median of 1 / (M^-1)_jj without armature: a joint's inertia while the others are free."""
    locked_inertias: np.ndarray
    """The median of M_jj without armature."""
    reach: float
    """m, from the first joint to the farthest link."""
    capacity: float
    """kg: the payload that the joints can bear in nearly every pose."""


def sample_positions(tree: Tree, count: int, generator: np.random.Generator) -> np.ndarray:
    """A column for each pose, uniform within the limits and within half a turn or metre of home."""
    half_ranges = np.array([math.pi if joint.is_revolute else 0.5 for joint in tree.joints])
    low, high = np.array([joint.position_limits for joint in tree.joints]).T
    bounds = np.clip([tree.home - half_ranges, tree.home + half_ranges], low, high)
    return generator.uniform(bounds[0], bounds[1], (count, len(low))).T


def measure_scales(tree: Tree, payload_link: Link) -> Scales:
    size = len(tree.joints)
    q, a, rest = ca.SX.sym("q", size), ca.SX.sym("a", size), ca.SX.zeros(size)
    inertias = [ca.SX(segment.inertia) for segment in tree.segments]
    efforts, poses = compute_inverse_dynamics(tree, inertias, q, rest, a), compute_poses(tree, q)
    points = [
        poses[link.segment][1] + poses[link.segment][0] @ link.pose[:3, 3] for link in tree.links.values()
    ]
    points += [
        p + R @ (2 * segment.inertia[1:4] / segment.inertia[0])  # the far end of a uniform link
        for segment, (R, p) in zip(tree.segments, list(poses.values())[1:], strict=True)
        if segment.inertia[0] > 0
    ]
    distances = ca.vertcat(*(ca.norm_2(point - poses[0][1]) for point in points))
    R, p = poses[payload_link.segment]
    results = [efforts, ca.jacobian(efforts, a), distances, ca.jacobian(p + R @ payload_link.pose[:3, 3], q)]
    evaluate = ca.Function("scales", [q, a], results)
    positions = sample_positions(tree, _SAMPLE_COUNT, np.random.default_rng(0))
    samples = [[value.full() for value in evaluate(position, 0)] for position in positions.T]
    gravity, M, distances, jacobians = (np.array(values) for values in zip(*samples, strict=True))
    gravity = np.abs(gravity[..., 0])

    locked_inertias = np.median(np.diagonal(M, axis1=1, axis2=2), axis=0)
    regularization = 1e-9 * max(locked_inertias.max(), 1e-3) * np.eye(size)
    link_inertias = np.median(1 / np.diagonal(np.linalg.inv(M + regularization), axis1=1, axis2=2), axis=0)
    estimates = _GRAVITY_MARGIN * gravity.max(axis=0) + _TYPICAL_ACCELERATION * locked_inertias
    limits = np.array([max(map(abs, joint.effort_limits)) for joint in tree.joints])
    limits = np.where(np.isfinite(limits), limits, np.maximum(estimates, _MIN_EFFORT * estimates.max() or 1))

    reach = max(float(distances.max()), _MIN_LENGTH)
    levers = np.maximum(np.abs(jacobians[:, 2]), 0.1 * reach)
    bearable_masses = ((limits - gravity) / (_GRAVITY * levers)).min(axis=1)
    moving_mass = sum(segment.inertia[0] for segment in tree.segments) or 1.0
    capacity = np.clip(np.quantile(bearable_masses, 0.02), 0.1 * moving_mass, moving_mass)
    armatures = np.array([joint.armature for joint in tree.joints])
    armatures = np.where(armatures > 0, armatures, _ARMATURE_PER_EFFORT * limits)
    return Scales(limits, armatures, link_inertias, locked_inertias, reach, float(capacity))
