"""The figures of docs/fitting.md: `DUALCTL_DATASETS=... python -m benchmarks.fitting`."""

import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from filterpy.kalman import ExtendedKalmanFilter
from scipy.optimize import least_squares

from dualctl.config.loading import load_config
from dualctl.tools.fit.pipeline import fit_logs
from tests.support import cascaded_tanks

from .tables import print_table

CONFIG = Path(__file__).parents[1] / "examples" / "emps.toml"
PUBLISHED = np.array([95.1089, 203.5034, 20.3935])  # mass, viscous, Coulomb
GUESS, GUESS_STD = np.array([50.0, 100.0, 10.0, 0.0]), np.array([50.0, 200.0, 20.0, 10.0])  # as the example's
CREEP_SPEED, STEP = 0.001, 0.001
WINDOW_LENGTH = 250  # samples in each of SciPy's simulations


def fit_with_dualctl(log: Path) -> list[float]:
    return [estimate.value for estimate in fit_logs(load_config(CONFIG), [log]).parameters.values()]


def run_fit_command(log: Path) -> None:
    command = [Path(sys.executable).with_name("dualctl"), "fit", CONFIG, log, "--json"]
    subprocess.run(command, check=True, capture_output=True)


def fit_with_filterpy(log: Path) -> list[float]:
    """One pass over (position, speed, 1 / mass, friction, offset), given the noise that `fit` estimates."""
    _, forces, positions, _ = np.loadtxt(log, delimiter=",", skiprows=1).T
    ekf = ExtendedKalmanFilter(dim_x=6, dim_z=1)
    ekf.x = np.array([positions[0], 0, 1 / GUESS[0], *GUESS[1:]])
    ekf.P = np.diag(np.square([1e-3, 0.1, GUESS_STD[0] / GUESS[0] ** 2, *GUESS_STD[1:]]))
    ekf.Q, ekf.R = np.diag([0, 1.3e-3**2 * STEP, 0, 0, 0, 0]), np.array([[1.7e-8**2]])
    H, input_gain = np.eye(1, 6), np.array([STEP**2 / 2, STEP, 0, 0, 0, 0])
    ekf.predict_x = lambda u=0: None  # the state is moved below, by the nonlinear model
    for force, position in zip(forces, positions, strict=True):
        ekf.update(np.array([position]), lambda _: H, lambda x: x[:1])
        _, speed, inverse_mass, viscous, coulomb, offset = ekf.x
        sign = math.tanh(speed / CREEP_SPEED)
        net_force, drag = (
            force - viscous * speed - coulomb * sign - offset,
            viscous + coulomb * (1 - sign**2) / CREEP_SPEED,
        )
        slopes = [
            0,
            -inverse_mass * drag,
            net_force,
            -inverse_mass * speed,
            -inverse_mass * sign,
            -inverse_mass,
        ]
        ekf.F = np.eye(6) + np.outer(input_gain, slopes)
        ekf.F[0, 1] += STEP
        ekf.x = ekf.x + input_gain * inverse_mass * net_force + STEP * speed * H[0]
        ekf.predict()
    return [1 / ekf.x[2], *ekf.x[3:]]


def fit_with_scipy(log: Path) -> list[float]:
    """Least squares on position over short simulations, run in parallel from differenced speeds."""
    _, forces, positions, _ = np.loadtxt(log, delimiter=",", skiprows=1).T
    windows = np.arange(WINDOW_LENGTH)[:, None] + np.arange(1, len(forces) - WINDOW_LENGTH, WINDOW_LENGTH)
    first_speeds = np.gradient(positions, STEP)[windows[0]]

    def compute_errors(parameters: np.ndarray) -> np.ndarray:
        mass, viscous, coulomb, offset = parameters
        position, speed, simulated = positions[windows[0]], first_speeds, []
        for force in forces[windows]:
            simulated.append(position)
            acceleration = (force - viscous * speed - coulomb * np.tanh(speed / CREEP_SPEED) - offset) / mass
            position, speed = (
                position + STEP * speed + STEP**2 / 2 * acceleration,
                speed + STEP * acceleration,
            )
        return 1e3 * (simulated - positions[windows]).ravel()

    return least_squares(compute_errors, GUESS, x_scale=GUESS_STD).x.tolist()


def measure_time(method: Callable[[Path], Any], log: Path) -> tuple[float, Any]:
    """The minimum of three runs, which excludes compilation."""
    seconds, result = [], None
    for _ in range(3):
        start_time = perf_counter()
        result = method(log)
        seconds.append(perf_counter() - start_time)
    return min(seconds), result


def write_repeated_log(log: Path, copy_count: int, directory: Path) -> Path:
    """Concatenates `copy_count` copies of `log`, 1 s apart."""
    table = np.loadtxt(log, delimiter=",", skiprows=1)
    copies = [table + np.eye(4)[0] * i * (table[-1, 0] + 1) for i in range(copy_count)]
    path = directory / "long.csv"
    np.savetxt(path, np.vstack(copies), "%.12g", ",", header="t,force,position,position_ref", comments="")
    return path


def fit_tanks_with_scipy(log: Path) -> list[float]:
    """Least squares on one free run, over the three coefficients and the two initial levels."""
    pump, level = cascaded_tanks.read_record(log, "Est")
    return (
        least_squares(
            lambda unknowns: cascaded_tanks.simulate_level(unknowns[:3], unknowns[3:], pump) - level,
            [0.05, 0.05, 0.05, 5, 5],
        )
        .x[:3]
        .tolist()
    )


def compare_on_tanks(log: Path) -> None:
    rows = []
    for name, method in (("dualctl", cascaded_tanks.fit_with_dualctl), ("SciPy", fit_tanks_with_scipy)):
        seconds, coefficients = measure_time(method, log)
        score = cascaded_tanks.score_free_run(log, coefficients)
        rows.append({"Method": name, "Validation RMS": f"{score:.3f} V", "Time": f"{seconds:.2f} s"})
    print_table("Fitting Cascaded Tanks", rows)


def main() -> None:
    if "DUALCTL_DATASETS" not in os.environ:
        print("Skipped: set DUALCTL_DATASETS to the directory that contains emps/emps.csv")
        return
    log = Path(os.environ["DUALCTL_DATASETS"], "emps", "emps.csv")
    times, rows = {}, []
    for name, method in (
        ("dualctl", fit_with_dualctl),
        ("filterpy EKF", fit_with_filterpy),
        ("SciPy", fit_with_scipy),
    ):
        times[name], values = measure_time(method, log)
        cells = {
            heading: f"{value:.4g} ({value / published_value - 1:+.1%})"
            for heading, value, published_value in zip(
                ("Mass", "Viscous", "Coulomb"), values, PUBLISHED, strict=False
            )
        }
        rows.append({"Method": name} | cells | {"Time": f"{times[name]:.2f} s"})
    print_table("Fitting the EMPS log", rows)
    print(f"\nThe whole command, with Python's start-up: {measure_time(run_fit_command, log)[0]:.2f} s")
    with tempfile.TemporaryDirectory() as directory:
        seconds, _ = measure_time(fit_with_dualctl, write_repeated_log(log, 10, Path(directory)))
    print(f"Ten times the rows: {seconds:.2f} s, {seconds / times['dualctl']:.1f} times as long")
    compare_on_tanks(log.parents[1] / "cascaded_tanks" / "dataBenchmark.csv")


if __name__ == "__main__":
    main()
