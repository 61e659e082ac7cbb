"""A two-link arm in a vertical plane above a table, with a payload of unknown mass at its tip.

The shoulder's angle is measured from the horizontal, and the elbow's from the upper link.
"""

import numpy as np

from dualctl.solver import Control, Expression, Model, Output, Parameter, State, solve


def dynamics(x, u, k):
    # Each link is a uniform rod. The moments are first moments of mass, about the link's own joint.
    fore_inertia = (k.fore_mass / 3 + k.payload) * k.fore_length**2
    fore_moment = (k.fore_mass / 2 + k.payload) * k.fore_length
    upper_inertia = (k.upper_mass / 3 + k.fore_mass + k.payload) * k.upper_length**2
    upper_moment = (k.upper_mass / 2 + k.fore_mass + k.payload) * k.upper_length
    coupling = k.upper_length * fore_moment * np.cos(x.elbow)
    coriolis = k.upper_length * fore_moment * np.sin(x.elbow)
    fore_weight = k.gravity * fore_moment * np.cos(x.shoulder + x.elbow)
    shoulder_acceleration, elbow_acceleration = solve(
        [
            [k.armature + upper_inertia + fore_inertia + 2 * coupling, fore_inertia + coupling],
            [fore_inertia + coupling, k.armature + fore_inertia],
        ],
        [
            u.shoulder_torque
            - k.damping * x.shoulder_rate
            + coriolis * x.elbow_rate * (2 * x.shoulder_rate + x.elbow_rate)
            - k.gravity * upper_moment * np.cos(x.shoulder)
            - fore_weight,
            u.elbow_torque - k.damping * x.elbow_rate - coriolis * x.shoulder_rate**2 - fore_weight,
        ],
    )
    return {
        "shoulder": x.shoulder_rate,
        "elbow": x.elbow_rate,
        "shoulder_rate": shoulder_acceleration,
        "elbow_rate": elbow_acceleration,
    }


def compute_tip_reach(x, u, k):
    return k.upper_length * np.cos(x.shoulder) + k.fore_length * np.cos(x.shoulder + x.elbow)


def compute_tip_height(x, u, k):
    return k.base_height + k.upper_length * np.sin(x.shoulder) + k.fore_length * np.sin(x.shoulder + x.elbow)


model = Model(
    states=[
        State("shoulder", "rad"),
        State("elbow", "rad"),
        State("shoulder_rate", "rad/s", noise=0.05, initial=0.0),
        State("elbow_rate", "rad/s", noise=0.1, initial=0.0),
    ],
    controls=[
        Control("shoulder_torque", "N m", limits=(-40, 40)),
        Control("elbow_torque", "N m", limits=(-20, 20)),
    ],
    parameters=[
        Parameter("payload", "kg", guess=0.5, std=0.3, limits=(-0.05, 2)),
        Parameter("damping", "N m s", guess=0.3, std=0.2, may_jump=False),
    ],
    outputs=[Output("shoulder", "rad", noise=0.001), Output("elbow", "rad", noise=0.001)],
    expressions=[
        Expression("tip_reach", "m", compute_tip_reach),
        Expression("tip_height", "m", compute_tip_height),
    ],
    dynamics=dynamics,
    measure=lambda x, k: {"shoulder": x.shoulder, "elbow": x.elbow},
    constants={
        "upper_length": 0.4,
        "fore_length": 0.4,
        "upper_mass": 2.0,
        "fore_mass": 1.0,
        "armature": 0.1,
        "base_height": 0.1,
        "gravity": 9.81,
    },
)
