"""A pump fills a tank that drains into another, whose level is measured. Outflow follows Bernoulli's law.

The benchmark of Schoukens, Mattsson, Wigren and Noel, 2016. The model leaves out that the tanks overflow.
"""

import numpy as np

from dualctl.solver import Control, Model, Output, Parameter, State


def dynamics(x, u, k):
    # The upper level is scaled so that its outflow is the lower level's inflow.
    upper_flow = k.upper_outflow * np.sqrt(np.maximum(x.upper, 1e-3))
    lower_flow = k.lower_outflow * np.sqrt(np.maximum(x.lower, 1e-3))
    return {"upper": k.pump_gain * u.pump - upper_flow, "lower": upper_flow - lower_flow}


def measure(x, k):
    return {"level": np.minimum(x.lower, 10.0)}  # the sensor saturates


model = Model(
    states=[State(name, "V", initial=5.0, std=3.0) for name in ("upper", "lower")],
    controls=[Control("pump", "V", limits=(0, 10))],
    parameters=[
        Parameter(name, guess=0.05, std=0.05, limits=(0.001, 1))
        for name in ("upper_outflow", "lower_outflow", "pump_gain")
    ],
    outputs=[Output("level", "V", noise=0.03)],
    dynamics=dynamics,
    measure=measure,
)
