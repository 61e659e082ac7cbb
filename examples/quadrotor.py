"""A quadrotor in a vertical plane, with a payload of unknown mass held off its centre.

The rotors' thrusts are counted from what hovers the empty frame, so zero control does not drop it.
The payload is light and close, so its inertia and the shift of the centre of mass are neglected.
"""

import numpy as np

from dualctl.solver import Control, Model, Output, Parameter, State


def dynamics(x, u, k):
    thrust = k.frame_mass * k.gravity + u.left + u.right
    specific_thrust = thrust / k.mass
    torque = k.arm * (u.right - u.left) - k.payload_moment * specific_thrust
    return {
        "x": x.x_speed,
        "z": x.z_speed,
        "tilt": x.tilt_rate,
        "x_speed": -specific_thrust * np.sin(x.tilt),
        "z_speed": specific_thrust * np.cos(x.tilt) - k.gravity,
        "tilt_rate": torque / k.inertia,
    }


def measure(x, k):
    return {"x": x.x, "z": x.z, "tilt": x.tilt}


model = Model(
    states=[
        State("x", "m"),
        State("z", "m"),
        State("tilt", "rad", angle=True),
        State("x_speed", "m/s", noise=0.02),
        State("z_speed", "m/s", noise=0.02),
        State("tilt_rate", "rad/s", noise=0.1),
    ],
    controls=[Control(name, "N", limits=(-4, 6)) for name in ("left", "right")],
    parameters=[
        # Picking something up changes the first two at once, and leaves the third alone.
        Parameter("mass", "kg", guess=1.0, std=0.3, limits=(0.5, 2), coordinate="inverse"),
        Parameter("payload_moment", "kg m", guess=0.0, std=0.01),
        Parameter(
            "inertia",
            "kg m^2",
            guess=0.02,
            std=0.01,
            limits=(0.002, 0.2),
            coordinate="inverse",
            may_jump=False,
        ),
    ],
    outputs=[
        Output("x", "m", noise=0.001),
        Output("z", "m", noise=0.001),
        Output("tilt", "rad", noise=0.005, angle=True),
    ],
    dynamics=dynamics,
    measure=measure,
    constants={"frame_mass": 1.0, "arm": 0.15, "gravity": 9.81},
)
