"""Each command and library call, on a small input and on one ten times larger."""

import dataclasses
import os
import subprocess
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np

from dualctl.solver import Estimator, Planner, Reference, Simulation
from dualctl.solver.models import get_built_in_model
from tests.support.daemon_process import DUALCTL, DaemonProcess, use_private_directories

from .tables import print_table

EXAMPLES = Path(__file__).parents[1] / "examples"


def measure_best_time(repeat_count: int, function: Callable[[], object]) -> float:
    return min(timeit.repeat(function, number=1, repeat=repeat_count))


def time_command(*arguments: object, repeat_count: int = 3) -> float:
    """The minimum of `repeat_count` runs, which excludes compile time."""
    return measure_best_time(
        repeat_count, lambda: subprocess.run([DUALCTL, *map(str, arguments)], check=True, capture_output=True)
    )


def time_fast_commands() -> list[dict]:
    rows = [{"command": "--help", "seconds": time_command("--help", repeat_count=5)}]
    with DaemonProcess("paper-cart") as daemon:
        daemon.wait_for_status()
        for arguments in (
            ["status"],
            ["start"],
            ["stop"],
            ["set", "planner.curiosity=50"],
            ["goal", "x=1"],
            ["reload"],
            ["export"],
        ):
            rows.append({"command": arguments[0], "seconds": time_command(*arguments, repeat_count=5)})
    master, slave = os.openpty()
    rows.append(
        {
            "command": "halt",
            "seconds": time_command(
                "halt", "create", "--set", f"driver.port={os.ttyname(slave)}", repeat_count=5
            ),
        }
    )
    os.close(master), os.close(slave)
    return rows


def time_first_tick(preset: str, *options: str) -> float:
    start_time = time.perf_counter()
    with DaemonProcess(preset, "--fresh", *options) as daemon:
        daemon.wait_for_status(lambda status: status["timing"]["ticks"])
        return time.perf_counter() - start_time


def measure_idle_load(preset: str) -> float:
    """The fraction of one core that the daemon process uses once calibrated."""
    with DaemonProcess(preset, "--emulate", "--fresh", "--start") as daemon:
        daemon.wait_for_status(lambda status: status["calibrated"])
        time.sleep(5)

        def read_cpu_seconds() -> float:
            fields = Path(f"/proc/{daemon.process.pid}/stat").read_text().rpartition(")")[2].split()
            return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

        initial_cpu_seconds = read_cpu_seconds()
        time.sleep(10)
        return (read_cpu_seconds() - initial_cpu_seconds) / 10


def measure_start_up(preset: str) -> dict:
    with tempfile.TemporaryDirectory() as empty_cache:
        saved_environment = dict(os.environ)
        os.environ["CACHE_DIRECTORY"] = empty_cache
        cold, *warm = (time_first_tick(preset, "--emulate") for _ in range(4))
        os.environ.clear()
        os.environ.update(saved_environment)
    return {
        "preset": preset,
        "first_start_s": cold,
        "later_starts_s": min(warm),
        "core_at_rest_%": 100 * measure_idle_load(preset),
    }


def time_offline_commands(scale: int) -> dict[str, float]:
    with DaemonProcess(
        "paper-create", "--start", "--fresh", "loop.period=0.001", "--duration", str(3 * scale)
    ) as daemon:
        recording = daemon.collect_result(end=False)["recordings"][0]
    output = Path(os.environ["STATE_DIRECTORY"], f"output-{scale}")
    return {
        "study, 3 and 30 trials": time_command(
            "study", "paper-create", "--trials", 3 * scale, "--json", repeat_count=2
        ),
        "check, 3 and 30 s of probing": time_command(
            "check", EXAMPLES / "pendulum.toml", "--duration", 3 * scale, repeat_count=2
        ),
        "replay, 3,000 and 30,000 ticks": time_command("replay", recording, repeat_count=2),
        "report, the same": time_command("report", recording, "--output", f"{output}.png", repeat_count=1),
        "fit, the same": time_command("fit", "paper-create", recording, "--json", repeat_count=2),
    }


def time_library_calls(scale: int) -> dict[str, float]:
    model = get_built_in_model("paper-create")
    plant, controls = Simulation(model, {}, 0.06, np.random.default_rng(0)), {"right": 0.3, "left": 0.0}
    samples = [plant.advance(np.array([0.3, 0.0]), 0.06) or plant.measure() for _ in range(10_000 * scale)]

    def run_estimator() -> None:
        estimator = Estimator(model)
        for index, sample in enumerate(samples):
            estimator.apply(index * 0.06, controls)
            estimator.observe(index * 0.06, sample)
            estimator.belief()

    rows = [{"time": index * 0.01, "x": index * 0.001} for index in range(10_000 * scale)]
    planner = Planner(model)
    task = dataclasses.replace(planner.problem.task, reference=Reference.from_rows(model, rows))
    return {
        "Estimator, 10,000 and 100,000 steps": measure_best_time(2, run_estimator),
        "Reference.from_rows, as many rows": measure_best_time(2, lambda: Reference.from_rows(model, rows)),
        "Planner for that reference": measure_best_time(2, lambda: Planner(model, task)),
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        use_private_directories(directory)
        print_table("Quick commands", time_fast_commands())
        print_table(
            "Start-up and rest, emulated",
            [measure_start_up(preset) for preset in ("create", "create2", "arm")],
        )
        small, large = (time_offline_commands(scale) | time_library_calls(scale) for scale in (1, 10))
        print_table(
            "Small and large inputs",
            [{"job": job, "small_s": small[job], "large_s": large[job]} for job in small],
        )


if __name__ == "__main__":
    main()
