"""A quadrotor with a payload, whose pose is tracked by motion capture.

The body frame has its origin at the center of the rotors' plane, with x forward and z up. The states are
that origin's. The rotors' thrusts are counted from what hovers the empty frame, so zero does not drop it.
"""

import numpy as np

from dualctl.solver import Control, Expression, Model, Output, Parameter, State, solve

# Each rotor's signs: of x, of y, and of its reaction torque about z.
ROTORS = {
    "front_left": (1, 1, 1),
    "front_right": (1, -1, -1),
    "rear_left": (-1, 1, -1),
    "rear_right": (-1, -1, 1),
}
UP = np.array([0.0, 0.0, 1.0])


def dynamics(x, u, k):
    rates, center = np.array([x.rate_x, x.rate_y, x.rate_z]), np.array([k.center_x, k.center_y, k.center_z])
    inertia = np.array(
        [
            [k.inertia_xx, k.inertia_xy, k.inertia_xz],
            [k.inertia_xy, k.inertia_yy, k.inertia_yz],
            [k.inertia_xz, k.inertia_yz, k.inertia_zz],
        ]
    )
    total_thrust, torque = 0.0, -np.cross(rates, inertia @ rates)
    for name, (sign_x, sign_y, spin) in ROTORS.items():
        thrust = k.frame_mass * k.gravity / 4 + getattr(u, name)
        lever = k.arm * np.array([sign_x, sign_y, 0]) - center
        total_thrust += thrust
        torque = torque + thrust * (np.cross(lever, UP) + spin * k.torque_per_thrust * UP)
    angular_acceleration = np.array(solve(inertia, torque))
    center_acceleration = np.cross(angular_acceleration, center) + np.cross(rates, np.cross(rates, center))
    acceleration = x.attitude.rotate(total_thrust / k.mass * UP - center_acceleration) - k.gravity * UP
    derivatives = {"attitude": x.attitude.compute_derivative(rates)}
    for i, axis in enumerate("xyz"):
        derivatives[axis] = getattr(x, f"speed_{axis}")
        derivatives[f"speed_{axis}"] = acceleration[i]
        derivatives[f"rate_{axis}"] = angular_acceleration[i]
    return derivatives


def measure(x, k):
    return {"x": x.x, "y": x.y, "z": x.z, "attitude": x.attitude}


model = Model(
    states=[
        *(State(axis, "m") for axis in "xyz"),
        State("attitude", quaternion=True),
        *(State(f"speed_{axis}", "m/s", noise=0.02, initial=0.0, std=0.1) for axis in "xyz"),
        *(State(f"rate_{axis}", "rad/s", noise=0.05, initial=0.0, std=0.1) for axis in "xyz"),
    ],
    controls=[Control(name, "N", limits=(-2.4, 4.0)) for name in ROTORS],
    parameters=[
        Parameter("mass", "kg", guess=1.0, std=0.3, limits=(0.5, 2), coordinate="inverse"),
        *(Parameter(f"center_{axis}", "m", guess=0.0, std=0.02, limits=(-0.08, 0.08)) for axis in "xyz"),
        # About the center of mass. The limits keep the matrix positive definite.
        *(
            Parameter(name, "kg m^2", guess=guess, std=guess / 2, limits=(0.004, 0.1), coordinate="inverse")
            for name, guess in (("inertia_xx", 0.01), ("inertia_yy", 0.01), ("inertia_zz", 0.02))
        ),
        *(
            Parameter(f"inertia_{axes}", "kg m^2", guess=0.0, std=0.0005, limits=(-0.0015, 0.0015))
            for axes in ("xy", "xz", "yz")
        ),
    ],
    outputs=[
        *(Output(axis, "m", noise=0.001) for axis in "xyz"),
        Output("attitude", quaternion=True, noise=0.005),
    ],
    expressions=[
        Expression("uprightness", "", lambda x, u, k: x.attitude.rotate(UP)[2])
    ],  # the tilt's cosine
    dynamics=dynamics,
    measure=measure,
    constants={"frame_mass": 1.0, "arm": 0.12, "torque_per_thrust": 0.02, "gravity": 9.81},
)
