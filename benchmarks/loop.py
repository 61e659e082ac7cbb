"""The daemon at 1 kHz with telemetry and recording on, beside cyclictest."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence

import numpy as np
import zmq
from numpy.typing import ArrayLike

from dualctl.config.loading import load_config
from dualctl.daemon.control.builders import load_declared_model
from dualctl.tools.study.trials import build_trial_configs, run_trial
from tests.support.daemon_process import DUALCTL
from tests.support.problems import PAPER

from .tables import print_table

RUN_SECONDS, SEED_COUNT = 30, 6


def run_daemon_process(name: str, seconds: float, overrides: Sequence[str]) -> dict:
    """The run's result. A subscriber reads all its telemetry."""
    with (
        tempfile.TemporaryDirectory() as directory,
        zmq.Context() as context,
        context.socket(zmq.SUB) as subscriber,
    ):
        endpoint = f"ipc://{directory}/telemetry"
        settings = [
            f"--set={setting}"
            for setting in ("loop.period=0.001", f"telemetry.endpoint={endpoint}", *overrides)
        ]
        subscriber.subscribe(b"")
        subscriber.connect(endpoint)
        process = subprocess.Popen(
            [DUALCTL, "run", name, "--start", "--fresh", f"--duration={seconds}", "--json", *settings],
            env=os.environ | {"STATE_DIRECTORY": directory, "RUNTIME_DIRECTORY": directory},
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        while True:
            try:
                return json.loads(process.communicate(timeout=0.2)[0])
            except subprocess.TimeoutExpired:
                while subscriber.poll(0):
                    subscriber.recv_multipart()


def run_cyclictest(seconds: float) -> dict[str, float]:
    with tempfile.NamedTemporaryFile() as file:
        command = [
            "cyclictest",
            "-q",
            "-m",
            "-p80",
            "-i1000",
            f"-D{seconds}",
            "-h30000",
            f"--json={file.name}",
        ]
        subprocess.run([*command, "--default-system"], check=True, capture_output=True)
        thread = json.load(file)["thread"]["0"]
    samples = np.repeat(list(map(float, thread["histogram"])), list(thread["histogram"].values()))
    return {"p50": np.percentile(samples, 50), "p99": np.percentile(samples, 99), "max": float(thread["max"])}


def _format_percentiles(label: str, percentiles: dict[str, float]) -> dict[str, str]:
    return {
        f"{label} p50 / p99 / max (us)": " / ".join(
            f"{percentiles[key]:.0f}" for key in ("p50", "p99", "max")
        )
    }


def measure_timing(name: str, *overrides: str) -> dict[str, object]:
    timing = run_daemon_process(name, RUN_SECONDS, overrides)["timing"]
    counts = {"missed": timing["missed"], "fallbacks_%": 100 * timing["fallbacks"] / timing["ticks"]}
    counts["iteration_us"] = timing["iteration_us"]["p50"]
    percentiles = _format_percentiles("late", timing["late_us"]) | _format_percentiles(
        "sensor to command", timing["response_us"]
    )
    return {"run": " ".join([name, *overrides])} | percentiles | counts


def measure_learning(name: str) -> dict[str, object]:
    """The mean of the worst relative std after the study's time, sampling each tick or as the study does."""
    config = load_config(name)
    declared_model, step = load_declared_model(config), config.loop.period
    trials = [
        run_trial("replanning", trial_config, declared_model)
        for trial_config in build_trial_configs(config, 30)
    ]
    row = {
        "system": name,
        "study": _format_mean_percent([(trial.stds / trial.truths)[-1] for trial in trials]),
    }
    slow_sensors = [f"outputs.{output}.period={step}" for output in declared_model.output_names]
    for label, overrides in (("1 kHz", []), ("1 kHz, the study's sensor rate", slow_sensors)):
        runs = [
            run_daemon_process(name, config.study.steps * step, [*overrides, f"seed={seed}"])
            for seed in range(SEED_COUNT)
        ]
        row[label] = _format_mean_percent(
            [
                [
                    estimate["std"] / config.parameters[key].truth
                    for key, estimate in run["parameters"].items()
                ]
                for run in runs
            ]
        )
    return row


def _format_mean_percent(relative_stds: ArrayLike) -> str:
    """The mean and standard error of each run's largest value."""
    worst = 100 * np.max(relative_stds, axis=1)
    return f"{worst.mean():.3f} +- {worst.std(ddof=1) / len(worst) ** 0.5:.3f} %"


def main() -> None:
    rows = [measure_timing(name) for name in PAPER] + [measure_timing("paper-create", "loop.spin=0")]
    if shutil.which("cyclictest"):
        rows.append({"run": "cyclictest"} | _format_percentiles("late", run_cyclictest(RUN_SECONDS)))
    else:
        print("Install rt-tests to compare with cyclictest.", file=sys.stderr)
    print_table(f"The loop at 1 kHz, {RUN_SECONDS} s each", rows)
    print_table("Relative std after the study's time", [measure_learning(name) for name in PAPER])


if __name__ == "__main__":
    main()
