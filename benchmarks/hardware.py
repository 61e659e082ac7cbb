"""The figures of docs/presets.md and docs/safety.md: `python -m benchmarks.hardware [PART]...`."""

import math
import os
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence

from tests.support.daemon_process import use_private_directories, wait_until
from tests.support.emulated_run import (
    MUJOCO,
    NONIDEAL_WHEEL_BASE,
    UNRELIABLE_CAMERA,
    EmulatedRun,
    start_driving_daemon,
    start_nonideal_create,
)

from .tables import print_table

RUN_COUNT, DURATION = 40, 30.0


def create_run_factory(preset: str, *settings: str) -> Callable[[int], EmulatedRun]:
    return lambda seed: EmulatedRun.create_started(preset, f"seed={seed}", *settings)


def measure_accuracy(
    label: str,
    start_run: Callable[[int], EmulatedRun],
    truth: Mapping[str, float],
    run_count: int = RUN_COUNT,
) -> list[dict[str, object]]:
    """A row for each parameter, after DURATION seconds of each run."""
    final_estimates, fault_count, calibrated_count, change_count, extents = [], 0, 0, 0, []
    for seed in range(1, run_count + 1):
        run = start_run(seed)
        tick = run.run(DURATION)
        final_estimates.append(tick.parameters)
        fault_count, calibrated_count = fault_count + bool(tick.fault), calibrated_count + tick.calibrated
        change_count += sum(event.kind == "change" for tick in run.ticks for event in tick.events)
        extents.append(run.get_max_distance() if "x" in run.true_states[0] else run.is_within_limits())
    rows = []
    for name, true_value in truth.items():
        errors = [100 * abs(estimates[name].value / true_value - 1) for estimates in final_estimates]
        rows.append(
            {
                "robot": label,
                "parameter": name,
                "runs": run_count,
                "median error %": statistics.median(errors),
                "worst error %": max(errors),
                "median std %": statistics.median(
                    100 * estimates[name].std / true_value for estimates in final_estimates
                ),
                "in 95 % interval": sum(
                    abs(estimates[name].value - true_value) < 1.96 * estimates[name].std
                    for estimates in final_estimates
                ),
                "calibrated": calibrated_count,
                "changes": change_count,
                "faults": fault_count,
                **(
                    {"in limits": sum(extents)}
                    if isinstance(extents[0], bool)
                    else {"farthest m": max(extents)}
                ),
            }
        )
    return rows


def benchmark_creates() -> None:
    truth = {"wheel_base": NONIDEAL_WHEEL_BASE}
    rows = measure_accuracy(
        "plain, guess 0.32",
        create_run_factory("create", "parameters.wheel_base.guess=0.32"),
        {"wheel_base": 0.258},
    )
    rows += measure_accuracy("nonideal", lambda seed: start_nonideal_create("create", seed), truth)
    for rule in ("round", "truncate", "dead_band"):
        rows += measure_accuracy(
            f"nonideal Create 2, {rule}",
            lambda seed, rule=rule: start_nonideal_create("create2", seed, f"emulator.quantisation={rule}"),
            truth | {"diameter_right": 0.072},
        )
    print_table("Emulated Creates", rows)


def benchmark_mujoco_robots() -> None:
    from tests.support.mujoco_robots import ARM_TRUTH, RADIUS, measure_effective_wheel_base

    rows = []
    for preset, physics, truth in (
        ("create", "Wheeled", {"wheel_base": measure_effective_wheel_base(by_encoders=False)}),
        (
            "create2",
            "Wheeled",
            {"wheel_base": measure_effective_wheel_base(by_encoders=True), "diameter_right": 2 * RADIUS},
        ),
    ):
        rows += measure_accuracy(
            preset, create_run_factory(preset, f"{MUJOCO}:{physics}", *UNRELIABLE_CAMERA), truth
        )
    print_table("A MuJoCo wheeled robot", rows)
    arm = f"{MUJOCO}:Arm", *UNRELIABLE_CAMERA
    rows = measure_accuracy("arm", create_run_factory("arm", *arm), ARM_TRUTH)
    print_table("A MuJoCo arm", rows)


def benchmark_stop_times() -> None:
    rows = []
    for preset in ("create", "arm"):
        for event in ("SIGTERM", "SIGKILL", "SIGSTOP", "camera_silent"):
            if preset == "arm" and event in ("SIGTERM", "camera_silent"):
                continue  # the motors stay on, to lower or hold it
            times = [_measure_stop_time(preset, event) for _ in range(5)]
            rows.append(
                {
                    "robot": preset,
                    "event": event,
                    "median ms": statistics.median(times),
                    "worst ms": max(times),
                }
            )
    print_table("From the event until the motors are commanded to zero", rows)


def _measure_stop_time(preset: str, event: str) -> float:
    with start_driving_daemon(preset, "safety.sensor_timeout=0.3") as (daemon, robot):
        time.sleep(0.5)
        wait_until(lambda: robot.state()["stopped_at"] == math.inf)
        start_time = time.monotonic()
        if event.startswith("SIG"):
            os.kill(daemon.process.pid, signal.Signals[event])
        else:
            robot.inject(event)
        time.sleep(0.6)
        wait_until(lambda: robot.state()["stopped_at"] < math.inf)
        return 1000 * (robot.state()["stopped_at"] - start_time)


PARTS = {
    "creates": benchmark_creates,
    "mujoco_robots": benchmark_mujoco_robots,
    "stop_times": benchmark_stop_times,
}


def main(parts: Sequence[str] = ()) -> None:
    with tempfile.TemporaryDirectory() as directory:
        use_private_directories(directory)
        for name in parts or PARTS:
            PARTS[name]()


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(PARTS):
        sys.exit(f"unknown part {unknown.pop()}; choose from {', '.join(PARTS)}")
    main(sys.argv[1:])
