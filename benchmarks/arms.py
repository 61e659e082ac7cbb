"""Payload identification on URDF arms in MuJoCo: against the offline methods, and the daemon at 250 Hz.

The UR5 and the Panda are included if DUALCTL_DATASETS is set. `mujoco.sysid` needs `mujoco[sysid]`.
"""

import argparse
import math
import os
import tempfile
import time
from pathlib import Path

import numpy as np

from dualctl.config.loading import load_config
from dualctl.config.schema import Config
from dualctl.daemon.control.builders import build_model
from dualctl.daemon.control.controller import Controller
from dualctl.drivers.mujoco import MujocoDriver
from tests.support.descriptions import EXAMPLE_URDF

from .arm_peers import Log, design_trajectory, fit_least_squares, fit_mujoco_sysid, track_trajectory
from .loop import run_daemon_process
from .tables import print_table

DELAY = 0.002  # s
DISTURBANCE, DISTURBANCE_TIME = 0.003, 0.01  # RMS as a fraction of the effort limit, and its time constant
FOURIER_PERIODS = (2.0, 10.0)  # s
CHECK_TIMES = np.round(np.geomspace(0.2, 20, 41), 2)


def write_configs(directory: Path) -> dict[str, Path]:
    arms = {"six_axis_arm": (EXAMPLE_URDF, "flange", [], [0, 0.3, 0.2, 0.3, 0.6, 0])}
    if datasets := os.environ.get("DUALCTL_DATASETS"):
        source = Path(datasets, "robot_descriptions").absolute()
        arms["ur5"] = source / "ur5_robot.urdf", "wrist_3_link", [], [0, -1.2, 1.4, -1, -1, 0]
        arms["panda"] = (
            source / "panda.urdf",
            "panda_link7",
            ["panda_finger_joint1"],
            [0, -0.3, 0, -2, 0, 1.9, 0.8],
        )
    for name, (urdf, link, locked_joints, pose) in arms.items():
        text = f'model = "{urdf}"\ndriver.delay = {DELAY}\n'
        text += f'[rigid_body]\npayload_link = "{link}"\nlocked_joints = {locked_joints}\n'
        (path := directory / f"{name}.toml").write_text(text)
        names = build_model(load_config(path)).output_names
        path.write_text(
            text + "".join(f"[states.{n}]\ninitial = {q}\n" for n, q in zip(names, pose, strict=True))
        )
    return {name: directory / f"{name}.toml" for name in arms}


def open_driver(config: Config) -> MujocoDriver:
    """With a random effort on each joint, as torque ripple gives. Without it, one pose would be enough."""
    driver = MujocoDriver(config, model := build_model(config))
    advance, generator = driver.plant.advance, np.random.default_rng([config.seed, 1])
    disturbance = np.zeros(len(model.controls))

    def advance_disturbed(controls: np.ndarray, seconds: float) -> None:
        decay = math.exp(-seconds / DISTURBANCE_TIME)
        disturbance[:] = decay * disturbance + math.sqrt(1 - decay**2) * generator.normal(size=len(controls))
        advance(controls + DISTURBANCE * model.scales.efforts * disturbance, seconds)

    driver.plant.advance = advance_disturbed
    return driver


def run_dualctl(config: Config, times: np.ndarray) -> tuple[np.ndarray, float, Log]:
    """The payload's estimates at `times`, when it was calibrated, and the log."""
    controller, driver, period = Controller(config), open_driver(config), config.loop.period
    controller.supervisor.start()
    estimates, positions, efforts, calibrated_after = [], [], [], math.inf
    for index in range(round(times[-1] / period) + 1):
        reading = driver.read(index * period)
        driver.write(index * period, controller.step(index * period, reading))
        tick = controller.build_tick()
        assert not tick.fault, tick.fault
        calibrated_after = min(calibrated_after, tick.time if tick.calibrated else math.inf)
        estimates.append([estimate.value for estimate in tick.parameters.values()][:4])
        positions.append(list(reading.outputs[0].values.values()))
        efforts.append(list(driver.commanded_controls.values()))
    log = Log(period, DELAY, np.array(positions), np.array(efforts))
    return np.array(estimates)[np.round(times / period).astype(int)], calibrated_after, log


def summarize_method(errors: list[np.ndarray], logs: list[Log], times: np.ndarray) -> dict[str, float]:
    """`errors` are in tolerances, by seed, time and payload parameter."""
    worst = np.sqrt(np.mean(np.square(errors), axis=0)).max(axis=1)
    is_accurate = np.logical_and.accumulate(worst[::-1] <= 1)[::-1]
    return {
        "seconds_to_accuracy": float(times[is_accurate].min(initial=math.inf)),
        "final_error_in_tolerances": float(worst[-1]),
        "peak_deviation": max(float(np.abs(log.positions - log.positions[0]).max()) for log in logs),
        "peak_speed": max(float(np.abs(np.diff(log.positions, axis=0)).max() / log.period) for log in logs),
    }


def compare_methods(name: str, path: Path, seed_count: int, seconds: float, iteration_count: int) -> None:
    configs = [load_config(path, [f"seed={seed}"]) for seed in range(1, seed_count + 1)]
    model, period, times = (
        build_model(configs[0]),
        configs[0].loop.period,
        CHECK_TIMES[seconds >= CHECK_TIMES],
    )
    truths = [np.array(list(open_driver(config).plant.parameters.values())[:4]) for config in configs]
    tolerances, rows = np.array([parameter.tolerance for parameter in model.parameters[:4]]), []
    estimates, calibration_times, logs = zip(*(run_dualctl(config, times) for config in configs), strict=True)
    errors = [(estimate - truth) / tolerances for estimate, truth in zip(estimates, truths, strict=True)]
    rows.append({"method": "dualctl"} | summarize_method(errors, list(logs), times))
    rows[0]["seconds_to_calibrated"] = float(np.median(calibration_times))
    first_logs = {"dualctl": logs[0].truncate(min(calibration_times[0], times[-1]))}
    for fourier_period in FOURIER_PERIODS:
        trajectory = design_trajectory(model, fourier_period, iteration_count)
        logs = [
            track_trajectory(open_driver(config), trajectory, period, DELAY, times[-1]) for config in configs
        ]
        errors = [
            np.array([fit_least_squares(model, log.truncate(t))[:4] - truth for t in times]) / tolerances
            for log, truth in zip(logs, truths, strict=True)
        ]
        method = f"Fourier, {fourier_period:g} s period"
        rows.append({"method": method} | summarize_method(errors, logs, times))
        first_logs[method] = logs[0].truncate(fourier_period)
    print_table(f"{name}: robot time until the payload's RMS errors stay within tolerance", rows)

    rows = []
    for method, log in first_logs.items():
        start_time = time.process_time()
        error = fit_mujoco_sysid(Path(configs[0].model), model, log) - truths[0]
        rows.append(
            {
                "log": method,
                "robot_seconds": len(log.positions) * period,
                "mass_error_kg": float(error[0]),
                "error_in_tolerances": float(np.abs(error / tolerances).max()),
                "cpu_seconds": time.process_time() - start_time,
            }
        )
    print_table(f"{name}: mujoco.sysid on the first seed's logs", rows)


def measure_daemon(name: str, path: Path, seconds: float) -> dict[str, object]:
    settings = ["loop.period=0.004", f"driver.payload_changes=[[{seconds / 2}, 0.5]]"]
    result = run_daemon_process(str(path), seconds, settings)
    timing = result["timing"]
    return {
        "arm": name,
        **{key: timing[key] for key in ("ticks", "missed", "fallbacks")},
        "plans_per_second": timing["plans"] / seconds,
        "late_p99_us": timing["late_us"]["p99"],
        "calibrated": result["calibrated"],
        "fault": result["fault"] or "",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=["methods", "daemon"])
    parser.add_argument("--arm", action="append")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=20.0)
    parser.add_argument("--design-iterations", type=int, default=40)
    arguments = parser.parse_args()
    parts = arguments.parts or ["methods", "daemon"]
    with tempfile.TemporaryDirectory() as directory:
        paths = {n: p for n, p in write_configs(Path(directory)).items() if n in (arguments.arm or [n])}
        for name, path in paths.items() if "methods" in parts else ():
            compare_methods(name, path, arguments.seeds, arguments.seconds, arguments.design_iterations)
        if "daemon" in parts:
            rows = [measure_daemon(name, path, arguments.seconds) for name, path in paths.items()]
            print_table("The daemon at 250 Hz against the mujoco driver", rows)


if __name__ == "__main__":
    main()
