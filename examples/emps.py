"""A carriage on a ball screw, with viscous and Coulomb friction.

The model of Janot, Gautier and Brunot, "Data Set and Reference Models of EMPS", 2019.
"""

import numpy as np

from dualctl.solver import Control, Model, Output, Parameter, State


def dynamics(x, u, k):
    friction = k.viscous * x.speed + k.coulomb * np.tanh(x.speed / k.creep_speed)
    return {"position": x.speed, "speed": (u.force - friction - k.offset) / k.mass}


def measure(x, k):
    return {"position": x.position}


model = Model(
    states=[State("position", "m"), State("speed", "m/s")],
    controls=[Control("force", "N", limits=(-350, 350))],
    parameters=[
        Parameter("mass", "kg", guess=50.0, std=50.0, limits=(1, 1000), coordinate="inverse"),
        Parameter("viscous", "N s/m", guess=100.0, std=200.0),
        Parameter("coulomb", "N", guess=10.0, std=20.0),
        Parameter("offset", "N", guess=0.0, std=10.0),
    ],
    outputs=[Output("position", "m")],
    dynamics=dynamics,
    measure=measure,
    constants={"creep_speed": 0.001},  # m/s over which friction changes sign
)
