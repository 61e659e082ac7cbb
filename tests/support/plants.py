"""Mechanical plants with the defects of real actuators and sensors. They share no code with dualctl."""

import math
import random
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

MODEL_DIRECTORY = Path(__file__).with_name("models")
SUBSTEP_COUNT = 5


@dataclass(frozen=True)
class System:
    name: str
    period: float
    true_parameters: dict[str, float]
    tolerances: dict[str, float]
    compute_accelerations: Callable
    """(parameters, positions, velocities, efforts) -> accelerations, and each axis' inertia."""
    output_names: tuple[str, ...]
    control_names: tuple[str, ...]
    sensor_std: float
    velocity_noise: float
    effort_limits: tuple[float, ...]
    position_limits: tuple[float, ...]
    velocity_limits: tuple[float, ...]
    goal: tuple[str, ...]

    @property
    def config_path(self):
        return MODEL_DIRECTORY / f"{self.name}.toml"


@dataclass(frozen=True)
class Defects:
    """Efforts are fractions of the limit, and sensor errors are in standard deviations."""

    command_delay: float = 0.0
    actuator_lag: float = 0.0
    saturation: float = math.inf
    dry_friction: float = 0.0
    backlash: float = 0.0
    noise_factor: float = 1.0
    noise_time_constant: float = 0.0
    resolution: float = 0.0
    bias: float = 0.0
    outlier_rate: float = 0.0
    """Of samples that are off by 5 to 40 standard deviations."""
    impacts: tuple[tuple[float, float], ...] = ()
    """Each is (time, change in velocity as a fraction of its limit)."""
    parameter_steps: tuple[tuple[float, str, float], ...] = ()
    """Each is (time, parameter name, factor on its initial value)."""
    failure: str = ""
    """`frozen`, `disconnected` (noise about zero), `reversed_sensor`, `disabled` or `reversed_motor`.

    Failures and impacts affect the last axis.
    """
    failure_time: float = 0.0
    settings: tuple[str, ...] = ()


class Plant:
    def __init__(self, system, defects, seed):
        self.system, self.defects, self.random = system, defects, random.Random(seed)
        self.time, self.pending_commands, self.samples = 0.0, deque(), None
        self.positions, self.velocities, self.efforts, self.commands, self.encoder_positions, self.errors = (
            [0.0] * len(system.output_names) for _ in range(6)
        )

    def get_parameters(self):
        initial, steps = self.system.true_parameters, self.defects.parameter_steps
        return initial | {name: initial[name] * factor for time, name, factor in steps if time <= self.time}

    def get_limit_ratio(self):
        limits = self.system.position_limits + self.system.velocity_limits
        return max(
            abs(value) / limit for value, limit in zip(self.positions + self.velocities, limits, strict=True)
        )

    def get_failure(self):
        return self.defects.failure if self.time >= self.defects.failure_time - 1e-9 else ""

    def advance(self, controls, duration=None):
        system, defects, parameters = self.system, self.defects, self.get_parameters()
        step, axes = (duration or system.period) / SUBSTEP_COUNT, range(len(self.positions))
        commands = [
            max(
                -defects.saturation * limit,
                min(defects.saturation * limit, controls[name] if controls else 0.0),
            )
            for name, limit in zip(system.control_names, system.effort_limits, strict=True)
        ]
        commands[-1] *= {"disabled": 0.0, "reversed_motor": -1.0}.get(self.get_failure(), 1.0)
        self.pending_commands.append((self.time + defects.command_delay, commands))
        lag_gain = -math.expm1(-step / defects.actuator_lag) if defects.actuator_lag else 1.0
        for _ in range(SUBSTEP_COUNT):
            while self.pending_commands and self.pending_commands[0][0] <= self.time + 1e-9:
                self.commands = self.pending_commands.popleft()[1]
            self.efforts = [self.efforts[i] + lag_gain * (self.commands[i] - self.efforts[i]) for i in axes]
            # The midpoint rule, then dry friction as an impulse that can stop an axis but not reverse it.
            accelerations, _ = system.compute_accelerations(
                parameters, self.positions, self.velocities, self.efforts
            )
            positions = [self.positions[i] + step / 2 * self.velocities[i] for i in axes]
            velocities = [self.velocities[i] + step / 2 * accelerations[i] for i in axes]
            accelerations, inertias = system.compute_accelerations(
                parameters, positions, velocities, self.efforts
            )
            for i in axes:
                velocity = self.velocities[i] + step * accelerations[i]
                velocity += self.random.gauss(0, system.velocity_noise * math.sqrt(step))
                friction_impulse = step * defects.dry_friction * system.effort_limits[i] / inertias[i]
                velocity = math.copysign(max(abs(velocity) - friction_impulse, 0.0), velocity)
                self.positions[i] += step * (self.velocities[i] + velocity) / 2
                self.velocities[i] = velocity
            for time, fraction in defects.impacts:
                self.velocities[-1] += (
                    fraction * system.velocity_limits[-1] * (self.time <= time < self.time + step)
                )
            self.time += step

    def measure(self):
        defects, std, samples = self.defects, self.system.sensor_std, []
        decay = (
            math.exp(-self.system.period / defects.noise_time_constant)
            if defects.noise_time_constant
            else 0.0
        )
        for i, position in enumerate(self.positions):
            half_gap = defects.backlash * std / 2
            self.encoder_positions[i] = min(
                max(self.encoder_positions[i], position - half_gap), position + half_gap
            )
            noise_std = std * defects.noise_factor * math.sqrt(1 - decay**2)
            self.errors[i] = decay * self.errors[i] + self.random.gauss(0, noise_std)
            failure = self.get_failure() if i == len(self.positions) - 1 else ""
            gain = {"reversed_sensor": -1.0, "disconnected": 0.0}.get(failure, 1.0)
            sample = gain * self.encoder_positions[i] + self.errors[i] + defects.bias * std
            if defects.outlier_rate and self.random.random() < defects.outlier_rate:
                sample += std * self.random.uniform(5, 40) * self.random.choice((-1, 1))
            if defects.resolution:
                sample = round(sample / (defects.resolution * std)) * defects.resolution * std
            samples.append(self.samples[i] if failure == "frozen" and self.samples else sample)
        self.samples = samples
        return dict(zip(self.system.output_names, samples, strict=True))


def accelerate_pendulum(k, positions, velocities, efforts):
    load = k["damping"] * velocities[0] + 9.81 * k["moment"] * math.sin(positions[0])
    return [(efforts[0] - load) / k["inertia"]], [k["inertia"]]


def accelerate_carriage(k, positions, velocities, efforts):
    return [(efforts[0] - k["drag"] * velocities[0]) / k["mass"]], [k["mass"]]


def accelerate_arm(k, positions, velocities, efforts):
    """From the tip's Jacobian J: M = diag(inertias) + m J'J, and the tip's force is m (g - J' qdot)."""
    mass, length, first, second = k["payload"], 0.35, positions[0], positions[0] + positions[1]
    elbow_column = length * math.cos(second), length * math.sin(second)
    shoulder_column = length * math.cos(first) + elbow_column[0], length * math.sin(first) + elbow_column[1]
    first_squared, second_squared = velocities[0] ** 2, (velocities[0] + velocities[1]) ** 2
    force_x = mass * length * (first_squared * math.sin(first) + second_squared * math.sin(second))
    force_z = -mass * (9.81 + length * (first_squared * math.cos(first) + second_squared * math.cos(second)))
    shoulder, elbow = (
        effort - k["damping"] * velocity + column[0] * force_x + column[1] * force_z
        for effort, velocity, column in zip(efforts, velocities, (shoulder_column, elbow_column), strict=True)
    )
    shoulder -= 9.81 * 0.3 * math.sin(first)
    a = k["link_inertia"] + mass * math.sumprod(shoulder_column, shoulder_column)
    b, c = mass * math.sumprod(shoulder_column, elbow_column), 0.04 + mass * length**2
    determinant = a * c - b * b
    return [(c * shoulder - b * elbow) / determinant, (a * elbow - b * shoulder) / determinant], [a, c]


PENDULUM = System(
    name="pendulum",
    period=0.01,
    true_parameters={"inertia": 0.06, "moment": 0.15, "damping": 0.03},
    tolerances={"inertia": 0.0005, "moment": 0.001, "damping": 0.002},
    compute_accelerations=accelerate_pendulum,
    output_names=("position",),
    control_names=("effort",),
    sensor_std=0.003,
    velocity_noise=0.05,
    effort_limits=(2.0,),
    position_limits=(2.0,),
    velocity_limits=(9.0,),
    goal=("task.goal.position=0.6",),
)
CARRIAGE = System(
    name="carriage",
    period=0.005,
    true_parameters={"mass": 5.0, "drag": 12.0},
    tolerances={"mass": 0.03, "drag": 0.2},
    compute_accelerations=accelerate_carriage,
    output_names=("position",),
    control_names=("effort",),
    sensor_std=0.0002,
    velocity_noise=0.005,
    effort_limits=(30.0,),
    position_limits=(0.6,),
    velocity_limits=(1.5,),
    goal=("task.goal.position=0.2",),
)
ARM = System(
    name="arm",
    period=0.01,
    true_parameters={"payload": 0.8, "link_inertia": 0.2, "damping": 0.15},
    tolerances={"payload": 0.004, "link_inertia": 0.002, "damping": 0.005},
    compute_accelerations=accelerate_arm,
    output_names=("shoulder", "elbow"),
    control_names=("shoulder_torque", "elbow_torque"),
    sensor_std=0.001,
    velocity_noise=0.03,
    effort_limits=(12.0, 5.0),
    position_limits=(1.8, 2.2),
    velocity_limits=(6.0, 8.0),
    goal=("task.goal.shoulder=0.4", "task.goal.elbow=0.5"),
)
SYSTEMS = {system.name: system for system in (PENDULUM, CARRIAGE, ARM)}
