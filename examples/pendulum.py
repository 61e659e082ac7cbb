"""A motor swings a rod. An encoder reads its angle, which is zero when it hangs."""

import numpy as np

from dualctl.solver import Control, Model, Output, Parameter, State


def dynamics(x, u, k):
    torque = u.torque - k.damping * x.rate - 9.81 * k.moment * np.sin(x.angle)
    return {"angle": x.rate, "rate": torque / k.inertia}


def measure(x, k):
    return {"angle": x.angle}


model = Model(
    states=[State("angle", "rad", angle=True), State("rate", "rad/s", noise=0.05)],
    controls=[Control("torque", "N m", limits=(-2, 2))],
    parameters=[
        Parameter("inertia", "kg m^2", guess=0.1, std=0.1, limits=(0.001, 10), coordinate="inverse"),
        Parameter("moment", "kg m", guess=0.2, std=0.2),
        Parameter("damping", "N m s", guess=0.0, std=0.1),
    ],
    outputs=[Output("angle", "rad", noise=0.003, angle=True)],
    dynamics=dynamics,
    measure=measure,
)
