"""A carriage on a level rail. It has no spring, so a constant force accelerates it without bound."""

from dualctl.solver import Control, Model, Output, Parameter, State


def compute_derivatives(x, u, k):
    return {"position": x.velocity, "velocity": (u.effort - k.drag * x.velocity) / k.mass}


model = Model(
    states=[State("position", "m"), State("velocity", "m/s", noise=0.005)],
    controls=[Control("effort", "N", limits=(-30, 30))],
    parameters=[
        Parameter("mass", "kg", guess=8.0, std=5.0, limits=(0.5, 100), coordinate="inverse"),
        Parameter("drag", "N s/m", guess=5.0, std=10.0),
    ],
    outputs=[Output("position", "m", noise=0.0002)],
    dynamics=compute_derivatives,
    measure=lambda x, k: {"position": x.position},
)
