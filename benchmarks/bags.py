"""The figures of docs/bags.md: `python -m benchmarks.bags [--megabytes N] [--seeds N]`."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np

from dualctl.config.loading import load_config
from dualctl.tools.fit.pipeline import fit_logs
from tests.support import bags, localizers

from .tables import print_table

DURATION = 120  # s
IMAGE_WIDTH, IMAGE_HEIGHT = 640, 480


def measure_accuracy(localizer: str, seed_count: int) -> dict[str, str]:
    """Over the three parameters of `diff_drive`."""
    errors, z_scores, misfit_count = [], [], 0
    for seed in range(seed_count):
        drive = bags.simulate_drive(seed, DURATION)
        poses = localizers.LOCALIZERS[localizer](drive, np.random.default_rng([seed, 1]))
        with tempfile.TemporaryDirectory() as directory:
            bag = bags.write_bag(Path(directory, "run"), bags.list_wheel_messages(drive) + poses)
            fit = fit_logs(load_config("diff_drive"), [bag])
        misfit_count += bool(fit.misfits)
        for name, truth in bags.GEOMETRY.items():
            errors.append(abs(fit.parameters[name].value / truth - 1))
            z_scores.append(errors[-1] * truth / fit.parameters[name].std)
    return {
        "Pose": localizer,
        "Median error": f"{np.median(errors):.2%}",
        "Worst error": f"{max(errors):.2%}",
        "Coverage": f"{np.mean(np.array(z_scores) < 1.96):.0%}",
        "Misfit verdicts": f"{misfit_count} of {seed_count}",
    }


def write_camera_bag(path: Path, storage: str, megabytes: int) -> None:
    drive, random = bags.simulate_drive(0, DURATION), np.random.default_rng(0)
    messages = bags.list_wheel_messages(drive) + localizers.track_with_mocap(drive, random)
    pixels = random.integers(256, size=3 * IMAGE_WIDTH * IMAGE_HEIGHT, dtype=np.uint8)
    for time in np.linspace(0, DURATION, megabytes * 10**6 // len(pixels) + 1):
        fields = bags.create_header(time), IMAGE_HEIGHT, IMAGE_WIDTH, "rgb8", 0, 3 * IMAGE_WIDTH, pixels
        messages.append((time, "/camera/image_raw", bags.create_message("sensor_msgs/Image", *fields)))
    bags.write_bag(path, messages, storage)


def measure_command(storage: str, megabytes: int) -> dict[str, str]:
    """The whole command, twice: the first run may compile."""
    rows = {}
    with tempfile.TemporaryDirectory() as directory:
        write_camera_bag(bag := Path(directory, "run"), storage, megabytes)
        command = [Path(sys.executable).with_name("dualctl"), "fit", "diff_drive", bag, "--json"]
        for title in ("Empty cache", "Compiled"):
            start_time, environment = perf_counter(), os.environ | {"CACHE_DIRECTORY": f"{directory}/cache"}
            with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
                assert process.stdout and json.load(process.stdout)["model_fits"]
                usage = os.wait4(process.pid, 0)[2]
            rows[title] = (
                f"{perf_counter() - start_time:.1f} s ({usage.ru_utime + usage.ru_stime:.1f} s of CPU), "
                f"{usage.ru_maxrss * 1024 / 1e6:.0f} MB"
            )
    return {"Storage": storage} | rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    if options.megabytes:
        rows = [measure_command(storage, options.megabytes) for storage in ("MCAP", "SQLITE3")]
        print_table(f"A bag with {options.megabytes} MB of images", rows)
    if options.seeds:
        print_table("Accuracy", [measure_accuracy(name, options.seeds) for name in localizers.LOCALIZERS])


if __name__ == "__main__":
    main()
