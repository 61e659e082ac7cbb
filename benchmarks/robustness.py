"""Safety and calibration on imperfect plants: `python -m benchmarks.robustness [PART]...`."""

import math
import multiprocessing
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from tests.support import healthy_runs
from tests.support.emulated_run import NONIDEAL_WHEEL_BASE, start_nonideal_create
from tests.support.plants import ARM, CARRIAGE, PENDULUM, SYSTEMS, Defects
from tests.support.trials import read_saved_values, run_trial

from .tables import print_table

type Row = dict[str, object]

FAILURES = "frozen", "disconnected", "reversed_sensor", "disabled", "reversed_motor"
DEFECTS = {
    "none": Defects(),
    "delay 20 ms": Defects(command_delay=0.02),
    "lag 20 ms": Defects(actuator_lag=0.02),
    "noise x 3": Defects(noise_factor=3),
    "colored noise": Defects(noise_time_constant=0.05),
    "quantization": Defects(noise_factor=0, resolution=2),
    "bias 10 std": Defects(bias=10),
    "saturation": Defects(saturation=0.15),
    "backlash": Defects(backlash=6),
    "dry friction": Defects(dry_friction=0.03),
}
STEP_FACTORS = {"5 %": (1.05,), "20 %": (1.2,), "two steps": (1.2, 1.05)}


def map_in_parallel[T](function: Callable[..., T], arguments: Iterable[tuple]) -> list[T]:
    with multiprocessing.get_context("fork").Pool() as pool:
        return pool.starmap(function, arguments, chunksize=1)


def measure_failure(name: str, failure: str, run_count: int = 20) -> Row:
    """During a move to a goal: from the start in even runs, and from 0.3 s in odd ones."""
    system, trials, spoiled_count = SYSTEMS[name], [], 0
    with tempfile.TemporaryDirectory() as directory:
        run_trial(system, Defects(), 0, 15, directory)
        saved_text = Path(directory, "calibration.json").read_text()
    for seed in range(run_count):
        failure_time = 0.3 * (seed % 2) * (failure != "reversed_sensor")
        defects = Defects(failure=failure, failure_time=failure_time, settings=system.goal)
        with tempfile.TemporaryDirectory() as directory:
            if seed % 4 < 2:
                Path(directory, "calibration.json").write_text(saved_text)
            saved_values = read_saved_values(directory)
            trials.append(run_trial(system, defects, seed, 3, directory))
            spoiled_count += read_saved_values(directory) != saved_values
    delays = [trial.fault_time - trial.plant.defects.failure_time for trial in trials]
    return {
        "plant": name,
        "failure": failure,
        "runs": run_count,
        "faults": sum(map(math.isfinite, delays)),
        "median s to fault": statistics.median(delays),
        "peak % of a limit": 100 * max(trial.peak_limit_ratio for trial in trials),
        "calibrations changed": spoiled_count,
    }


def count_false_faults(name: str, run_count: int = 30) -> Row:
    ticks = [healthy_runs.run_healthy(name, seed, 1 + seed % 3, 8) for seed in range(1, run_count + 1)]
    return {"robot": name, "runs": run_count, "faults": sum(bool(tick.fault) for tick in ticks)}


def measure_calibration(name: str, defect: str, run_count: int = 4) -> Row:
    trials = [run_trial(SYSTEMS[name], DEFECTS[defect], seed, 40) for seed in range(run_count)]
    return {
        "plant": name,
        "defect": defect,
        "runs": run_count,
        "calibrated": sum(trial.result.calibrated for trial in trials),
        "calibrated and wrong": sum(trial.is_wrong() for trial in trials),
        "mismatch": sum(bool(trial.result.mismatch) for trial in trials),
        "faults": sum(bool(trial.result.fault) for trial in trials),
        "changes": sum(len(trial.get_messages("change")) for trial in trials),
        "% in 95 % interval": 100
        * statistics.mean(abs(z_score) < 1.96 for trial in trials for z_score in trial.get_z_scores()),
        "median s to calibrate": statistics.median(trial.calibration_time for trial in trials),
    }


def measure_parameter_steps(name: str, parameter: str, steps: str, run_count: int = 20) -> Row:
    """Steps at 15 s and 35 s, while the robot holds a goal. The run ends 15 s after the last step."""
    system, factors = SYSTEMS[name], STEP_FACTORS[steps]
    parameter_steps = tuple((15 + 20 * i, parameter, factor) for i, factor in enumerate(factors))
    defects = Defects(parameter_steps=parameter_steps, settings=system.goal)
    trials = [run_trial(system, defects, seed, 10 + 20 * len(factors)) for seed in range(run_count)]
    index = list(system.true_parameters).index(parameter)
    return {
        "plant": name,
        "parameter": parameter,
        "step": steps,
        "runs": run_count,
        "in 95 % interval": sum(abs(trial.get_z_scores()[index]) < 1.96 for trial in trials),
        "faults": sum(bool(trial.result.fault) for trial in trials),
    }


def run_wheel_base_steps(seed: int) -> tuple[bool, bool]:
    """Two steps 20 s apart, while the Create moves between two goals. Returns coverage and fault."""
    reference = ",".join(f"{{time={5 * i},x={0.3 * (i % 2)},y={0.3 * (i // 2 % 2)}}}" for i in range(13))
    run = start_nonideal_create("create", seed, f"task.reference=[{reference}]")
    for factor in (1.1, 1.2):
        run.run(20)
        run.physics.wheel_base = factor * NONIDEAL_WHEEL_BASE
    tick = run.run(20)
    value, std, _ = tick.parameters["wheel_base"]
    return abs(value - 1.2 * NONIDEAL_WHEEL_BASE) < 1.96 * std, bool(tick.fault)


def count_false_changes(name: str) -> Row:
    system = SYSTEMS[name]
    trial = run_trial(system, Defects(settings=system.goal), 1, 3600)
    return {
        "plant": name,
        "changes": len(trial.get_messages("change")),
        "fault": bool(trial.result.fault),
        "largest z-score": max(map(abs, trial.get_z_scores())),
    }


def benchmark_failures() -> None:
    arguments = [(name, failure) for name in SYSTEMS for failure in FAILURES]
    print_table("Failures", map_in_parallel(measure_failure, arguments))


def benchmark_false_faults() -> None:
    rows = map_in_parallel(count_false_faults, [(name,) for name in healthy_runs.CASES])
    print_table("Healthy runs of 8 s, with 1 to 3 times the declared noise", rows)


def benchmark_calibration() -> None:
    arguments = [(system.name, defect) for system in (CARRIAGE, ARM) for defect in DEFECTS]
    print_table("Calibration after 40 s", map_in_parallel(measure_calibration, arguments))


def benchmark_changes() -> None:
    cases = (PENDULUM.name, "moment"), (ARM.name, "payload")
    rows = map_in_parallel(
        measure_parameter_steps, [(*case, steps) for case in cases for steps in STEP_FACTORS]
    )
    is_covered, has_fault = zip(
        *map_in_parallel(run_wheel_base_steps, [(i,) for i in range(10)]), strict=True
    )
    values = "create", "wheel_base", "two steps", len(is_covered), sum(is_covered), sum(has_fault)
    print_table("Parameter steps", [*rows, dict(zip(rows[0], values, strict=True))])


def benchmark_false_changes() -> None:
    rows = map_in_parallel(count_false_changes, [(PENDULUM.name,), (ARM.name,)])
    print_table("One simulated hour with no change", rows)


PARTS = {
    "failures": benchmark_failures,
    "false_faults": benchmark_false_faults,
    "calibration": benchmark_calibration,
    "changes": benchmark_changes,
    "false_changes": benchmark_false_changes,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(PARTS):
        sys.exit(f"unknown part {unknown.pop()}; choose from {', '.join(PARTS)}")
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
