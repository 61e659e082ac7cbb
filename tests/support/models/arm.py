"""A two-link arm that hangs in a vertical plane, with an unknown mass at its tip."""

import numpy as np

from dualctl.solver import Control, Model, Output, Parameter, State, solve

JOINTS = "shoulder", "elbow"


def compute_derivatives(x, u, k):
    tip_inertia, cos, sin = k.payload * k.length**2, np.cos(x.elbow), np.sin(x.elbow)
    coupling = tip_inertia * (1 + cos)
    mass_matrix = [[k.link_inertia + 2 * coupling, coupling], [coupling, k.rotor_inertia + tip_inertia]]
    tip_weight = 9.81 * k.payload * k.length * np.sin(x.shoulder + x.elbow)
    link_weight = 9.81 * (k.link_moment + k.payload * k.length) * np.sin(x.shoulder)
    coriolis = tip_inertia * sin * x.elbow_rate * (2 * x.shoulder_rate + x.elbow_rate)
    torques = [
        u.shoulder_torque + coriolis - link_weight - tip_weight - k.damping * x.shoulder_rate,
        u.elbow_torque - tip_inertia * sin * x.shoulder_rate**2 - tip_weight - k.damping * x.elbow_rate,
    ]
    shoulder, elbow = solve(mass_matrix, torques)
    return {
        "shoulder": x.shoulder_rate,
        "elbow": x.elbow_rate,
        "shoulder_rate": shoulder,
        "elbow_rate": elbow,
    }


model = Model(
    states=[
        *(State(name, "rad") for name in JOINTS),
        *(State(f"{name}_rate", "rad/s", noise=0.03) for name in JOINTS),
    ],
    controls=[
        Control("shoulder_torque", "N m", limits=(-12, 12)),
        Control("elbow_torque", "N m", limits=(-5, 5)),
    ],
    parameters=[
        Parameter("payload", "kg", guess=0.5, std=0.5, limits=(0.01, 5)),
        Parameter("link_inertia", "kg m^2", guess=0.3, std=0.2, limits=(0.02, 2)),
        Parameter("damping", "N m s", guess=0.1, std=0.2),
    ],
    outputs=[Output(name, "rad", noise=0.001) for name in JOINTS],
    dynamics=compute_derivatives,
    measure=lambda x, k: {"shoulder": x.shoulder, "elbow": x.elbow},
    constants={"length": 0.35, "link_moment": 0.3, "rotor_inertia": 0.04},
)
