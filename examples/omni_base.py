"""A base on three omni wheels, 120 degrees apart, whose speeds follow their commands with a lag."""

import numpy as np

from dualctl.solver import Control, Model, Output, Parameter, State

WHEELS = ("left", "rear", "right")  # at 60, 180 and 300 degrees; positive turns the base anticlockwise


def dynamics(x, u, k):
    ahead = k.wheel_radius * (u.right - u.left) / np.sqrt(3)
    sideways = k.wheel_radius * (u.left + u.right - 2 * u.rear) / 3
    turning = k.wheel_radius * (u.left + u.rear + u.right) / (3 * k.base_radius)
    return {
        "x": x.ahead * np.cos(x.heading) - x.sideways * np.sin(x.heading),
        "y": x.ahead * np.sin(x.heading) + x.sideways * np.cos(x.heading),
        "heading": x.turning,
        "ahead": (ahead - x.ahead) / k.lag,
        "sideways": (sideways - x.sideways) / k.lag,
        "turning": (turning - x.turning) / k.lag,
    }


def measure(x, k):
    return {"x": x.x, "y": x.y, "heading": x.heading}


model = Model(
    states=[
        State("x", "m", noise=0.002),
        State("y", "m", noise=0.002),
        State("heading", "rad", noise=0.005, angle=True),
        State("ahead", "m/s", noise=0.02),
        State("sideways", "m/s", noise=0.02),
        State("turning", "rad/s", noise=0.05),
    ],
    controls=[Control(name, "rad/s", limits=(-10, 10)) for name in WHEELS],
    parameters=[
        Parameter("wheel_radius", "m", guess=0.04, std=0.02, limits=(0.01, 0.2)),
        Parameter("base_radius", "m", guess=0.2, std=0.1, limits=(0.05, 1), coordinate="inverse"),
        Parameter("lag", "s", guess=0.2, std=0.15, limits=(0.04, 2), coordinate="inverse"),
    ],
    outputs=[
        Output("x", "m", noise=0.002),
        Output("y", "m", noise=0.002),
        Output("heading", "rad", noise=0.01, angle=True),
    ],
    dynamics=dynamics,
    measure=measure,
)
