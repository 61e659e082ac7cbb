"""An ideal differential drive (Webb et al., Eq. 28)."""

from typing import Any

import numpy as np

from .. import Control, Model, Output, Parameter, State

STEP = 0.06


def dynamics(x: Any, u: Any, k: Any) -> dict[str, Any]:
    speed = (u.right + u.left) / 2
    return {
        "x": speed * np.cos(x.heading),
        "y": speed * np.sin(x.heading),
        "heading": (u.right - u.left) / k.wheel_base,
    }


def measure(x: Any, k: Any) -> dict[str, Any]:
    return {"x": x.x, "y": x.y, "heading": x.heading}


model = Model(
    states=[
        *(State(name, "m", noise=(4e-6 / STEP) ** 0.5, initial=0.0) for name in ("x", "y")),
        State("heading", "rad", noise=(1e-4 / STEP) ** 0.5, initial=0.0, angle=True),
    ],
    controls=[Control(name, "m/s", limits=(-0.5, 0.5)) for name in ("right", "left")],
    parameters=[Parameter("wheel_base", "m", guess=0.3, std=0.3, coordinate="inverse")],
    outputs=[
        Output("x", "m", noise=1e-3),
        Output("y", "m", noise=1e-3),
        Output("heading", "rad", 0.01, angle=True),
    ],
    dynamics=dynamics,
    measure=measure,
)
