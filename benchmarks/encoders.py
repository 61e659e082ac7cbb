"""The Create 2's travel error through reversals and stops: `python -m benchmarks.encoders`."""

import random
from typing import Any

import numpy as np

from dualctl.drivers.create.open_interface import COUNTS_PER_RADIAN
from dualctl.drivers.emulators import emulated_offline
from dualctl.drivers.emulators.create import INITIAL_COUNT
from tests.support.driver_rig import FORWARD, DriverLoop, create_config

from .tables import print_table

RUN_COUNT, COMMAND_COUNT = 10, 30
WHEEL_RADIUS = 36.0  # mm
EMULATORS = {
    "lag of 0.08 s": {"lag": 0.08},
    "lag, dead band and gain error": {"lag": 0.08, "quantisation": "dead_band", "gain_right": 0.93},
    "lag, 30 % of frames corrupted": {"lag": 0.08, "faults": {"corrupt_bytes": 0}},
    "MuJoCo, with torque limits and drag": {"physics": "tests.support.mujoco_robots:Wheeled"},
}


def measure_errors(emulator: dict[str, Any], seed: int) -> tuple[float, float]:
    """The right wheel's final error in mm, from the raw counts and from the driver."""
    rng, driver = (
        random.Random(seed),
        emulated_offline(create_config(driver={"generation": 2}, emulator=emulator)),
    )
    loop = DriverLoop(driver, 0.025).run(0.1).run(0.5, FORWARD)
    for _ in range(COMMAND_COUNT):
        right = rng.choice([-0.257, 0.257, 0.0, rng.uniform(-0.25, 0.25)])
        loop.run(rng.uniform(0.05, 0.7), {"right": right, "left": rng.uniform(-0.25, 0.25)})
    reported_angle = loop.run(1.5).get_samples("encoder_right")[-1][1]
    raw_angle = (driver.device.encoder_counts[0] - INITIAL_COUNT) / COUNTS_PER_RADIAN
    true_angle = driver.device.physics.angles()[0]
    return WHEEL_RADIUS * (raw_angle - true_angle), WHEEL_RADIUS * (reported_angle - true_angle)


if __name__ == "__main__":
    rows = []
    for name, emulator in EMULATORS.items():
        errors = np.array([measure_errors(emulator, seed) for seed in range(RUN_COUNT)])
        raw_error, driver_error = np.sqrt(np.mean(errors**2, axis=0)).tolist()
        rows.append({"emulated wheel": name, "raw counts, mm": raw_error, "driver, mm": driver_error})
    print_table(f"RMS travel error after {COMMAND_COUNT} random commands", rows)
