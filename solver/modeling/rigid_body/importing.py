"""Builds a `Tree` from a description that MuJoCo has compiled."""

import hashlib
import keyword
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from ..tracing import describe_unknown_name
from ..variables import UNLIMITED, ModelError
from .inertia import from_centroidal, transform_inertia
from .parsing import compile_spec, create_error, import_mujoco, parse_description
from .tree import WORLD, Actuation, Joint, Link, Segment, Tree

MAX_SEGMENTS = 24
_ROUNDING_THRESHOLD = 1e-11  # smaller entries of a pose come from rounded multiples of pi / 2
_HOME_MARGIN = 0.25  # of a joint's range


class _Coupling(NamedTuple):
    """position = multiplier * the position of the file's joint `leader` + offset."""

    leader: int
    multiplier: float = 1.0
    offset: float = 0.0


def load_tree(
    path: Path,
    locked_joints: Sequence[str] | Mapping[str, float] = (),
    actuation: Literal["file", "effort", "position"] = "file",
    gravity: Sequence[float] | None = None,
) -> Tree:
    """A joint in `locked_joints` is fixed at the given position, or else at its reference position."""
    description = parse_description(path)
    model = compile_spec(path, description.spec)
    importer = _Importer(path, model, locked_joints)
    joints = tuple(
        importer.build_joint(index, description.velocity_limits, actuation) for index in importer.leaders
    )
    segments, links = importer.build_segments()
    return Tree(
        joints=joints,
        segments=segments,
        links=links,
        gravity=np.array(model.opt.gravity if gravity is None else gravity, dtype=float),
        locked_positions=importer.locked_positions,
        digest=hashlib.sha256(path.read_bytes()).hexdigest(),
    )


def to_identifier(name: str) -> str:
    """`arm/joint-1` becomes `arm_joint_1`."""
    identifier = re.sub(r"\W", "_", name, flags=re.ASCII)
    return identifier if identifier.isidentifier() and not keyword.iskeyword(identifier) else f"_{identifier}"


def find_couplings(model: Any) -> dict[int, tuple[int, np.ndarray]]:
    """By follower: its leader, and the polynomial between their displacements from the reference."""
    is_joint = (model.eq_type == import_mujoco().mjtEq.mjEQ_JOINT) & model.eq_active0.astype(bool)
    return {
        int(model.eq_obj1id[i]): (int(model.eq_obj2id[i]), model.eq_data[i, :5])
        for i in np.flatnonzero(is_joint)
    }


class _Importer:
    def __init__(self, path: Path, model: Any, locked_joints: Sequence[str] | Mapping[str, float]) -> None:
        self._path, self._model, self._mujoco = path, model, import_mujoco()
        self._names = [model.joint(i).name or f"joint{i + 1}" for i in range(model.njnt)]
        self._require_scalar_joints()
        self.locked_positions: dict[int, float] = {}
        for name in locked_joints:
            if name not in self._names:
                hint = describe_unknown_name("movable joint", name, self._names)
                raise ModelError(f"rigid_body.locked_joints: {hint}")
            index = self._names.index(name)
            is_given = isinstance(locked_joints, Mapping)
            self.locked_positions[index] = locked_joints[name] if is_given else float(model.qpos0[index])
        polynomials = find_couplings(model)
        self._couplings: dict[int, _Coupling] = {}
        for index in range(model.njnt):
            leader, multiplier, offset = coupling = self._resolve_coupling(index, polynomials)
            if leader == WORLD or leader in self.locked_positions:
                self.locked_positions[index] = multiplier * self.locked_positions.get(leader, 0.0) + offset
            else:
                self._couplings[index] = coupling
        self.leaders = [index for index, coupling in self._couplings.items() if coupling.leader == index]
        if not 0 < len(self._couplings) <= MAX_SEGMENTS:
            raise create_error(
                path,
                f"{len(self._couplings)} joints can move, but a model needs 1 to {MAX_SEGMENTS}. "
                "Name those that stay still in rigid_body.locked_joints",
            )

    def build_joint(self, index: int, velocity_limits: Mapping[str, float], actuation: str) -> Joint:
        model, name = self._model, self._names[index]
        multipliers = np.zeros(model.njnt)
        for follower, coupling in self._couplings.items():
            multipliers[follower] = coupling.multiplier * (coupling.leader == index)
        low, high = limits = _get_limits(model.jnt_limited[index], model.jnt_range[index])
        margin = _HOME_MARGIN * (high - low) if math.isfinite(high - low) else 0.0
        home = model.key_qpos[0, index] if model.nkey else np.clip(0.0, low + margin, high - margin)
        stiffness = model.jnt_stiffness * multipliers**2
        rest_positions = [
            (model.qpos_spring[i] - self._couplings[i].offset) / multipliers[i] if stiffness[i] else 0.0
            for i in range(model.njnt)
        ]
        kind, effort_limits, servo_gain, servo_damping, target_limits = self._read_actuator(index, actuation)
        return Joint(
            name=to_identifier(name),
            source_name=model.joint(index).name,
            source_index=index,
            is_revolute=self._is_revolute(index),
            position_limits=limits,
            velocity_limit=velocity_limits.get(name, math.inf),
            effort_limits=effort_limits,
            home=float(home),
            viscous=float(model.dof_damping @ multipliers**2) + servo_damping,
            coulomb=float(model.dof_frictionloss @ np.abs(multipliers)),
            armature=float(model.dof_armature @ multipliers**2),
            spring_stiffness=float(stiffness.sum()),
            spring_position=float(stiffness @ rest_positions / (stiffness.sum() or 1)),
            actuation=kind,
            servo_gain=servo_gain,
            servo_damping=servo_damping,
            target_limits=target_limits,
        )

    def build_segments(self) -> tuple[tuple[Segment, ...], dict[str, Link]]:
        """From the poses at the reference position, where every displacement is zero."""
        model, data = self._model, self._mujoco.MjData(self._model)
        for index, position in self.locked_positions.items():
            data.qpos[index] = position
        self._mujoco.mj_kinematics(model, data)
        frames, segments, links = {WORLD: np.eye(4)}, [], dict[str, Link]()
        body_segments = [WORLD]

        def add_link(name: str, body: int, pose: np.ndarray, inertia: np.ndarray, *, is_site: bool) -> Link:
            identifier = to_identifier(name or f"body{body}")
            while identifier in links:
                identifier += "_site" if is_site else "_"
            pose = _round_pose(np.linalg.solve(frames[body_segments[body]], pose))
            links[identifier] = Link(body_segments[body], pose, inertia, name, body, is_site)
            return links[identifier]

        for body in range(1, model.nbody):
            parent, pose = (
                body_segments[model.body_parentid[body]],
                _get_pose(data.xmat[body], data.xpos[body]),
            )
            for index in (index for index in self._couplings if model.jnt_bodyid[index] == body):
                rotation = pose[:3, :3] @ _align_z_axis(pose[:3, :3].T @ data.xaxis[index])
                frames[len(segments)] = frame = _get_pose(rotation, data.xanchor[index])
                leader, multiplier, offset = self._couplings[index]
                is_last = index == max(i for i in self._couplings if model.jnt_bodyid[i] == body)
                segments.append(
                    Segment(
                        name=to_identifier(model.body(body).name or f"body{body}") if is_last else "",
                        parent=parent,
                        placement=_round_pose(np.linalg.solve(frames[parent], frame)),
                        is_revolute=self._is_revolute(index),
                        joint_index=self.leaders.index(leader),
                        multiplier=multiplier,
                        offset=offset - float(model.qpos0[index]),
                        inertia=np.zeros(10),
                    )
                )
                parent = len(segments) - 1
            body_segments.append(parent)
            axes = pose[:3, :3].T @ data.ximat[body].reshape(3, 3)
            tensor = axes @ np.diag(model.body_inertia[body]) @ axes.T
            inertia = from_centroidal(model.body_mass[body], model.body_ipos[body], tensor)
            link = add_link(model.body(body).name, body, pose, inertia, is_site=False)
            if parent != WORLD:
                segments[parent].inertia[:] += transform_inertia(inertia, link.pose)
        for site in (site for site in range(model.nsite) if model.site(site).name):
            pose = _get_pose(data.site_xmat[site], data.site_xpos[site])
            add_link(model.site(site).name, int(model.site_bodyid[site]), pose, np.zeros(10), is_site=True)
        for segment in segments:
            segment.inertia[np.abs(segment.inertia) < 1e-13] = 0
        self._require_tree(body_segments)
        return tuple(segments), links

    def _is_revolute(self, index: int) -> bool:
        return bool(self._model.jnt_type[index] == self._mujoco.mjtJoint.mjJNT_HINGE)

    def _resolve_coupling(self, index: int, polynomials: Mapping[int, tuple[int, np.ndarray]]) -> _Coupling:
        """Follows a chain of mimic joints to its first leader."""
        coupling, reference = _Coupling(index), np.append(self._model.qpos0, 0.0)
        for _ in range(len(polynomials) + 1):
            follower = coupling.leader
            if follower not in polynomials or follower in self.locked_positions:
                return coupling
            leader, (constant, slope, *higher_terms) = polynomials[follower]
            if any(higher_terms) and leader not in self.locked_positions:
                break
            offset = reference[follower] + constant - slope * reference[leader]
            coupling = _Coupling(
                leader,
                coupling.multiplier * float(slope),
                coupling.multiplier * float(offset) + coupling.offset,
            )
        raise create_error(
            self._path,
            f"joint {self._names[index]} follows another by a nonlinear or circular relation. Make it "
            "linear, or name the joint in rigid_body.locked_joints",
        )

    def _read_actuator(
        self, index: int, actuation: str
    ) -> tuple[Actuation, tuple[float, float], float, float, tuple[float, float]]:
        """The kind, the effort limits, and a servo's gain, damping and target limits, all at the joint."""
        model, types = self._model, self._mujoco.mjtTrn
        limits = np.array(_get_limits(model.jnt_actfrclimited[index], model.jnt_actfrcrange[index]))
        is_direct = np.isin(model.actuator_trntype, [int(types.mjTRN_JOINT), int(types.mjTRN_JOINTINPARENT)])
        actuators = np.flatnonzero(is_direct & (model.actuator_trnid[:, 0] == index))
        kind, gain, damping, target_limits = (
            "effort" if is_direct.all() and not model.nu else "passive",
            0,
            0,
            UNLIMITED,
        )
        if len(actuators):
            i = actuators[np.argmin(model.actuator_biasprm[actuators, 1])]  # a position servo comes first
            gear, scale, bias = (
                model.actuator_gear[i, 0],
                model.actuator_gainprm[i, 0],
                model.actuator_biasprm[i],
            )
            control_limits = np.array(_get_limits(model.actuator_ctrllimited[i], model.actuator_ctrlrange[i]))
            bounds = [
                gear * np.array(_get_limits(model.actuator_forcelimited[i], model.actuator_forcerange[i]))
            ]
            if bias[1] < 0 and model.actuator_biastype[i]:
                kind, gain, damping = "position", -bias[1] * gear**2, -bias[2] * gear**2
                target_limits = _get_limits(True, control_limits * scale / (-bias[1] * gear))
            else:
                kind = "effort"
                bounds += [] if model.actuator_biastype[i] else [gear * scale * control_limits]
            for bound in bounds:
                limits = np.clip(limits, *np.sort(bound))
        if actuation != "file":
            kind = "position" if actuation == "position" else "effort"
        return (
            kind,
            _get_limits(True, limits),
            float(gain),
            float(damping) * (kind == "position"),
            target_limits,
        )

    def _require_scalar_joints(self) -> None:
        types = self._mujoco.mjtJoint
        for name, kind in zip(self._names, self._model.jnt_type, strict=True):
            if kind == types.mjJNT_FREE:
                raise create_error(
                    self._path,
                    f"joint {name} is free, but the base must be fixed. Remove that joint, or give the "
                    "robot's own file instead of a scene with loose objects",
                )
            if kind == types.mjJNT_BALL:
                raise create_error(self._path, f"joint {name} is a ball joint. Replace it with three hinges")

    def _require_tree(self, body_segments: Sequence[int]) -> None:
        model, types = self._model, self._mujoco.mjtEq
        for i in np.flatnonzero(model.eq_active0):
            if model.eq_type[i] not in (types.mjEQ_CONNECT, types.mjEQ_WELD):
                continue
            bodies = [model.eq_obj1id[i], model.eq_obj2id[i]]
            if model.eq_objtype[i] == self._mujoco.mjtObj.mjOBJ_SITE:
                bodies = model.site_bodyid[bodies]
            if body_segments[bodies[0]] != body_segments[bodies[1]]:
                first, second = (model.body(body).name or f"body{body}" for body in bodies)
                raise create_error(
                    self._path,
                    f"an equality closes a loop between {first} and {second}, but only trees are supported. "
                    "Name its joints in rigid_body.locked_joints, or couple them with <joint> equalities",
                )


def _get_limits(is_limited: bool, limits: np.ndarray) -> tuple[float, float]:
    low, high = sorted(limits.tolist())
    return (low, high) if is_limited and low < high else UNLIMITED


def _get_pose(rotation: np.ndarray, position: np.ndarray) -> np.ndarray:
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = rotation.reshape(3, 3), position
    return pose


def _round_pose(pose: np.ndarray) -> np.ndarray:
    """Exact zeros and ones drop out of the expression graphs."""
    return np.where(np.abs(pose - np.round(pose)) < _ROUNDING_THRESHOLD, np.round(pose), pose) + 0.0


def _align_z_axis(axis: np.ndarray) -> np.ndarray:
    """A rotation whose z axis is `axis`. For a coordinate axis it only permutes."""
    seed = np.eye(3)[np.argmin(np.round(np.abs(axis), 6))]
    x_axis = seed - (seed @ axis) * axis
    x_axis /= np.linalg.norm(x_axis)
    return np.column_stack([x_axis, np.cross(axis, x_axis), axis])
