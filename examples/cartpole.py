"""A force pushes a cart from which a pole hangs. The angle is zero at the bottom and pi upright."""

import numpy as np

from dualctl.solver import Control, Model, Output, Parameter, State, solve


def dynamics(x, u, k):
    moment = k.pole_mass * k.length
    coupling = moment * np.cos(x.angle)
    mass_matrix = [[k.cart_mass + k.pole_mass, coupling], [coupling, moment * k.length]]
    forces = [
        u.force - k.friction * x.speed + moment * x.rate**2 * np.sin(x.angle),
        -moment * k.gravity * np.sin(x.angle),
    ]
    acceleration, angular_acceleration = solve(mass_matrix, forces)
    return {"position": x.speed, "angle": x.rate, "speed": acceleration, "rate": angular_acceleration}


def measure(x, k):
    return {"position": x.position, "angle": x.angle}


model = Model(
    states=[
        State("position", "m"),
        State("angle", "rad", angle=True),
        State("speed", "m/s", noise=0.02),
        State("rate", "rad/s", noise=0.05),
    ],
    controls=[Control("force", "N", limits=(-10, 10))],
    parameters=[
        Parameter("cart_mass", "kg", guess=1.5, std=1.0, limits=(0.1, 10), coordinate="inverse"),
        Parameter("pole_mass", "kg", guess=0.2, std=0.2, limits=(0.01, 2)),
        Parameter("length", "m", guess=0.4, std=0.3, limits=(0.05, 2), coordinate="inverse"),
        Parameter("friction", "N s/m", guess=0.5, std=1.0, limits=(0, 20)),
    ],
    outputs=[Output("position", "m", noise=0.001), Output("angle", "rad", noise=0.003, angle=True)],
    dynamics=dynamics,
    measure=measure,
    constants={"gravity": 9.81},
)
