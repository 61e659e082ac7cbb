"""Tasks on expressions and quaternions: `python -m benchmarks.tasks [PART]...`. It measures no times."""

import sys
from functools import partial

import numpy as np

from dualctl.tools.study.trials import map_in_parallel
from tests.support.expression_tolerances import CASES, run_probing
from tests.support.mujoco_quadrotor import fly_quadrotor
from tests.support.table_arm import MIN_HEIGHT, run_reach

from .tables import print_table

REACH_COUNT, PROBING_COUNT, FLIGHT_COUNT = 200, 5, 5


def measure_reach(seed: int, goal_height: float) -> tuple[float, float, bool, float]:
    """The lowest clearance and the final error in mm, whether it faulted, and the payload's z-score."""
    result, payload, tips = run_reach(seed, 3.0, f"task.goal.tip_height={goal_height}")
    value, std, _ = result.parameters["payload"]
    error = np.linalg.norm(tips[-1] - (0.65, goal_height))
    return (
        1e3 * (tips[:, 1].min() - MIN_HEIGHT),
        1e3 * float(error),
        bool(result.fault),
        (value - payload) / std,
    )


def benchmark_table() -> None:
    rows = []
    for goal_height in (0.07, 0.03):
        runs = list(map_in_parallel(partial(measure_reach, goal_height=goal_height), range(REACH_COUNT)))
        clearances, errors, faults, z_scores = np.transpose(runs)
        rows.append(
            {
                "goal_height": goal_height,
                "runs": len(runs),
                "violations": int((clearances < 0).sum()),
                "faults": int(faults.sum()),
                "lowest_clearance_mm": clearances.min(),
                "median_clearance_mm": np.median(clearances),
                "median_error_mm": np.median(errors),
                "payload_coverage": np.mean(np.abs(z_scores) < 1.96),
            }
        )
    print_table(f"A two-link arm in MuJoCo, with its tip's height limited to {MIN_HEIGHT} m", rows)


def benchmark_tolerances() -> None:
    rows = []
    for example, expression in CASES.items():
        for on_expression in (True, False):
            run = partial(run_probing, example, on_expression=on_expression)
            durations, efforts, errors, _ = np.transpose(list(map_in_parallel(run, range(PROBING_COUNT))))
            rows.append(
                {
                    "example": example,
                    "tolerance_on": expression.name if on_expression else "its parameters",
                    "median_seconds": np.median(durations),
                    "median_effort": np.median(efforts),
                    "rms_error_in_tolerances": np.sqrt(np.mean(errors**2)),
                }
            )
    print_table("Probing until calibrated", rows)


def measure_flight(seed: int) -> dict[str, object]:
    flight, flipped = (fly_quadrotor(seed, 16.0, flip_signs=flip_signs) for flip_signs in (False, True))
    return {
        "seed": seed,
        "fault": flight.result.fault and flight.result.fault.cause,
        "calibrated_after": flight.calibration_time,
        "worst_z_score": max(map(abs, flight.get_z_scores().values())),
        "initial_drop_m": -flight.poses[:, 2].min(),
        "rms_path_error_m": flight.compute_path_error(),
        "same_with_flips": np.array_equal(flight.poses, flipped.poses) and flight.result == flipped.result,
    }


def benchmark_quadrotor() -> None:
    print_table("A quadrotor in MuJoCo", list(map_in_parallel(measure_flight, range(FLIGHT_COUNT))))


PARTS = {"table": benchmark_table, "tolerances": benchmark_tolerances, "quadrotor": benchmark_quadrotor}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(PARTS):
        sys.exit(f"unknown part {unknown.pop()}; choose from {', '.join(PARTS)}")
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
