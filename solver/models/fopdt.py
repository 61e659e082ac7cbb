"""First order plus dead time: time_constant y' = offset + gain u - y. The dead time is the command delay."""

from .. import Control, Model, Output, Parameter, State

model = Model(
    states=[State("output", "a.u.", noise=0.01, std=1e4)],
    controls=[Control("input", "a.u.")],
    parameters=[
        Parameter("gain", guess=1.0, std=10.0),
        Parameter("time_constant", "s", guess=1.0, std=1.0, limits=(1e-6, 1e7), coordinate="inverse"),
        Parameter("offset", guess=0.0, std=100.0),
    ],
    outputs=[Output("output", "a.u.", noise=0.01)],
    dynamics=lambda x, u, k: {"output": (k.offset + k.gain * u.input - x.output) / k.time_constant},
    measure=lambda x, k: {"output": x.output},
)
