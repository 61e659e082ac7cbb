"""A force-driven point mass in the plane (Webb et al., Eqs. 26 and 27)."""

from typing import Any

from .. import Control, Model, Output, Parameter, State

STEP = 0.1


def dynamics(x: Any, u: Any, k: Any) -> dict[str, Any]:
    return {"x": x.vx, "y": x.vy, "vx": u.fx / k.mass, "vy": u.fy / k.mass}


def measure(x: Any, k: Any) -> dict[str, Any]:
    return {"x": x.x, "y": x.y}


model = Model(
    states=[State(name, "m", noise=(1e-4 / STEP) ** 0.5, initial=0.0) for name in ("x", "y")]
    + [State(name, "m/s", noise=(1e-3 / STEP) ** 0.5, initial=0.0) for name in ("vx", "vy")],
    controls=[Control(name, "N", limits=(-5, 5)) for name in ("fx", "fy")],
    parameters=[Parameter("mass", "kg", guess=1.5, std=1.5, coordinate="inverse")],
    outputs=[Output(name, "m", noise=0.1) for name in ("x", "y")],
    dynamics=dynamics,
    measure=measure,
)
