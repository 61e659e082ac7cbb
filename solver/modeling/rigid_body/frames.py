"""Link frames and clearances, as expressions of the joint positions."""

import itertools
import math
import re
from collections.abc import Callable, Collection
from functools import reduce
from typing import NamedTuple

import casadi as ca
import numpy as np

from ..symbol import get_expression
from ..tracing import Namespace
from ..variables import Expression
from .mechanics import compute_poses
from .scales import sample_positions
from .tree import WORLD, Tree

_FRAME_NAME = re.compile(r"(?P<link>\w+?)(_(?P<axis>[xyz])_axis)?_(?P<component>[xyz])")
_SAMPLE_COUNT = 2000
_NEAR_RADII = 3.0  # a pair that no sampled pose brings within this many radii of contact is not checked
_MAX_CONTACT_FRACTION = 0.3  # of the poses; capsules that touch more often are neighbors by design


class Capsule(NamedTuple):
    """The ends of its axis, in a segment's frame."""

    segment: int
    start: np.ndarray
    end: np.ndarray


def build_frame_expressions(tree: Tree, names: Collection[str], link_name: str) -> list[Expression]:
    """For those of `names` that have the form LINK_x, a position, or LINK_z_axis_x, a direction.

    The coordinates of `link_name` come first, without those that are constant.
    """
    q, expressions = ca.SX.sym("q", len(tree.joints)), []
    poses = compute_poses(tree, q)
    for name in dict.fromkeys([*(f"{link_name}_{axis}" for axis in "xyz"), *names]):
        if (match := _FRAME_NAME.fullmatch(name)) and (link := tree.links.get(match["link"])):
            (R, p), axis = poses[link.segment], match["axis"]
            vector = R @ link.pose[:3, "xyz".index(axis)] if axis else p + R @ link.pose[:3, 3]
            if not (value := vector["xyz".index(match["component"])]).is_constant() or name in names:
                expressions.append(Expression(name, "" if axis else "m", _bind_positions(tree, q, value)))
    return expressions


def build_floor_clearance(tree: Tree, radius: float, height: float) -> list[Expression]:
    """The distance from the lowest capsule to the plane z = `height`. Empty if no link moves vertically."""
    q = ca.SX.sym("q", len(tree.joints))
    heights = ca.vertcat(*(point[2] for axis in _place_capsules(tree, q) for point in axis))
    samples = _sample_function(tree, q, heights)
    # A point that the base holds near the floor, such as the shoulder, is no hazard.
    rows = np.flatnonzero(np.ptp(samples, axis=1) > 1e-6).tolist()
    return _build_clearance("floor_clearance", tree, q, [heights[i] - radius - height for i in rows])


def build_self_clearance(tree: Tree, radius: float) -> list[Expression]:
    """The smallest distance between two capsules that can collide. Empty if none can."""
    q, distances = ca.SX.sym("q", len(tree.joints)), []
    placed = zip(build_capsules(tree), _place_capsules(tree, q), strict=True)
    for (first, first_axis), (second, second_axis) in itertools.combinations(placed, 2):
        parents = [WORLD if c.segment == WORLD else tree.segments[c.segment].parent for c in (first, second)]
        if not {first.segment, parents[0]} & {second.segment, parents[1]}:  # neither adjacent nor siblings
            distances.append(compute_segment_distance(*first_axis, *second_axis) - 2 * radius)
    if not distances:
        return []
    samples = _sample_function(tree, q, ca.vertcat(*distances))
    can_collide = (samples.min(axis=1) < _NEAR_RADII * radius) & (np.ptp(samples, axis=1) > radius)
    can_collide &= (samples < radius).mean(axis=1) < _MAX_CONTACT_FRACTION
    return _build_clearance("self_clearance", tree, q, [distances[i] for i in np.flatnonzero(can_collide)])


def build_capsules(tree: Tree) -> list[Capsule]:
    """From each joint to the next ones, and from a last joint to its farthest link or end."""
    capsules = []
    for index in (WORLD, *range(len(tree.segments))):
        ends = [segment.placement[:3, 3] for segment in tree.segments if segment.parent == index]
        if index == WORLD:  # the base is a column under each first joint
            capsules += [Capsule(WORLD, end * [1, 1, 0], end) for end in ends]
            continue
        if not ends:
            inertia = tree.segments[index].inertia
            points = [link.pose[:3, 3] for link in tree.links.values() if link.segment == index]
            points.append(2 * inertia[1:4] / (inertia[0] or math.inf))
            ends = [max(points, key=lambda point: point @ point)]
        capsules += [Capsule(index, np.zeros(3), end) for end in ends]
    return capsules


def compute_segment_distance(a: ca.SX, b: ca.SX, c: ca.SX, d: ca.SX) -> ca.SX:
    """min |a + s (b - a) - c - t (d - c)| over s and t in [0, 1]. Either segment may be a point."""
    first, second, offset, tiny = b - a, d - c, a - c, 1e-12
    ff, ss, fs = ca.sumsqr(first) + tiny, ca.sumsqr(second) + tiny, ca.dot(first, second)
    fo, so = ca.dot(first, offset), ca.dot(second, offset)

    def clip(value: ca.SX) -> ca.SX:
        return ca.fmin(ca.fmax(value, 0), 1)

    s = clip((fs * so - ss * fo) / (ff * ss - fs**2 + tiny**2))
    t = clip((fs * s + so) / ss)
    s = clip((fs * t - fo) / ff)
    return ca.sqrt(ca.sumsqr(offset + s * first - t * second) + tiny)


def _place_capsules(tree: Tree, q: ca.SX) -> list[tuple[ca.SX, ca.SX]]:
    poses = compute_poses(tree, q)
    placed = [(poses[capsule.segment], capsule) for capsule in build_capsules(tree)]
    return [(p + R @ capsule.start, p + R @ capsule.end) for (R, p), capsule in placed]


def _sample_function(tree: Tree, q: ca.SX, values: ca.SX) -> np.ndarray:
    positions = sample_positions(tree, _SAMPLE_COUNT, np.random.default_rng(0))
    return (
        ca.Function("samples", [q], [ca.densify(values)], {"cse": True}).map(_SAMPLE_COUNT)(positions).full()
    )


def _build_clearance(name: str, tree: Tree, q: ca.SX, distances: list[ca.SX]) -> list[Expression]:
    if not distances:
        return []
    return [Expression(name, "m", _bind_positions(tree, q, reduce(ca.fmin, distances)), (0.0, math.inf))]


def _bind_positions(tree: Tree, q: ca.SX, value: ca.SX) -> Callable[..., ca.SX]:
    def evaluate(x: Namespace, _u: Namespace, _k: Namespace) -> ca.SX:
        positions = [get_expression(getattr(x, f"{joint.name}_position")) for joint in tree.joints]
        return ca.substitute(value, q, ca.vertcat(*positions))

    return evaluate
