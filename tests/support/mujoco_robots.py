"""MuJoCo physics backends for the emulators: set `emulator.physics` to this file and a class.

They share no code with dualctl's models, and have contact, tyre scrub, torque limits and static friction.
"""

import math
from random import Random

import mujoco
import numpy as np

from dualctl.config.schema import Config

Pair = tuple[float, float]

RADIUS = 0.036
WHEEL_XML = """
<body pos="0 {y} 0"><joint name="{name}" axis="0 1 0" armature="0.002"/>
  <geom type="cylinder" size="0.036 0.008" zaxis="0 1 0" mass="0.1" friction="1"/></body>"""
WHEELED_XML = f"""
<mujoco><option integrator="implicitfast" cone="elliptic"/>
<worldbody><geom type="plane" size="5 5 1" friction="0.02"/>
  <body pos="0 0 {RADIUS}"><freejoint/>
    <geom type="cylinder" size="0.16 0.02" pos="0.02 0 0.02" mass="3" contype="0" conaffinity="0"/>
    <geom type="sphere" size="0.015" pos="0.13 0 -0.021" mass="0.02" friction="0.02"/>
    <geom type="sphere" size="0.015" pos="-0.13 0 -0.019" mass="0.02" friction="0.02"/>
    <site name="marker" pos="-0.03 0.05 0.07" euler="0 0 86"/>
    {WHEEL_XML.format(name="right", y=-0.135)}{WHEEL_XML.format(name="left", y=0.135)}
  </body></worldbody>
<actuator><velocity joint="right" kv="0.06" forcerange="-0.25 0.25"/>
  <velocity joint="left" kv="0.05" forcerange="-0.25 0.25"/></actuator></mujoco>"""

ARM_TRUTH = {"a1": 0.16, "a2": 0.135, "m1": 0.11, "m2": 0.085}
# Motor 2 sits on the base, so its rotor, friction and torque act on the sum of the two hinges.
ARM_XML = """
<mujoco><option integrator="implicitfast" gravity="0 0 -9.8"/>
<default><joint axis="0 -1 0"/></default>
<worldbody><body><joint name="shoulder" armature="3.185e-3" damping="0.02" frictionloss="0.009"
      solreffriction="0.004 1" solimpfriction="0.99 0.999 0.001"/>
    <inertial pos="0.062 0 0" mass="{m1}" diaginertia="{inertia1} {inertia1} {inertia1}"/>
    <body pos="{a1} 0 0"><joint name="elbow"/>
      <inertial pos="0.036 0 0" mass="{m2}" diaginertia="{inertia2} {inertia2} {inertia2}"/>
      <site name="marker" pos="{a2} 0 0"/></body></body></worldbody>
<tendon><fixed name="belt" armature="3.185e-3" damping="0.018" frictionloss="0.008"
      solreffriction="0.004 1" solimpfriction="0.99 0.999 0.001">
  <joint joint="shoulder" coef="1"/><joint joint="elbow" coef="1"/></fixed></tendon>
<actuator><motor joint="shoulder" gear="0.539"/><motor tendon="belt" gear="0.539"/></actuator></mujoco>"""


class _MujocoPhysics:
    def __init__(self, xml: str, random: Random, step: float, noise: float) -> None:
        """`noise` is white, on each actuator's control, per square root of a hertz."""
        self.model = mujoco.MjModel.from_xml_string(xml)
        self.data = mujoco.MjData(self.model)
        self._random, self._step, self._noise = random, step, noise

    def _simulate(self, controls: Pair, seconds: float) -> None:
        if seconds < 1e-7:
            return
        step_count = math.ceil(seconds / self._step - 1e-6)
        self.model.opt.timestep = seconds / step_count
        self.data.ctrl = [
            self._random.gauss(control, self._noise / math.sqrt(seconds)) for control in controls
        ]
        mujoco.mj_step(self.model, self.data, step_count)

    def marker(self) -> tuple[float, float, float, float]:
        mujoco.mj_kinematics(self.model, self.data)
        (x, y, z), axes = self.data.site_xpos[0].tolist(), self.data.site_xmat[0]
        return x, y, z, math.atan2(axes[3], axes[0])


class Wheeled(_MujocoPhysics):
    def __init__(self, _config: Config | None, random: Random) -> None:
        super().__init__(WHEELED_XML, random, step=0.002, noise=0.01)

    def advance(self, command: Pair, seconds: float) -> None:
        self._simulate((command[0] / RADIUS, command[1] / RADIUS), seconds)

    def angles(self) -> Pair:
        return float(self.data.qpos[7]), float(self.data.qpos[8])

    def state(self) -> dict[str, float]:
        return {"x": float(self.data.qpos[0]), "y": float(self.data.qpos[1])}


def measure_effective_wheel_base(*, by_encoders: bool, speed: float = 0.25) -> float:
    """The wheel base measured from a steady straight run and a steady spin.

    Scrub slows the wheels in a spin, so the base that fits the commands is wider than the encoders'.
    """

    def measure_steady_motion(right: float, left: float) -> tuple[float, float, np.ndarray]:
        robot, samples = Wheeled(None, Random(0)), []
        for _ in range(50):
            robot.advance((right, left), 0.1)
            samples.append([*robot.data.qpos[:2], robot.marker()[3], *robot.angles()])
        x, y, heading, *wheels = np.array(samples[10:]).T
        turn = np.unwrap(heading)[-1] - heading[0]
        return (
            np.hypot(np.diff(x), np.diff(y)).sum(),
            turn,
            np.array([angles[-1] - angles[0] for angles in wheels]),
        )

    distance, _, straight_rotations = measure_steady_motion(speed, speed)
    _, turn, spin_rotations = measure_steady_motion(speed, -speed)
    return float(
        distance
        / turn
        * ((spin_rotations[0] - spin_rotations[1]) / straight_rotations.mean() if by_encoders else 2)
    )


class Arm(_MujocoPhysics):
    def __init__(self, _config: Config | None, random: Random) -> None:
        inertia1, inertia2 = 0.64e-3 - ARM_TRUTH["m1"] * 0.062**2, 0.30e-3 - ARM_TRUTH["m2"] * 0.036**2
        super().__init__(
            ARM_XML.format(**ARM_TRUTH, inertia1=inertia1, inertia2=inertia2), random, 0.001, 0.001
        )
        self.data.qpos[0] = -math.pi / 2

    def advance(self, command: Pair, seconds: float) -> None:
        self._simulate(command, seconds)

    def angles(self) -> Pair:
        return float(self.data.qpos[0]), float(self.data.qpos.sum())

    def state(self) -> dict[str, float]:
        rates = float(self.data.qvel[0]), float(self.data.qvel.sum())
        return dict(zip(("angle1", "angle2", "rate1", "rate2"), (*self.angles(), *rates), strict=True))
