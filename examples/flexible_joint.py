"""A motor swings a hanging link through a spring. Both angles are measured, and zero when it hangs."""

import numpy as np

from dualctl.solver import Control, Model, Output, Parameter, State


def dynamics(x, u, k):
    spring = k.stiffness * (x.motor - x.link)
    return {
        "motor": x.motor_rate,
        "link": x.link_rate,
        "motor_rate": (u.torque - spring - k.damping * x.motor_rate) / k.motor_inertia,
        "link_rate": (spring - k.weight_moment * np.sin(x.link)) / k.link_inertia,
    }


def measure(x, k):
    return {"motor": x.motor, "link": x.link}


model = Model(
    states=[
        State("motor", "rad"),
        State("link", "rad"),
        State("motor_rate", "rad/s", noise=0.1),
        State("link_rate", "rad/s", noise=0.1),
    ],
    controls=[Control("torque", "N m", limits=(-0.5, 0.5))],
    parameters=[
        Parameter("stiffness", "N m/rad", guess=1.0, std=0.7, limits=(0.05, 5)),
        Parameter("link_inertia", "kg m^2", guess=0.01, std=0.01, limits=(0.002, 0.1), coordinate="inverse"),
        Parameter("weight_moment", "N m", guess=0.2, std=0.2, limits=(0, 2)),
        Parameter("damping", "N m s", guess=0.03, std=0.03, limits=(0, 0.2)),
    ],
    outputs=[Output(name, "rad", noise=0.002) for name in ("motor", "link")],
    dynamics=dynamics,
    measure=measure,
    constants={"motor_inertia": 0.004},  # kg m^2
)
