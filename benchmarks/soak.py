"""A 1 kHz run without and with client load: `python -m benchmarks.soak [SECONDS]`."""

import argparse
import contextlib
import itertools
import socket
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import zmq

from tests.support.daemon_process import DaemonProcess, use_private_directories

MAX_MEGABYTES, MAX_GROWTH_MEGABYTES, MAX_MISSED_FRACTION, MAX_EXTRA_LATENESS_US = 400, 5, 0.001, 100

CONFIG = 'model = "paper-create"\nloop.period = 0.001\nstates.x.weight = {weight}\n'
INVALID_COMMANDS = (
    b"not JSON\n",
    b"\xff\xfe\x00\n",
    b"[1, 2]\n",
    b'{"command": "dance"}\n',
    b'{"command": "goal", "values": {"x": NaN}}\n',
    b'{"command": "goal", "values": {"nowhere": 1}}\n',
    b'{"command": "set", "settings": ["loop.period=0.5"]}\n',
    b'{"command": "set", "settings": ["planner.risk=-1"]}\n',
    b'{"command": "follow", "rows": [{"time": 1}, {"time": 0}]}\n',
    b"[" * 200 + b"\n",
    b"x" * 100_000 + b"\n",
)


def read_resident_megabytes(pid: int) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmRSS")) * 1024 / 1e6


@contextlib.contextmanager
def repeat_in_thread(task: Callable[[], None], interval: float) -> Iterator[None]:
    stop_event = threading.Event()

    def run_thread() -> None:
        while not stop_event.wait(interval):
            task()

    thread = threading.Thread(target=run_thread)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()


@contextlib.contextmanager
def send_client_load(daemon: DaemonProcess, config: Path, counts: Counter[str]) -> Iterator[None]:
    commands, weights = itertools.cycle(INVALID_COMMANDS), itertools.cycle((1.1, 1.0))
    subscribers = [zmq.Context.instance().socket(zmq.SUB) for _ in range(11)]
    for subscriber in subscribers:
        subscriber.subscribe(b"")
        subscriber.connect(daemon.client.status()["telemetry"])

    def drain_subscribers() -> None:
        for subscriber in subscribers[1:]:  # the first never reads
            with contextlib.suppress(zmq.Again):
                while subscriber.recv(zmq.NOBLOCK):
                    counts["frames received"] += 1

    def send_invalid_command() -> None:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(daemon.socket))
            connection.sendall(next(commands))
            counts[
                "invalid commands rejected"
                if b'"error"' in connection.recv(4096)
                else "invalid commands accepted"
            ] += 1

    def reload_config() -> None:
        config.write_text(CONFIG.format(weight=next(weights)))
        counts["reloads"] += bool(daemon.client.reload())

    with (
        repeat_in_thread(drain_subscribers, 0.05),
        repeat_in_thread(send_invalid_command, 0.0),
        repeat_in_thread(reload_config, 1.0),
    ):
        yield
    for subscriber in subscribers:
        subscriber.close(linger=0)


def measure_run(directory: Path, seconds: float, *, loaded: bool) -> dict[str, Any]:
    config, counts, memory = directory / "soak.toml", Counter[str](), []
    config.write_text(CONFIG.format(weight=1.0))
    with DaemonProcess(config, "--start", "--fresh") as daemon:
        daemon.wait_for_status()
        with (
            send_client_load(daemon, config, counts) if loaded else contextlib.nullcontext(),
            repeat_in_thread(
                lambda: memory.append(read_resident_megabytes(daemon.process.pid)), seconds / 100
            ),
        ):
            time.sleep(seconds)
        result = daemon.collect_result()
    timing, quarter = result["timing"], len(memory) // 4
    metrics = {
        "missed": timing["missed"] / (timing["ticks"] + timing["missed"]),
        "late": timing["late_us"]["p99"],
        "peak": max(memory),
        "growth": statistics.median(memory[-quarter:]) - statistics.median(memory[quarter : 2 * quarter]),
        "passed": not result["fault"] and not counts["invalid commands accepted"],
    }
    print(
        f"{'loaded' if loaded else 'baseline'}: {timing['ticks']} ticks, {metrics['missed']:.3%} missed, "
        f"{timing['fallbacks'] / timing['ticks']:.2%} fallbacks, SCHED_FIFO {timing['fifo_priority']}\n"
        f"  late {timing['late_us']} us, response {timing['response_us']} us\n"
        f"  memory {metrics['peak']:.0f} MB at most, {metrics['growth']:+.1f} MB from the second quarter to "
        f"the last\n  fault: {result['fault']}; {dict(counts)}"
    )
    return metrics


def main(seconds: float = 600.0) -> bool:
    with tempfile.TemporaryDirectory(prefix="dualctl-") as root:
        use_private_directories(root)
        baseline, loaded = (measure_run(Path(root), seconds, loaded=is_loaded) for is_loaded in (False, True))
    extra_lateness = loaded["late"] - baseline["late"]
    targets = {
        "no fault, and no invalid command accepted": loaded["passed"],
        f"memory under {MAX_MEGABYTES} MB": loaded["peak"] < MAX_MEGABYTES,
        f"memory flat to {MAX_GROWTH_MEGABYTES} MB": loaded["growth"] < MAX_GROWTH_MEGABYTES,
        f"under {MAX_MISSED_FRACTION:.1%} of ticks missed": loaded["missed"] < MAX_MISSED_FRACTION,
        f"p99 lateness within {MAX_EXTRA_LATENESS_US} us of the baseline": extra_lateness
        <= MAX_EXTRA_LATENESS_US,
    }
    for target, is_met in targets.items():
        print(f"{'met   ' if is_met else 'MISSED'} {target}")
    return all(targets.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", type=float, nargs="?", default=600.0, help="of each run")
    sys.exit(not main(parser.parse_args().seconds))
