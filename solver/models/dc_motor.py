"""A DC motor's feed-forward gains: voltage = kS sign(velocity) + kV velocity + kA acceleration."""

from typing import Any

import numpy as np

from .. import Control, Model, Output, Parameter, State


def dynamics(x: Any, u: Any, k: Any) -> dict[str, Any]:
    # The sign is smoothed over a voltage, so that it suits any gearing and any unit of velocity.
    back_emf = k.kV * x.velocity
    friction = k.kS * np.tanh(back_emf / k.creep_voltage)
    return {"position": x.velocity, "velocity": (u.voltage - friction - back_emf) / k.kA}


model = Model(
    states=[State("position", "rad"), State("velocity", "rad/s", noise=0.1, std=1000.0)],
    controls=[Control("voltage", "V", limits=(-48, 48))],
    parameters=[
        Parameter("kS", "V", guess=0.3, std=1.0),
        Parameter("kV", "V s/rad", guess=0.5, std=1.0, limits=(1e-6, 1e4)),
        Parameter("kA", "V s^2/rad", guess=0.2, std=0.2, limits=(1e-8, 1e4), coordinate="inverse"),
    ],
    outputs=[Output("position", "rad"), Output("velocity", "rad/s", noise=0.05)],
    dynamics=dynamics,
    measure=lambda x, k: {"position": x.position, "velocity": x.velocity},
    constants={"creep_voltage": 0.03},
)
