"""The parameters to identify, with priors and tolerances that follow from the description."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import casadi as ca
import numpy as np

from ..variables import UNLIMITED, ModelError, Parameter
from .inertia import INERTIAL_UNITS
from .regressor import BaseParameters, Regressor
from .scales import Scales
from .tree import Joint

_PAYLOAD_STD = 0.5  # of the capacity
_PAYLOAD_TOLERANCE = 0.0025  # of the capacity
_SERVO_TOLERANCE_FACTOR = 8.0  # since a servo's effort is inferred from its sag
_PAYLOAD_OFFSET = 0.15  # of the reach: a typical distance from the link's origin to the payload
_MAX_PAYLOAD_OFFSET, _MAX_INERTIA_STDS = 0.5, 2.0  # of the reach, and of the prior; for planning only
_FRICTION_GUESS = 0.01  # of the effort limit; low, since too much compensation is unstable
_FRICTION_STD = 0.04  # of the effort limit, and for viscous friction per rad/s or m/s
_LINK_STD = 0.3  # of a link's mass, times powers of its size
_EFFORT_TOLERANCE = 0.003  # of the effort limit: the error that one parameter may cause in typical motion
_SERVO_BAND = 0.2  # rad or m: the position error at which a servo of unknown gain saturates
# By the link's axis that is nearest to the joint's. For z: zz, the moments x and y, xx, the products, yy,
# the moment z and the mass. The last three are regrouped, which gives the textbook's base parameters.
_REGROUPING_ORDERS = (
    (4, 2, 3, 5, 7, 8, 9, 6, 1, 0),
    (5, 1, 3, 4, 7, 8, 9, 6, 2, 0),
    (6, 1, 2, 4, 7, 8, 9, 5, 3, 0),
)


class Unknowns:
    """A link's parameter stands for a base parameter: itself, plus those that motion cannot tell from it."""

    def __init__(self, regressor: Regressor, scales: Scales, identify: Collection[str]) -> None:
        self._regressor, self._scales, joints = regressor, scales, regressor.tree.joints
        self.base = BaseParameters([], [], np.empty((0, 0)))
        self.link_stds: dict[str, float] = {}
        self._offsets: dict[str, float] = {}
        """By base parameter: the part of it that the file's values of other standard parameters supply."""
        payload = self._build_payload() if "payload" in identify else []
        friction = self._build_friction() if "friction" in identify else []
        armatures = self._build_armatures() if "armature" in identify else []
        links = self._build_links(armatures) if "inertia" in identify else []
        armatures = [parameter for parameter in armatures if parameter.name not in self.base.dependent]
        servos = [
            self._build_servo_gain(j) for j, joint in enumerate(joints) if joint.actuation == "position"
        ]
        self.parameters = [*payload, *links, *friction, *armatures, *servos]
        if not self.parameters:
            raise ModelError("rigid_body.identify: nothing is left to identify; add friction, for one")
        # Probing serves the first of these groups. The rest are learned along with it.
        targets = links or payload[:4] or [*friction, *armatures]
        separable_names = self._find_separable_names([*payload, *links, *friction, *armatures])
        tolerances = {
            parameter.name: parameter.tolerance or self._compute_tolerance(parameter.name)
            for parameter in targets
            if parameter.name in separable_names or links
        }
        # With a payload among the unknowns, a change in the robot is taken for a new payload.
        self.parameters = [
            replace(p, tolerance=tolerances.get(p.name), may_jump=p in payload or not payload)
            for p in self.parameters
        ]

    def get_standard_values(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Standard parameters with the same dynamics as the unknowns' `values`, which may be symbols."""
        changes = {name: value - self._offsets.get(name, 0.0) for name, value in values.items()}
        return self._regressor.file_values | changes

    def project_payload(self, coordinates: ca.SX) -> ca.SX:
        """With an inertia that a payload of this mass and moment can have.

        Just after a change the estimate may be far from any, and feedback gains for it would be unstable.
        """
        if self.parameters[0].name != self._regressor.payload_names[0]:
            return coordinates
        mass, moment, (xx, yy, zz, xy, xz, yz) = (
            coordinates[0],
            coordinates[1:4],
            ca.vertsplit(coordinates[4:10]),
        )
        mass = ca.fmax(mass, ca.norm_2(moment) / (_MAX_PAYLOAD_OFFSET * self._scales.reach) + 1e-9)
        point = ca.skew(moment).T @ ca.skew(moment) / mass
        own = ca.blockcat([[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]]) - point
        diagonal = ca.fmin(ca.fmax(ca.diag(own), 0), _MAX_INERTIA_STDS * self.parameters[4].std)
        # Correlations of at most a half keep a 3 x 3 matrix positive semidefinite.
        bounds = ca.sqrt(diagonal @ diagonal.T) * (0.5 + 0.5 * ca.DM.eye(3))
        tensor = point + ca.fmin(ca.fmax(own, -bounds), bounds)
        return ca.vertcat(
            coordinates[:4], ca.vec(tensor)[[0, 4, 8, 1, 2, 5]], *ca.vertsplit(coordinates)[10:]
        )

    def _build_payload(self) -> list[Parameter]:
        """Its inertia is six linear unknowns, since that of a point mass, h^2 / m, is singular at m = 0.

        None has limits: a file may overstate a link's mass, and clipping one misleads the filter on the rest.
        """
        capacity, offset = self._scales.capacity, _PAYLOAD_OFFSET * self._scales.reach
        stds = _PAYLOAD_STD * capacity * offset ** np.array([0, 1, 1, 1, *[2] * 6])
        tolerances = _PAYLOAD_TOLERANCE * capacity * np.array([1, *[2.5 * offset] * 3])
        if any(joint.actuation == "position" for joint in self._regressor.tree.joints):
            tolerances *= _SERVO_TOLERANCE_FACTOR
        return [
            Parameter(
                name,
                INERTIAL_UNITS[i],
                guess=0.0,
                std=_round(stds[i]),
                tolerance=_round(tolerances[i]) if i < len(tolerances) else None,
            )
            for i, name in enumerate(self._regressor.payload_names)
        ]

    def _build_friction(self) -> list[Parameter]:
        return [
            Parameter(
                f"{joint.name}_{term}",
                unit,
                guess=getattr(joint, term) or _round(_FRICTION_GUESS * effort),
                std=_round(max(_FRICTION_STD * effort, getattr(joint, term) / 2)),
                limits=(0.0, math.inf),
            )
            for joint, effort in zip(self._regressor.tree.joints, self._scales.efforts, strict=True)
            for term, unit in (
                ("viscous", _get_unit(joint, "N m s", "N s/m")),
                ("coulomb", get_effort_unit(joint)),
            )
        ]

    def _build_armatures(self) -> list[Parameter]:
        return [
            Parameter(
                f"{joint.name}_armature",
                _get_unit(joint, "kg m^2", "kg"),
                guess=joint.armature or _round(armature),
                std=_round(armature * (0.5 if joint.armature else 1.0)),
                coordinate="log",
            )
            for joint, armature in zip(self._regressor.tree.joints, self._scales.armatures, strict=True)
        ]

    def _build_servo_gain(self, index: int) -> Parameter:
        joint = self._regressor.tree.joints[index]
        guess = joint.servo_gain or _round(self._scales.efforts[index] / _SERVO_BAND)
        return Parameter(
            f"{joint.name}_stiffness",
            _get_unit(joint, "N m/rad", "N/m"),
            guess=guess,
            std=_round(guess * (0.3 if joint.servo_gain else 1.0)),
            coordinate="log",
        )

    def _build_links(self, armatures: list[Parameter]) -> list[Parameter]:
        regressor, reach = self._regressor, self._scales.reach
        segments, units = regressor.tree.segments, {}
        mean_mass = sum(segment.inertia[0] for segment in segments) / len(segments) or 1.0
        for names, segment in zip(regressor.segment_names, segments, strict=True):
            mass = max(segment.inertia[0], 0.1 * mean_mass)
            size = max(math.sqrt(segment.inertia[4:7].sum() / (2 * mass)), 0.1 * reach)
            stds = _LINK_STD * mass * size ** np.array([0, 1, 1, 1, *[2] * 6])
            self.link_stds.update(zip(names, stds.tolist(), strict=True))
            units.update(zip(names, INERTIAL_UNITS, strict=True))
        ordered_names = [
            names[i]
            for names, pose in zip(regressor.segment_names, regressor.segment_poses, strict=True)
            for i in _REGROUPING_ORDERS[np.abs(pose[2, :3]).argmax()]
        ]
        self.base = base = regressor.find_base_parameters([*ordered_names, *(p.name for p in armatures)])
        stds = self.link_stds | {parameter.name: parameter.std for parameter in armatures}
        guesses = regressor.file_values | {parameter.name: parameter.guess for parameter in armatures}
        parameters = []
        for name, weights in zip(base.independent, base.weights, strict=True):
            if name in units:
                self._offsets[name] = float(weights @ [regressor.file_values[key] for key in base.dependent])
                guess = guesses[name] + float(weights @ [guesses[key] for key in base.dependent])
                std = math.hypot(stds[name], *(weights * [stds[key] for key in base.dependent]))
                guess = guess if abs(guess) > 1e-12 else 0.0
                parameters.append(Parameter(name, units[name], guess, _round(std), UNLIMITED))
        return parameters

    def _find_separable_names(self, parameters: list[Parameter]) -> set[str]:
        """Those that no combination of the others can imitate."""
        base = self._regressor.find_base_parameters([parameter.name for parameter in parameters])
        return {name for name, row in zip(base.independent, base.weights, strict=True) if not row.any()}

    def _compute_tolerance(self, name: str) -> float:
        efforts = self._regressor.typical_rows[:, :, self._regressor.names.index(name)]
        return _round(_EFFORT_TOLERANCE / (np.sqrt(np.mean(efforts**2, axis=0)) / self._scales.efforts).max())


def get_effort_unit(joint: Joint) -> str:
    return _get_unit(joint, "N m", "N")


def _get_unit(joint: Joint, revolute_unit: str, prismatic_unit: str) -> str:
    return revolute_unit if joint.is_revolute else prismatic_unit


def _round(value: float) -> float:
    """To two significant digits, which reads better in a config and is the same on every processor."""
    return float(f"{value:.2g}")
