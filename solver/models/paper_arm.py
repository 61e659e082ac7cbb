"""Two SRV02 servos as an arm in a vertical plane (Webb et al., Eq. 29, corrected).

Both angles are absolute, from the horizontal: motor 2 sits on the base and drives its link remotely.
"""

from typing import Any

import numpy as np

from .. import Control, Model, Output, Parameter, State

STEP = 0.02

CONSTANTS = {
    "gear_ratio": 70.0,
    "torque_constant": 0.0077,  # N m/A
    "rotor_inertia": 0.65e-6,  # kg m^2
    "viscous_friction": 3.1e-6,  # N m s/rad at the motor
    "coulomb_friction": 1e-4,  # N m at the motor
    "center1": 0.062,  # m from each joint to its link's centre of mass
    "center2": 0.036,
    "inertia1": 0.64e-3,  # kg m^2 about each joint
    "inertia2": 0.30e-3,
    "gravity": 9.8,
}


def dynamics(x: Any, u: Any, k: Any) -> dict[str, Any]:
    def compute_joint_torque(current: Any, rate: Any) -> Any:
        viscous = k.gear_ratio**2 * k.viscous_friction * rate
        coulomb = k.gear_ratio * k.coulomb_friction * rate / np.sqrt(rate**2 + 0.01)
        return k.gear_ratio * k.torque_constant * current - viscous - coulomb

    cos1, sin1, cos2, sin2 = np.cos(x.angle1), np.sin(x.angle1), np.cos(x.angle2), np.sin(x.angle2)
    coupling = k.a1 * k.center2 * k.m2
    H11 = k.gear_ratio**2 * k.rotor_inertia + k.inertia1 + k.m2 * k.a1**2
    H22 = k.gear_ratio**2 * k.rotor_inertia + k.inertia2
    H12 = coupling * (cos2 * cos1 + sin2 * sin1)  # cos(angle2 - angle1)
    h = coupling * (sin2 * cos1 - cos2 * sin1)
    G1 = (k.center1 * k.m1 + k.a1 * k.m2) * k.gravity * cos1
    G2 = k.center2 * k.m2 * k.gravity * cos2
    net1 = compute_joint_torque(u.current1, x.rate1) + h * x.rate2**2 - G1
    net2 = compute_joint_torque(u.current2, x.rate2) - h * x.rate1**2 - G2
    inverse_determinant = 1 / (H11 * H22 - H12**2)
    return {
        "angle1": x.rate1,
        "angle2": x.rate2,
        "rate1": (H22 * net1 - H12 * net2) * inverse_determinant,
        "rate2": (H11 * net2 - H12 * net1) * inverse_determinant,
    }


def measure(x: Any, k: Any) -> dict[str, Any]:
    return {
        "tip_x": k.a1 * np.cos(x.angle1) + k.a2 * np.cos(x.angle2),
        "tip_y": k.a1 * np.sin(x.angle1) + k.a2 * np.sin(x.angle2),
        "angle1": x.angle1,
        "angle2": x.angle2,
    }


model = Model(
    states=[
        State(name, "rad", noise=(1e-8 / STEP) ** 0.5, initial=-np.pi / 2) for name in ("angle1", "angle2")
    ]
    + [State(name, "rad/s", noise=(2.5e-3 / STEP) ** 0.5, initial=0.0) for name in ("rate1", "rate2")],
    controls=[Control(name, "A", limits=(-0.5, 0.5)) for name in ("current1", "current2")],
    parameters=[
        Parameter("a1", "m", guess=0.12, std=1.0, limits=(0.01, 1.0)),
        Parameter("a2", "m", guess=0.1, std=1.0, limits=(0.01, 1.0)),
        Parameter("m1", "kg", guess=0.1, std=1.0, limits=(0.01, 0.5)),
        Parameter("m2", "kg", guess=0.07, std=1.0, limits=(0.01, 0.5)),
    ],
    outputs=[Output(name, "m", noise=1e-3) for name in ("tip_x", "tip_y")]
    + [Output(name, "rad", noise=2.4e-6**0.5) for name in ("angle1", "angle2")],
    dynamics=dynamics,
    measure=measure,
    constants=CONSTANTS,
)
