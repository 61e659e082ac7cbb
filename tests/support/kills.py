"""Kills daemons and calibration writers at random times, and checks the files that they leave."""

import contextlib
import json
import multiprocessing
import random
import struct
import time
from pathlib import Path

from mcap.exceptions import EndOfFile
from mcap.records import Message
from mcap.stream_reader import StreamReader
from zstandard import ZstdError

from dualctl.config.directories import get_robot_directory
from dualctl.daemon.atomic_files import write_atomically
from dualctl.daemon.calibration.file_format import Calibration, read_calibration, serialize_calibration
from dualctl.daemon.recording.reader import Recording
from tests.support.daemon_process import DaemonProcess

MAX_LOST_SECONDS = 2.0  # s

# The drift keeps the calibration changing, and small files put some kills near a rotation.
SETTINGS = ("loop.period=0.005", "parameters.wheel_base.drift=0.003", "recording.file_megabytes=0.05")


def find_last_message_time(files: list[Path]) -> float:
    """Unix time of the newest message that the MCAP library itself can read."""
    newest_time = 0
    for path in files:
        with path.open("rb") as file, contextlib.suppress(EndOfFile, struct.error, ZstdError):
            for record in StreamReader(file).records:
                newest_time = (
                    max(newest_time, record.log_time) if isinstance(record, Message) else newest_time
                )
    return newest_time / 1e9


def kill_daemon(directory: Path, generator: random.Random) -> float:
    """Returns the seconds of recording that were lost."""
    calibration, recordings = directory / "calibration.json", directory / "recordings"
    had_calibration, existing_files = calibration.exists(), set(recordings.glob("*.mcap"))
    with DaemonProcess("paper-create", "--start", *SETTINGS) as daemon:
        status = daemon.wait_for_status()
        start_time = time.time() - status["time"]
        assert status["prior"].startswith("the calibration saved") == had_calibration, status["prior"]
        time.sleep(generator.uniform(0, 5))
        daemon.process.kill()
        kill_time = time.time()
    files = [
        path
        for path in sorted(set(recordings.glob("*.mcap")) - existing_files)
        if find_last_message_time([path])
    ]
    for path in files:
        assert list(Recording(path).messages())
    if calibration.exists():
        assert json.loads(calibration.read_text())["parameters"]["wheel_base"]["std"] > 0
    return kill_time - max(find_last_message_time(files), start_time)


def kill_writer(path: Path, calibration: Calibration, generator: random.Random) -> None:
    """A daemon is seldom in the middle of a write, so this kills a process that does nothing else."""

    def write_repeatedly() -> None:
        while True:
            write_atomically(path, serialize_calibration(calibration))

    writer = multiprocessing.get_context("fork").Process(target=write_repeatedly)
    writer.start()
    time.sleep(generator.uniform(0.005, 0.03))
    writer.kill()
    writer.join()
    assert read_calibration(path) == calibration


def run_kill_trials(kill_count: int) -> list[float]:
    """Needs an empty state directory. Returns the seconds of recording lost in each kill, ascending."""
    generator, directory = random.Random(1), get_robot_directory("simulated", "robot")
    with DaemonProcess("paper-create", "--start", "--duration", "0.5", *SETTINGS) as first_daemon:
        calibration_path = Path(first_daemon.collect_result(end=False)["calibration"])
    lost_seconds = sorted(kill_daemon(directory, generator) for _ in range(kill_count))
    calibration = read_calibration(calibration_path)
    assert calibration and not list(directory.glob("*set-aside*"))
    for _ in range(kill_count):
        kill_writer(calibration_path, calibration, generator)
    return lost_seconds
