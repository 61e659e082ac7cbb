"""A MuJoCo joint that sticks, under a model that smooths its friction."""

import dataclasses

import mujoco
import numpy as np
import pytest

from dualctl.solver import Control, Estimator, Model, Output, Parameter, State
from dualctl.solver.identification.friction import find_smoothed_friction

INERTIA, MOMENT, WIDTH = 0.15, 0.5, 0.05
PLANT_XML = """<mujoco><option timestep="0.001"/><worldbody><body>
<joint axis="0 1 0" damping="{viscous}" frictionloss="{coulomb}"/>
<inertial pos="0 0 -0.25" mass="2" diaginertia="0.025 0.025 0.025"/></body></worldbody></mujoco>"""


def create_model(compute_friction):
    def compute_derivatives(x, u, k):
        torque = u.torque - compute_friction(x.rate, k) - 9.81 * k.moment * np.sin(x.angle)
        return {"angle": x.rate, "rate": torque / INERTIA}

    return Model(
        states=[State("angle", "rad"), State("rate", "rad/s", noise=0.05)],
        controls=[Control("torque", "N m", limits=(-28, 28))],
        parameters=[
            Parameter(name, guess=guess, std=1.0, limits=(0, 10))
            for name, guess in (("moment", 0.35), ("viscous", 1.0), ("coulomb", 1.0))
        ],
        outputs=[Output("angle", "rad", noise=1e-4)],
        dynamics=compute_derivatives,
        measure=lambda x, k: {"angle": x.angle},
    )


MODEL = create_model(lambda rate, k: k.viscous * rate + k.coulomb * np.tanh(rate / WIDTH))


def test_width_and_size_of_smoothed_friction_are_found():
    widths, accelerations = find_smoothed_friction(MODEL)
    assert widths[1] == pytest.approx(WIDTH, rel=0.05)
    assert accelerations == pytest.approx([0, 1.15 / INERTIA], rel=0.1)


@pytest.mark.parametrize(
    "model",
    [
        create_model(lambda rate, k: (k.viscous + k.coulomb) * rate),
        create_model(lambda rate, k: k.viscous * rate + k.coulomb * rate**3),
        dataclasses.replace(MODEL, process_noise=lambda x, u, k: {"rate": 1 / (1 + x.rate**2)}),
    ],
    ids=["viscous", "drag", "own noise"],
)
def test_other_models_get_no_friction_noise(model):
    assert not find_smoothed_friction(model).accelerations.any()


@pytest.mark.parametrize(("viscous", "coulomb", "frequency"), [(0.5, 2.0, 1.5), (2.0, 1.0, 3.0)])
def test_sticking_at_each_reversal_leaves_the_estimates_unbiased(viscous, coulomb, frequency):
    plant = mujoco.MjModel.from_xml_string(PLANT_XML.format(viscous=viscous, coulomb=coulomb))
    data, rng, estimator = mujoco.MjData(plant), np.random.default_rng(1), Estimator(MODEL, 0.02)
    for time in np.arange(0, 15, 0.01):
        estimator.observe(time, {"angle": data.qpos[0] + rng.normal(0, 1e-4)})
        torque = 20 * (1 - np.cos(frequency * time)) - 40 * data.qpos[0] - 3 * data.qvel[0]
        estimator.apply(time, {"torque": torque})
        data.qfrc_applied[0] = torque
        mujoco.mj_step(plant, data, 10)
        estimates = estimator.belief().parameters
        assert time < 5 or estimates["moment"].value == pytest.approx(MOMENT, rel=0.02)
    assert not estimator.events
    for name, value in (("moment", MOMENT), ("viscous", viscous), ("coulomb", coulomb)):
        assert abs(estimates[name].value - value) < 3 * estimates[name].std
