"""A two-link arm in a vertical plane with a geared motor at each joint. q1 is zero when it hangs.

The model of Wiebe et al., "Open Source Dual-Purpose Acrobot and Pendubot Platform", IEEE Robotics &
Automation Magazine 31(2), 2024, in the combinations that motion reveals:
J = I1 + m2 l1^2, G = m1 r1 + m2 l1 and h = m2 r2.
"""

import numpy as np

from dualctl.solver import Control, Model, Output, Parameter, State, solve


def dynamics(x, u, k):
    coupling, centrifugal = k.h * k.l1 * np.cos(x.q2), k.h * k.l1 * np.sin(x.q2)
    shoulder = k.J + k.I2 + 2 * coupling + (k.gear**2 + 1) * k.rotor_inertia
    shared = k.I2 + coupling - k.gear * k.rotor_inertia
    elbow = k.I2 + k.gear**2 * k.rotor_inertia
    weight2 = k.gravity * k.h * np.sin(x.q1 + x.q2)
    weight1 = k.gravity * k.G * np.sin(x.q1) + weight2
    friction1 = k.b1 * x.dq1 + k.cf1 * np.arctan(100 * x.dq1)
    friction2 = k.b2 * x.dq2 + k.cf2 * np.arctan(100 * x.dq2)
    torques = [
        u.tau1 + centrifugal * x.dq2 * (2 * x.dq1 + x.dq2) - weight1 - friction1,
        u.tau2 - centrifugal * x.dq1**2 - weight2 - friction2,
    ]
    ddq1, ddq2 = solve([[shoulder, shared], [shared, elbow]], torques)
    return {"q1": x.dq1, "q2": x.dq2, "dq1": ddq1, "dq2": ddq2}


def measure(x, k):
    return {"q1": x.q1, "q2": x.q2}


model = Model(
    states=[State(name, "rad", angle=True) for name in ("q1", "q2")]
    + [State(name, "rad/s") for name in ("dq1", "dq2")],
    controls=[Control(name, "N m", limits=(-3, 3)) for name in ("tau1", "tau2")],
    parameters=[
        Parameter("J", "kg m^2", guess=0.16, std=0.1, limits=(0.01, 1)),
        Parameter("I2", "kg m^2", guess=0.036, std=0.03, limits=(0.002, 1)),
        Parameter("G", "kg m", guess=0.52, std=0.3, limits=(0, 3)),
        Parameter("h", "kg m", guess=0.165, std=0.1, limits=(0, 1)),
        *(Parameter(name, "N m", guess=0.05, std=0.05, limits=(0, 0.5)) for name in ("cf1", "cf2")),
        *(Parameter(name, "N m s", guess=0.01, std=0.03, limits=(0, 0.5)) for name in ("b1", "b2")),
    ],
    outputs=[Output(name, "rad", angle=True) for name in ("q1", "q2")],
    dynamics=dynamics,
    measure=measure,
    constants={"l1": 0.3, "gear": 6.0, "rotor_inertia": 7.6593e-5, "gravity": 9.81},
)
