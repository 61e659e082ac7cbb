"""A model of any size: joints in a row, coupled to their neighbors by springs."""

from typing import Any

import numpy as np

from dualctl.solver import Control, Model, Output, Parameter, State, Task


def build_chain(joints: int) -> tuple[Model, Task]:
    """For each joint, two states, two parameters, one control and one output."""
    numbers = range(joints)

    def dynamics(x: Any, u: Any, k: Any) -> dict[str, Any]:
        angles = [getattr(x, f"angle{i}") for i in numbers]
        rates = {}
        for i, angle in enumerate(angles):
            rate = getattr(x, f"rate{i}")
            springs = sum(np.sin(angles[j] - angle) for j in (i - 1, i + 1) if j in numbers)
            torque = getattr(u, f"torque{i}") + springs - getattr(k, f"damping{i}") * rate - np.sin(angle)
            rates |= {f"angle{i}": rate, f"rate{i}": torque / getattr(k, f"inertia{i}")}
        return rates

    model = Model(
        states=[State(f"angle{i}", "rad", noise=0.001, initial=0.0) for i in numbers]
        + [State(f"rate{i}", "rad/s", noise=0.1, initial=0.0) for i in numbers],
        controls=[Control(f"torque{i}", "N m", limits=(-2, 2)) for i in numbers],
        parameters=[Parameter(f"inertia{i}", "kg m^2", 0.3, 0.03, coordinate="inverse") for i in numbers]
        + [Parameter(f"damping{i}", "N m s", guess=0.2, std=0.05) for i in numbers],
        outputs=[Output(f"angle{i}", "rad", noise=0.003) for i in numbers],
        dynamics=dynamics,
        measure=lambda x, _: {f"angle{i}": getattr(x, f"angle{i}") for i in numbers},
    )
    return model, Task(
        state_weights={f"rate{i}": 0.01 for i in numbers},
        control_weights=dict.fromkeys(model.control_names, 0.01),
        parameter_weights={
            parameter.name: 10 / parameter.coordinate_std**2 for parameter in model.parameters
        },
    )
