"""The `Model` of a robot description."""

import hashlib
import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import casadi as ca
import numpy as np

from ..belief import Belief
from ..model import Model
from ..symbol import get_expression
from ..tracing import Namespace, describe_unknown_name
from ..variables import UNKNOWN_STATE_STD, UNLIMITED, Control, ModelError, Output, State
from .dynamics import Dynamics
from .frames import build_floor_clearance, build_frame_expressions, build_self_clearance
from .regressor import Regressor
from .scales import Scales, measure_scales
from .tree import WORLD, Joint, Tree
from .unknowns import Unknowns, get_effort_unit

DEFAULT_UNKNOWNS = ("payload", "friction", "armature")
_EFFORT_NOISE = 3e-4  # of the effort limit, per square root of a second
_ENCODER_NOISE = 5e-5  # rad or m: a 15-bit encoder
_SERVO_ENCODER_NOISE = 5e-4  # a 12-bit encoder, as hobby servos have
_BREAKAWAY_RATIO = 1.5  # of static friction to sliding friction
_LINK_RADIUS = 0.04  # of the reach
_INITIAL_VELOCITY_STD = 0.3  # rad/s or m/s


@dataclass(frozen=True, kw_only=True, eq=False)
class RigidBodyModel(Model):
    tree: Tree
    payload_link: str
    """A key of `tree.links`."""
    link_radius: float
    scales: Scales
    regressor: Regressor
    unknowns: Unknowns

    def compute_excess_efforts(self, y: np.ndarray, controls: np.ndarray) -> np.ndarray:
        """By control: the effort on its joint beyond that which holds the positions in `y`."""
        assert self.holding_controls
        gains = [1.0 if index is None else math.exp(y[index]) for index in self._servo_gain_indices]
        return np.array(gains) * (controls - self.holding_controls(y))

    def find_held_joints(self, belief: Belief, controls: np.ndarray) -> list[bool]:
        """By joint: whether static friction can explain that it stays still under `controls`."""
        estimates, efforts = (
            belief.parameters,
            iter(self.compute_excess_efforts(belief.mean, controls).tolist()),
        )
        flags = []
        for joint in self.tree.joints:
            coulomb, std, _ = estimates.get(f"{joint.name}_coulomb", (joint.coulomb, 0.0, ""))
            effort = math.inf if joint.actuation == "passive" else abs(next(efforts))
            flags.append(effort < _BREAKAWAY_RATIO * coulomb + 2 * std)
        return flags

    @cached_property
    def _servo_gain_indices(self) -> list[int | None]:
        """By control: the index in y of the logarithm of its servo's gain."""
        indices = {name: i for i, name in enumerate(self.parameter_names, len(self.states))}
        joints = [joint for joint in self.tree.joints if joint.actuation != "passive"]
        return [indices.get(f"{joint.name}_stiffness") for joint in joints]

    @cached_property
    def fingerprint(self) -> str:
        assert isinstance(self.integrator, Dynamics)
        return hashlib.sha256(f"{self.traced.serialize()} {self.integrator.fingerprint}".encode()).hexdigest()


def build_rigid_body_model(
    tree: Tree,
    payload_link: str | None = None,
    identify: Collection[str] = DEFAULT_UNKNOWNS,
    *,
    expression_names: Collection[str] = (),
    floor: float | None = None,
    self_collision: bool = True,
    link_radius: float | None = None,
) -> RigidBodyModel:
    """`payload_link` defaults to the link that the last joint of the longest chain moves.

    Its position is always an expression. So are the `expression_names` that name a link's frame.
    """
    payload_link = find_link(tree, payload_link, "rigid_body.payload_link")
    scales, regressor = (
        measure_scales(tree, tree.links[payload_link]),
        Regressor(tree, tree.links[payload_link]),
    )
    unknowns = Unknowns(regressor, scales, identify)
    dynamics, joints = Dynamics(regressor, unknowns, scales), tree.joints
    positions = [_build_position(joint) for joint in joints]
    noise_levels = _EFFORT_NOISE * scales.efforts / (scales.link_inertias + scales.armatures)
    velocities = [_build_velocity(*pair) for pair in zip(joints, noise_levels, strict=True)]
    controls = [
        _build_control(joint, effort)
        for joint, effort in zip(joints, scales.efforts.tolist(), strict=True)
        if joint.actuation != "passive"
    ]
    if not controls:
        raise ModelError(
            'rigid_body.actuation: no actuator of the file drives a joint directly; set "effort"'
        )
    radius = link_radius or _LINK_RADIUS * scales.reach
    expressions = [
        *build_frame_expressions(tree, expression_names, payload_link),
        *(build_floor_clearance(tree, radius, floor) if floor is not None else ()),
        *(build_self_clearance(tree, radius) if self_collision else ()),
    ]

    def compute_rates(x: Namespace, u: Namespace, k: Namespace) -> dict[str, Any]:
        q, v = stack_variables(x, positions), stack_variables(x, velocities)
        values = {p.name: get_expression(getattr(k, p.name)) for p in unknowns.parameters}
        rates = ca.vertcat(v, dynamics.compute_acceleration(q, v, values, stack_variables(u, controls)))
        return {state.name: rates[i] for i, state in enumerate([*positions, *velocities])}

    return RigidBodyModel(
        states=[*positions, *velocities],
        controls=controls,
        parameters=unknowns.parameters,
        outputs=[
            Output(
                state.name,
                state.unit,
                noise=_SERVO_ENCODER_NOISE if joint.actuation == "position" else _ENCODER_NOISE,
                angle=state.angle,
            )
            for joint, state in zip(joints, positions, strict=True)
        ],
        expressions=expressions,
        dynamics=compute_rates,
        measure=lambda x, _: {state.name: getattr(x, state.name) for state in positions},
        integrator=dynamics,
        holding_controls=dynamics.compute_holding_controls,
        tree=tree,
        payload_link=payload_link,
        link_radius=radius,
        scales=scales,
        regressor=regressor,
        unknowns=unknowns,
    )


def find_link(tree: Tree, name: str | None, key: str) -> str:
    """The key in `tree.links` of a moving link, from that key or the file's name for it."""
    if name is None:
        index = max(range(len(tree.segments)), key=lambda index: (len(tree.get_ancestors(index)), index))
        return tree.segments[index].name
    names = {link.source_name: identifier for identifier, link in reversed(tree.links.items())}
    if (identifier := names.get(name, name)) not in tree.links:
        raise ModelError(f"{key}: {describe_unknown_name('link', name, list(tree.links))}")
    if tree.links[identifier].segment == WORLD:
        raise ModelError(f"{key}: no joint moves {name}; name a link such as {find_link(tree, None, key)}")
    return identifier


def stack_variables(namespace: Namespace, variables: Collection[State | Control]) -> ca.SX:
    return ca.vertcat(*(get_expression(getattr(namespace, variable.name)) for variable in variables))


def _build_position(joint: Joint) -> State:
    """The first measurement decides it. `initial` is the pose for simulation and for `check`."""
    return State(
        f"{joint.name}_position",
        "rad" if joint.is_revolute else "m",
        angle=joint.is_revolute and joint.position_limits == UNLIMITED and joint.actuation != "position",
        initial=joint.home,
        std=UNKNOWN_STATE_STD,
        limits=joint.position_limits,
    )


def _build_velocity(joint: Joint, noise: np.floating) -> State:
    return State(
        f"{joint.name}_velocity",
        "rad/s" if joint.is_revolute else "m/s",
        noise=float(f"{noise:.2g}"),
        initial=0.0,
        std=_INITIAL_VELOCITY_STD,
        limits=(-joint.velocity_limit, joint.velocity_limit),
    )


def _build_control(joint: Joint, effort: float) -> Control:
    if joint.actuation == "effort":
        limits = joint.effort_limits if joint.effort_limits != UNLIMITED else (-effort, effort)
        return Control(f"{joint.name}_effort", get_effort_unit(joint), limits)
    limits = joint.position_limits if joint.target_limits == UNLIMITED else joint.target_limits
    return Control(
        f"{joint.name}_target",
        "rad" if joint.is_revolute else "m",
        (-math.pi, math.pi) if limits == UNLIMITED else limits,
    )
