"""A small catamaran with a thruster on each hull, whose load and drag are unknown."""

import numpy as np

from dualctl.solver import Control, Model, Output, Parameter, State


def compute_drag(speed, k):
    """Linear at low speed, and quadratic from about `brisk_speed` on."""
    return speed * np.sqrt(1 + (speed / k.brisk_speed) ** 2)


def dynamics(x, u, k):
    torque = k.half_beam * (u.starboard - u.port) - k.turn_drag * x.turn_rate
    return {
        "x": x.surge * np.cos(x.heading) - x.sway * np.sin(x.heading),
        "y": x.surge * np.sin(x.heading) + x.sway * np.cos(x.heading),
        "heading": x.turn_rate,
        "surge": (u.port + u.starboard - k.surge_drag * compute_drag(x.surge, k)) / k.mass
        + x.sway * x.turn_rate,
        "sway": -k.sway_drag * compute_drag(x.sway, k) / k.mass - x.surge * x.turn_rate,
        "turn_rate": torque / k.inertia,
    }


def measure(x, k):
    return {"x": x.x, "y": x.y, "heading": x.heading}


model = Model(
    states=[
        State("x", "m"),
        State("y", "m"),
        State("heading", "rad", angle=True),
        State("surge", "m/s", noise=0.01),
        State("sway", "m/s", noise=0.01),
        State("turn_rate", "rad/s", noise=0.02),
    ],
    controls=[Control(name, "N", limits=(-10, 15)) for name in ("port", "starboard")],
    parameters=[
        Parameter("mass", "kg", guess=15.0, std=10.0, limits=(2, 100), coordinate="inverse"),
        Parameter("inertia", "kg m^2", guess=3.0, std=2.0, limits=(0.2, 30), coordinate="inverse"),
        Parameter("surge_drag", "N s/m", guess=5.0, std=5.0, limits=(0, 50)),
        Parameter("turn_drag", "N m s", guess=2.0, std=2.0, limits=(0, 20)),
    ],
    outputs=[
        Output("x", "m", noise=0.01),
        Output("y", "m", noise=0.01),
        Output("heading", "rad", noise=0.01, angle=True),
    ],
    dynamics=dynamics,
    measure=measure,
    constants={"half_beam": 0.3, "brisk_speed": 0.5, "sway_drag": 30.0},  # m, m/s, N s/m
)
