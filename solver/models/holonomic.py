"""A robot in the plane with unknown heading (Petrik and Kyrki): x' = x + R(theta) u + w.

The parameters are cos(theta) and sin(theta). The model is linear in them, so one Gaussian covers the circle.
"""

from typing import Any

from .. import Control, Model, Output, Parameter, State

STEP = 0.05


def dynamics(x: Any, u: Any, k: Any) -> dict[str, Any]:
    return {
        "x": x.x + k.cos_theta * u.forward - k.sin_theta * u.left,
        "y": x.y + k.sin_theta * u.forward + k.cos_theta * u.left,
    }


def measure(x: Any, k: Any) -> dict[str, Any]:
    return {"x": x.x, "y": x.y}


model = Model(
    states=[State(name, "m", noise=0.005 / STEP**0.5) for name in ("x", "y")],
    controls=[Control(name, "m", limits=(-0.2, 0.2)) for name in ("forward", "left")],
    # The mean and variance of the cosine and sine of a uniform angle.
    parameters=[Parameter(name, guess=0.0, std=0.5**0.5) for name in ("cos_theta", "sin_theta")],
    outputs=[Output(name, "m", noise=1e-4) for name in ("x", "y")],
    dynamics=dynamics,
    measure=measure,
    step=STEP,
)
