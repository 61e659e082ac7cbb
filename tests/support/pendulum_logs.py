"""Logs of examples/pendulum.py from an integrator that shares no code with the product."""

import math
from pathlib import Path

import numpy as np

EXAMPLES = Path(__file__).parents[2] / "examples"
TRUTH = {"inertia": 0.06, "moment": 0.15, "damping": 0.03}
TIME_STEP = 0.001


def simulate_pendulum(
    seed,
    seconds=20,
    delay=0.0,
    max_torque=0.6,
    rate=0.0,
    process_noise=0.05,
    dry_friction=0.0,
    inertia_jump_time=math.inf,
):
    """Time, commanded torque and true angle at every millisecond. Commands change on multiples of 10 ms."""
    random = np.random.default_rng(seed)
    step_count = round(seconds / TIME_STEP)
    hold_lengths = 10 * random.integers(5, 50, step_count // 50 + 1)
    commands = np.repeat(random.uniform(-max_torque, max_torque, len(hold_lengths)), hold_lengths)[
        :step_count
    ]
    applied_torques = np.concatenate([np.full(round(delay / TIME_STEP), commands[0]), commands])[:step_count]
    disturbances = process_noise * TIME_STEP**0.5 * random.standard_normal(step_count)
    angle, angles = 0.3, []

    def compute_acceleration(angle, rate, torque, inertia):
        friction = TRUTH["damping"] * rate + dry_friction * math.tanh(20 * rate)
        return (torque - friction - 9.81 * TRUTH["moment"] * math.sin(angle)) / inertia

    for i, (torque, disturbance) in enumerate(
        zip(applied_torques.tolist(), disturbances.tolist(), strict=True)
    ):
        angles.append(angle)
        inertia = TRUTH["inertia"] * (1.3 if i * TIME_STEP > inertia_jump_time else 1)
        middle_rate = rate + TIME_STEP / 2 * compute_acceleration(angle, rate, torque, inertia)
        rate, angle = (
            rate
            + TIME_STEP * compute_acceleration(angle + TIME_STEP / 2 * rate, middle_rate, torque, inertia)
            + disturbance,
            angle + TIME_STEP * middle_rate,
        )
    return np.arange(step_count) * TIME_STEP, commands, np.array(angles)


def sample_log(seed, noise=0.003, stride=10, **options):
    t, torque, angle = (column[::stride] for column in simulate_pendulum(seed, **options))
    return {
        "t": t,
        "torque": torque,
        "angle": angle + np.random.default_rng([seed, 1]).normal(0, noise, len(t)),
    }


def write_log(path, columns):
    table = np.column_stack(list(columns.values()))
    np.savetxt(path, table, "%.15g", ",", header=",".join(columns), comments="")
    return path
