"""The efforts as a linear function of the standard parameters, and the combinations that motion reveals."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import casadi as ca
import numpy as np

from .inertia import INERTIAL_NAMES, build_transform_matrix, transform_inertia
from .mechanics import compute_inverse_dynamics
from .scales import sample_positions
from .tree import Link, Tree

JOINT_TERMS = ("viscous", "coulomb", "armature")
PAYLOAD = "payload"
_SAMPLE_COUNT = 300
_TYPICAL_VELOCITY, _TYPICAL_ACCELERATION = 0.5, 3.0  # rad/s and rad/s^2, or m/s and m/s^2
_RANK_TOLERANCE = 1e-7


class BaseParameters(NamedTuple):
    """base = standard[independent] + weights @ standard[dependent]."""

    independent: list[str]
    dependent: list[str]
    weights: np.ndarray


class Regressor:
    """The standard parameters are ten for each segment, ten for the payload, and three for each joint.

    A segment's are in the frame of the link that it is named after, and the payload's in that of its link.
    """

    def __init__(self, tree: Tree, payload_link: Link) -> None:
        self.tree, self.payload_link = tree, payload_link
        self.segment_names = [
            [f"{segment.name or f'segment{index}'}_{name}" for name in INERTIAL_NAMES]
            for index, segment in enumerate(tree.segments)
        ]
        # A URDF may have a link with this name.
        prefix = "link_" if any(segment.name == PAYLOAD for segment in tree.segments) else ""
        self.segment_names = [[prefix + name for name in names] for names in self.segment_names]
        self.segment_poses = [
            tree.links[segment.name].pose if segment.name else np.eye(4) for segment in tree.segments
        ]
        """Of each segment's named link."""
        self.payload_names = [f"{PAYLOAD}_{name}" for name in INERTIAL_NAMES]
        self.file_values = dict.fromkeys(self.payload_names, 0.0)
        """Every standard parameter, as the file has it."""
        for names, segment, pose in zip(self.segment_names, tree.segments, self.segment_poses, strict=True):
            inertia = transform_inertia(segment.inertia, np.linalg.inv(pose))
            self.file_values.update(zip(names, inertia.tolist(), strict=True))
        for joint in tree.joints:
            self.file_values.update({f"{joint.name}_{term}": getattr(joint, term) for term in JOINT_TERMS})
        self.names = list(self.file_values)

    def compute_efforts(
        self, values: dict[str, ca.SX], q: ca.SX, v: ca.SX, a: ca.SX, friction_v: ca.SX, directions: ca.SX
    ) -> ca.SX:
        """tau = inverse dynamics + armature a + viscous friction_v + coulomb directions + springs."""
        tree, link = self.tree, self.payload_link

        def to_segment(names: list[str], pose: np.ndarray) -> ca.SX:
            return ca.DM(build_transform_matrix(pose)) @ ca.vertcat(*(values[name] for name in names))

        inertias = list(map(to_segment, self.segment_names, self.segment_poses, strict=True))
        inertias[link.segment] += to_segment(self.payload_names, link.pose)
        efforts = compute_inverse_dynamics(tree, inertias, q, v, a)
        for j, joint in enumerate(tree.joints):
            viscous, coulomb, armature = (values[f"{joint.name}_{term}"] for term in JOINT_TERMS)
            efforts[j] += armature * a[j] + viscous * friction_v[j] + coulomb * directions[j]
            efforts[j] += joint.spring_stiffness * (q[j] - joint.spring_position)
        return efforts

    def evaluate(self, q: np.ndarray, v: np.ndarray, a: np.ndarray) -> np.ndarray:
        """Y[sample, joint, parameter], for arguments with a column for each sample."""
        joint_count, sample_count = q.shape
        table = self._function.map(sample_count)(q, v, a).full()
        return table.reshape(joint_count, sample_count, len(self.names)).transpose(1, 0, 2)

    @cached_property
    def typical_rows(self) -> np.ndarray:
        """`evaluate` on seeded random motion at a moderate speed."""
        generator = np.random.default_rng(0)
        q = sample_positions(self.tree, _SAMPLE_COUNT, generator)
        v, a = (generator.normal(0, std, q.shape) for std in (_TYPICAL_VELOCITY, _TYPICAL_ACCELERATION))
        return self.evaluate(q, v, a)

    def get_columns(self, names: Sequence[str]) -> np.ndarray:
        """Those of `typical_rows`, with every joint's rows stacked."""
        return self.typical_rows.reshape(-1, len(self.names))[:, [self.names.index(name) for name in names]]

    def find_base_parameters(self, names: Sequence[str]) -> BaseParameters:
        """By a QR decomposition that pivots each dependent column to the end, so earlier `names` are kept."""
        columns = self.get_columns(names)
        norms = np.linalg.norm(columns, axis=0)
        basis, is_independent = np.empty((len(columns), 0)), np.zeros(len(names), dtype=bool)
        for index, column in enumerate(columns.T):
            for _ in range(2):  # the second pass restores orthogonality
                column = column - basis @ (basis.T @ column)
            if (norm := np.linalg.norm(column)) > _RANK_TOLERANCE * max(norms[index], 1.0):
                basis, is_independent[index] = np.column_stack([basis, column / norm]), True
        weights = np.linalg.lstsq(columns[:, is_independent], columns[:, ~is_independent])[0]
        return BaseParameters(
            [name for name, flag in zip(names, is_independent, strict=True) if flag],
            [name for name, flag in zip(names, is_independent, strict=True) if not flag],
            np.where(np.abs(weights) > _RANK_TOLERANCE, weights, 0.0),
        )

    @cached_property
    def _function(self) -> ca.Function:
        q, v, a = (ca.SX.sym(name, len(self.tree.joints)) for name in "qva")
        parameters = ca.SX.sym("parameters", len(self.names))
        values = dict(zip(self.names, ca.vertsplit(parameters), strict=True))
        Y = ca.jacobian(self.compute_efforts(values, q, v, a, v, ca.sign(v)), parameters)
        return ca.Function(
            "regressor", [q, v, a], [ca.substitute(Y, parameters, ca.SX.zeros(parameters.shape))]
        )
