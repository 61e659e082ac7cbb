"""examples/table_arm in MuJoCo, with what its model lacks: dry friction, motor lag and torque noise."""

from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np

from dualctl.daemon.embedded import EmbeddedController, UpdateResult

CONFIG_PATH = Path(__file__).parents[2] / "examples" / "table_arm.toml"
PERIOD, MIN_HEIGHT = 0.01, 0.05
XML = """
<mujoco><option timestep="0.001"><flag contact="disable"/></option>
<default><joint axis="0 -1 0" armature="0.1" damping="0.4" frictionloss="0.05"/>
  <geom type="cylinder" size="0.015" fromto="0 0 0 0.4 0 0"/>
  <general dyntype="filterexact" dynprm="0.005"/></default>
<worldbody><body pos="0 0 0.1"><joint name="shoulder"/><geom mass="2"/>
  <body pos="0.4 0 0"><joint name="elbow"/><geom mass="1"/><site name="tip" pos="0.4 0 0"/>
    <body pos="0.4 0 0"><inertial pos="0 0 0" mass="{payload}" diaginertia="1e-4 1e-4 1e-4"/></body>
</body></body></worldbody>
<actuator><general joint="shoulder"/><general joint="elbow"/></actuator></mujoco>"""


class Reach(NamedTuple):
    result: UpdateResult
    """Of the last tick."""
    payload: float
    tips: np.ndarray
    """The tip's true reach and height at each tick."""


def run_reach(seed, duration, *settings):
    """The seed draws the payload from its prior, the initial pose and the noise."""
    random = np.random.default_rng(seed)
    payload = abs(random.normal(0.5, 0.3))
    plant = mujoco.MjModel.from_xml_string(XML.format(payload=payload))
    data, tips = mujoco.MjData(plant), []
    data.qpos[:] = random.uniform([1.3, -2.1], [1.7, -1.7])
    with EmbeddedController(CONFIG_PATH, [f"seed={seed}", *settings]) as controller:
        controller.start()
        for index in range(round(duration / PERIOD)):
            angles = random.normal(data.qpos, 0.001)
            result = controller.update(index * PERIOD, dict(zip(("shoulder", "elbow"), angles, strict=True)))
            if result.fault:
                break
            data.ctrl[:] = random.normal(list(result.controls.values()) if result.controls else 0, 0.05, 2)
            mujoco.mj_step(plant, data, round(PERIOD / plant.opt.timestep))
            mujoco.mj_kinematics(plant, data)
            tips.append(data.site_xpos[0, ::2].copy())
    return Reach(result, payload, np.array(tips))
