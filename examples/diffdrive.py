"""A two-wheeled robot whose encoders give the wheel speeds and whose pose a camera measures.

The model of Sousa, Petry, Costa and Moreira, "OptiOdom", J. Intell. Robot. Syst. 105, 39 (2022), plus the
position and orientation of the tracked body, which depend on how it was defined in the tracker.
"""

import numpy as np

from dualctl.solver import Control, Model, Output, Parameter, State


def dynamics(x, u, k):
    right, left = k.right_diameter * u.omega_right / 2, k.left_diameter * u.omega_left / 2
    speed, turn_rate = (right + left) / 2, (right - left) / k.wheel_base
    forward, sideways = speed - turn_rate * k.marker_left, turn_rate * k.marker_ahead
    heading = x.theta - k.marker_angle
    return {
        "x": forward * np.cos(heading) - sideways * np.sin(heading),
        "y": forward * np.sin(heading) + sideways * np.cos(heading),
        "theta": turn_rate,
    }


def measure(x, k):
    return {"x": x.x, "y": x.y, "theta": x.theta}


model = Model(
    states=[State("x", "m"), State("y", "m"), State("theta", "rad", angle=True)],
    controls=[Control(name, "rad/s", limits=(-15, 15)) for name in ("omega_right", "omega_left")],
    parameters=[
        Parameter("wheel_base", "m", guess=0.3, std=0.15, limits=(0.02, 2), coordinate="inverse"),
        Parameter("right_diameter", "m", guess=0.12, std=0.06, limits=(0.01, 1)),
        Parameter("left_diameter", "m", guess=0.12, std=0.06, limits=(0.01, 1)),
        Parameter("marker_ahead", "m", guess=0.0, std=0.1),
        Parameter("marker_angle", "rad", guess=0.0, std=3.0),
    ],
    outputs=[Output("x", "m"), Output("y", "m"), Output("theta", "rad", angle=True)],
    dynamics=dynamics,
    measure=measure,
    constants={"marker_left": 0.0},  # m; driving cannot tell it from unequal wheels
)
