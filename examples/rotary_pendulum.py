"""A motor turns a level arm, from whose end a pendulum hangs (Furuta's pendulum). Zero is straight down."""

import numpy as np

from dualctl.solver import Control, Model, Output, Parameter, State, solve


def dynamics(x, u, k):
    sin, cos = np.sin(x.swing), np.cos(x.swing)
    moment, inertia = k.mass * k.length / 2, k.mass * k.length**2 / 3  # of a uniform rod, about its end
    coupling = moment * k.radius
    mass_matrix = [[k.arm_inertia + inertia * sin**2, coupling * cos], [coupling * cos, inertia]]
    centrifugal = inertia * sin * cos * x.arm_rate
    torques = [
        u.torque - k.damping * x.arm_rate - 2 * centrifugal * x.swing_rate + coupling * sin * x.swing_rate**2,
        centrifugal * x.arm_rate - moment * k.gravity * sin,
    ]
    arm, swing = solve(mass_matrix, torques)
    return {"arm": x.arm_rate, "swing": x.swing_rate, "arm_rate": arm, "swing_rate": swing}


def measure(x, k):
    return {"arm": x.arm, "swing": x.swing}


model = Model(
    states=[
        State("arm", "rad"),
        State("swing", "rad", angle=True),
        State("arm_rate", "rad/s", noise=0.1),
        State("swing_rate", "rad/s", noise=0.1),
    ],
    controls=[Control("torque", "N m", limits=(-0.2, 0.2))],
    parameters=[
        Parameter("arm_inertia", "kg m^2", guess=0.015, std=0.01, limits=(0.007, 0.1), coordinate="inverse"),
        Parameter("length", "m", guess=0.25, std=0.15, limits=(0.1, 1), coordinate="inverse"),
        Parameter("damping", "N m s", guess=0.03, std=0.05, limits=(0, 0.3)),
    ],
    outputs=[Output("arm", "rad", noise=0.002), Output("swing", "rad", noise=0.002, angle=True)],
    dynamics=dynamics,
    measure=measure,
    constants={"mass": 0.13, "radius": 0.2, "gravity": 9.81},  # the pendulum's kg, the arm's m, m/s^2
)
