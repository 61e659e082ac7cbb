"""Plays a robot description in MuJoCo, with a payload and friction that the controller is not told."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..config import InputError
from ..config.schema import Config
from ..solver import Model
from ..solver.modeling.rigid_body.inertia import (
    from_centroidal,
    repair_tensor,
    to_centroidal,
    transform_inertia,
)
from ..solver.modeling.rigid_body.model import RigidBodyModel
from ..solver.modeling.rigid_body.parsing import compile_spec, import_mujoco, parse_description
from .simulated import SimulatedDriver

_MAX_TIMESTEP = 1e-3  # s
_LOCKED_ARMATURE = 1e15  # holds a locked joint at any position, with no constraint to solve
_ENCODER_STEP, _SERVO_ENCODER_STEP, _LINEAR_ENCODER_STEP = math.tau / 2**17, math.tau / 2**12, 1e-5
_PAYLOAD_RANGE = (0.1, 0.3)  # of the capacity
_PAYLOAD_OFFSET, _PAYLOAD_GYRATION = 0.1, 0.03  # of the reach
_FRICTION_RANGE = (0.01, 0.04)  # of the effort limit, where the file gives less
_FACTOR_RANGE = (0.7, 1.3)  # on a value that the file gives


class MujocoDriver(SimulatedDriver):
    def __init__(self, config: Config, model: Model) -> None:
        if not isinstance(model, RigidBodyModel):
            raise InputError('driver.kind: "mujoco" needs a model that is a URDF or MJCF file')
        self._mujoco_plant, self._release_time = MujocoPlant(config, model), math.inf
        super().__init__(config, model, _MAX_TIMESTEP, self._mujoco_plant)

    def write(self, now: float, controls: Mapping[str, float] | None) -> None:
        super().write(now, controls)
        if controls is None:
            self._release_time = math.inf
            self._mujoco_plant.brake()
        else:
            self._release_time = min(self._release_time, now + self._delay)

    def _advance(self, end_time: float) -> None:
        """The brakes hold the robot until the first command acts."""
        if end_time > self._release_time:
            super()._advance(end_time)
        self._time = end_time


class MujocoPlant:
    """It touches nothing, since contacts are off."""

    def __init__(self, config: Config, model: RigidBodyModel) -> None:
        self.model, self._mujoco, joints = model, import_mujoco(), model.tree.joints
        self._indices = [joint.source_index for joint in joints]
        self._random = np.random.default_rng(config.seed)
        self._truths = {name: s.truth for name, s in config.parameters.items() if s.truth is not None}
        self.parameters = {parameter.name: parameter.guess for parameter in model.parameters}
        """The true values, in the model's order."""
        self._plant = compile_spec(Path(config.model), self._build_spec(config))
        self._data = self._mujoco.MjData(self._plant)
        self._set_joint_parameters()
        self._set_link_parameters()
        self._draw_payload()
        self._changes = sorted(config.driver.payload_changes, reverse=True)
        if self._changes and "payload_mass" not in self.parameters:
            raise InputError('driver.payload_changes: add "payload" to rigid_body.identify')
        self._place_joints(model.initial_mean[: len(joints)])
        self._encoder_steps = np.array(
            [
                _LINEAR_ENCODER_STEP
                if not joint.is_revolute
                else (_SERVO_ENCODER_STEP if joint.actuation == "position" else _ENCODER_STEP)
                for joint in joints
            ]
        )
        self._driven_time = 0.0

    @property
    def y(self) -> np.ndarray:
        """The true states, then the parameters' coordinates."""
        data, indices = self._data, self._indices
        return np.concatenate([data.qpos[indices], data.qvel[indices], self._coordinates])

    def brake(self) -> None:
        self._data.qvel[:] = 0

    def advance(self, controls: np.ndarray, seconds: float) -> None:
        if seconds <= 0:
            return
        self._driven_time += seconds
        while self._changes and self._changes[-1][0] <= self._driven_time:
            self.set_payload_mass(self._changes.pop()[1])
        step_count = math.ceil(seconds / _MAX_TIMESTEP - 1e-6) or 1
        self._plant.opt.timestep, self._data.ctrl = seconds / step_count, controls
        self._mujoco.mj_step(self._plant, self._data, step_count)

    def measure(self) -> dict[str, float]:
        positions = np.round(self._data.qpos[self._indices] / self._encoder_steps) * self._encoder_steps
        return dict(zip(self.model.output_names, positions.tolist(), strict=True))

    def set_payload_mass(self, mass: float) -> None:
        """The payload keeps its shape and center."""
        payload, links = mass * self._unit_payload, self.model.tree.links
        link = links[self.model.payload_link]
        name, body = next(item for item in links.items() if item[1].body_index == link.body_index)
        total = self._link_inertias[name] + transform_inertia(payload, np.linalg.solve(body.pose, link.pose))
        self._set_body_inertia(body.body_index, total)
        for key, value in zip(self.model.regressor.payload_names, payload.tolist(), strict=True):
            if key in self.parameters:
                self.parameters[key] = value
        self._coordinates = np.array(
            [p.to_coordinate(self.parameters[p.name]) for p in self.model.parameters]
        )

    def _build_spec(self, config: Config) -> Any:
        """With one actuator for each of the model's controls."""
        mujoco, spec = self._mujoco, parse_description(Path(config.model)).spec
        compile_spec(Path(config.model), spec)  # which puts `spec.joints` in MuJoCo's order
        for body in spec.bodies:
            body.simple = False  # since the inertias change after compiling
        for element in [*spec.keys, *spec.actuators]:
            spec.delete(element)
        for joint in (joint for joint in self.model.tree.joints if joint.actuation != "passive"):
            element = next(element for element in spec.joints if element.id == joint.source_index)
            element.name = element.name or f"dualctl_{joint.name}"
            actuator = spec.add_actuator(spec.default, target=element.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
            actuator.set_to_motor()
            actuator.gear[0], actuator.ctrllimited, actuator.forcelimited = 1, False, False
            actuator.inheritrange, actuator.biasprm[:] = 0, 0
            if joint.actuation == "position":
                actuator.biastype, actuator.forcerange = mujoco.mjtBias.mjBIAS_AFFINE, joint.effort_limits
                actuator.forcelimited = math.isfinite(joint.effort_limits[1])
        spec.option.gravity, spec.option.integrator = (
            self.model.tree.gravity,
            mujoco.mjtIntegrator.mjINT_IMPLICITFAST,
        )
        spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
        return spec

    def _set_joint_parameters(self) -> None:
        plant, scales, actuator = self._plant, self.model.scales, 0
        fields = {
            "viscous": plant.dof_damping,
            "coulomb": plant.dof_frictionloss,
            "armature": plant.dof_armature,
        }
        for j, joint in enumerate(self.model.tree.joints):
            for term, field in fields.items():
                value = self._random.uniform(*_FACTOR_RANGE) * (
                    scales.armatures[j] if term == "armature" else getattr(joint, term)
                )
                if term != "armature" and value < _FRICTION_RANGE[0] * scales.efforts[j]:
                    value = self._random.uniform(*_FRICTION_RANGE) * scales.efforts[j]
                value = self._choose_truth(f"{joint.name}_{term}", value, getattr(joint, term))
                follower_share = getattr(joint, term) - field[joint.source_index]
                follower_share -= joint.servo_damping * (term == "viscous")  # the new actuator has none
                field[joint.source_index] = max(value - follower_share, 0)
            if joint.actuation == "position":
                name = f"{joint.name}_stiffness"
                gain = self._choose_truth(
                    name, self._random.uniform(*_FACTOR_RANGE) * self.parameters[name], 0
                )
                plant.actuator_gainprm[actuator, 0], plant.actuator_biasprm[actuator, 1] = gain, -gain
            actuator += joint.actuation != "passive"

    def _set_link_parameters(self) -> None:
        """Scales each link's density, if the inertias are unknown."""
        tree, unknowns, regressor = self.model.tree, self.model.unknowns, self.model.regressor
        if names := sorted(self._truths.keys() & unknowns.link_stds):
            raise InputError(
                f"parameters.{names[0]}.truth: a base parameter has none; edit the link in the file"
            )
        factors = self._random.uniform(*_FACTOR_RANGE, len(tree.segments)) if unknowns.link_stds else None
        self._link_inertias = {name: link.inertia for name, link in tree.links.items()}
        if factors is None:
            return
        for name, link in tree.links.items():
            if link.segment >= 0 and not link.is_site:
                self._link_inertias[name] = factors[link.segment] * link.inertia
                self._set_body_inertia(link.body_index, self._link_inertias[name])
        values = dict(regressor.file_values)
        for segment_names, factor in zip(regressor.segment_names, factors, strict=True):
            values.update({name: factor * values[name] for name in segment_names})
        for name, weights in zip(unknowns.base.independent, unknowns.base.weights, strict=True):
            if name in unknowns.link_stds:
                self.parameters[name] = values[name] + float(
                    weights @ [values[k] for k in unknowns.base.dependent]
                )

    def _draw_payload(self) -> None:
        scales, names = self.model.scales, self.model.regressor.payload_names
        mass = self._choose_truth(names[0], self._random.uniform(*_PAYLOAD_RANGE) * scales.capacity, 0.0)
        center = self._random.uniform(-1, 1, 3) * _PAYLOAD_OFFSET * scales.reach
        if mass > 0:
            center = np.array([self._truths.get(names[1 + i], mass * center[i]) for i in range(3)]) / mass
        if fixed_names := sorted(self._truths.keys() & names[4:]):
            raise InputError(f"parameters.{fixed_names[0]}.truth: give only the payload's mass and moments")
        self._unit_payload = from_centroidal(1.0, center, (_PAYLOAD_GYRATION * scales.reach) ** 2 * np.eye(3))
        self.set_payload_mass(mass)

    def _choose_truth(self, name: str, draw: float, file_value: float) -> float:
        """A value that is not among the unknowns stays as in the file."""
        if name not in self.parameters:
            return file_value
        self.parameters[name] = float(self._truths.get(name, draw))
        return self.parameters[name]

    def _set_body_inertia(self, body: int, inertia: np.ndarray) -> None:
        plant, (mass, center, tensor) = self._plant, to_centroidal(inertia)
        moments, axes = np.linalg.eigh(repair_tensor(tensor))
        self._mujoco.mju_mat2Quat(plant.body_iquat[body], (axes * np.linalg.det(axes)).ravel())
        plant.body_mass[body], plant.body_ipos[body], plant.body_inertia[body] = mass, center, moments
        plant.body_sameframe[body] = 0
        self._mujoco.mj_setConst(plant, self._mujoco.MjData(plant))

    def _place_joints(self, positions: np.ndarray) -> None:
        tree, plant = self.model.tree, self._plant
        moving_indices = [index for index in range(plant.njnt) if index not in tree.locked_positions]
        for index, segment in zip(moving_indices, tree.segments, strict=True):
            displacement = segment.multiplier * positions[segment.joint_index] + segment.offset
            self._data.qpos[index] = plant.qpos0[index] + displacement
        for index, position in tree.locked_positions.items():
            self._data.qpos[index], plant.dof_armature[index] = position, _LOCKED_ARMATURE
            plant.dof_frictionloss[index] = plant.jnt_limited[index] = 0
            plant.eq_active0[plant.eq_obj1id == index] = self._data.eq_active[plant.eq_obj1id == index] = 0
