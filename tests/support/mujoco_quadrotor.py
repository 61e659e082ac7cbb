"""examples/quadrotor_3d flown in MuJoCo, with what its model lacks: air drag, motor lag and gusts."""

import tomllib
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from dualctl.daemon.embedded import EmbeddedController, UpdateResult

CONFIG_PATH = Path(__file__).parents[2] / "examples" / "quadrotor_3d.toml"
PERIOD, HOVER_THRUST = 0.01, 9.81 / 4
ROTORS = {
    "front_left": ("0.12 0.12 0", 0.02),
    "front_right": ("0.12 -0.12 0", -0.02),
    "rear_left": ("-0.12 0.12 0", -0.02),
    "rear_right": ("-0.12 -0.12 0", 0.02),
}
XML = """
<mujoco><option timestep="0.001" density="1.2"><flag contact="disable"/></option>
<worldbody><body><freejoint/>
  <geom type="box" size="0.15 0.13 0.02" mass="0.8"/>
  <geom type="box" size="0.04 0.03 0.03" pos="{payload_position}" mass="{payload_mass}"/>{rotors}
</body></worldbody><actuator>{actuators}</actuator></mujoco>"""


class Flight(NamedTuple):
    result: UpdateResult
    """Of the last tick."""
    truth: dict[str, float]
    calibration_time: float
    events: list
    poses: np.ndarray
    """A row for each tick: the true position, then the quaternion (w, x, y, z)."""
    controls: np.ndarray

    def compute_path_error(self):
        """The RMS distance (m) from the reference, once that moves."""
        rows, times = (
            tomllib.loads(CONFIG_PATH.read_text())["task"]["reference"],
            PERIOD * np.arange(len(self.poses)),
        )
        path = [
            np.interp(times, [row["time"] for row in rows], [row[axis] for row in rows]) for axis in "xyz"
        ]
        distances = np.linalg.norm(self.poses[:, :3] - np.transpose(path), axis=1)
        return float(np.sqrt(np.mean(distances[times >= rows[0]["time"]] ** 2)))

    def get_z_scores(self):
        return {
            name: (value - self.truth[name]) / std for name, (value, std, _) in self.result.parameters.items()
        }


def build_plant(payload_mass, payload_position):
    rotors = "".join(
        f'<site name="{name}" pos="{position}"/><geom size="0.015" pos="{position}" mass="0.05"/>'
        for name, (position, _) in ROTORS.items()
    )
    actuators = "".join(
        f'<general site="{name}" gear="0 0 1 0 0 {torque}" dyntype="filterexact" dynprm="0.015"/>'
        for name, (_, torque) in ROTORS.items()
    )
    position = " ".join(map(str, payload_position))
    return mujoco.MjModel.from_xml_string(
        XML.format(payload_mass=payload_mass, payload_position=position, rotors=rotors, actuators=actuators)
    )


def get_true_parameters(plant):
    axes = Rotation.from_quat(plant.body_iquat[1], scalar_first=True).as_matrix()
    inertia = axes @ np.diag(plant.body_inertia[1]) @ axes.T
    return (
        {"mass": plant.body_mass[1]}
        | {f"center_{axis}": value for axis, value in zip("xyz", plant.body_ipos[1], strict=True)}
        | {f"inertia_{'xyz'[i]}{'xyz'[j]}": inertia[i, j] for i in range(3) for j in range(i, 3)}
    )


def fly_quadrotor(seed, duration, *settings, flip_signs=False):
    """The seed draws the payload and the noise. The flips have their own generator."""
    random, sign_random = np.random.default_rng(seed), np.random.default_rng(seed + 1)
    plant = build_plant(random.uniform(0.1, 0.35), random.uniform([-0.05, -0.05, -0.09], [0.05, 0.05, -0.04]))
    data, poses, controls, events, calibration_time = mujoco.MjData(plant), [], [], [], np.inf
    data.act[:] = HOVER_THRUST
    with EmbeddedController(CONFIG_PATH, [f"seed={seed}", *settings]) as controller:
        controller.start()
        for index in range(round(duration / PERIOD)):
            error = Rotation.from_rotvec(random.normal(0, 0.005, 3))
            q = (Rotation.from_quat(data.qpos[3:], scalar_first=True) * error).as_quat(scalar_first=True)
            q *= sign_random.choice([-1, 1]) if flip_signs else 1
            outputs = dict(zip("xyz", random.normal(data.qpos[:3], 0.001), strict=True))
            outputs |= {f"attitude_{axis}": value for axis, value in zip("wxyz", q, strict=True)}
            result = controller.update(index * PERIOD, outputs)
            events += result.events
            calibration_time = min(calibration_time, index * PERIOD if result.calibrated else np.inf)
            poses.append(data.qpos.copy())
            controls.append([(result.controls or {}).get(name, 0.0) for name in ROTORS])
            if result.fault:
                break
            data.ctrl[:] = HOVER_THRUST + np.array(controls[-1])
            data.xfrc_applied[1] = random.normal(0, [0.1] * 3 + [0.003] * 3)
            mujoco.mj_step(plant, data, round(PERIOD / plant.opt.timestep))
    return Flight(
        result, get_true_parameters(plant), calibration_time, events, np.array(poses), np.array(controls)
    )
