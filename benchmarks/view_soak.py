"""Five pages open on a 1 kHz daemon: `python -m benchmarks.view_soak [SECONDS]`."""

import argparse
import contextlib
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from playwright.sync_api import Browser, CDPSession

from tests.support.daemon_process import DaemonProcess, use_private_directories
from tests.support.viewer import ViewProcess, launch_chromium

from .soak import MAX_GROWTH_MEGABYTES, MAX_MISSED_FRACTION, read_resident_megabytes

PAGE_COUNT, SAMPLE_INTERVAL = 5, 15.0  # s


def read_heap_megabytes(session: CDPSession) -> float:
    session.send("HeapProfiler.collectGarbage")
    usage = session.send("Runtime.getHeapUsage")
    return sum(usage.get(key, 0) for key in ("usedSize", "embedderHeapUsedSize", "backingStorageSize")) / 1e6


def read_cpu_seconds(browser: Browser) -> float:
    processes = browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")["processInfo"]
    return sum(process["cpuTime"] for process in processes)


def measure_growth(samples: list[float]) -> float:
    """From the second quarter of the run to the last."""
    quarter = len(samples) // 4
    return statistics.median(samples[-quarter:]) - statistics.median(samples[quarter : 2 * quarter])


def main(seconds: float = 600.0, page_count: int = PAGE_COUNT) -> bool:
    memory, stale_count = defaultdict[str, list[float]](list), 0
    with contextlib.ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="dualctl-"))
        use_private_directories(directory)
        config = Path(directory, "soak.toml")
        config.write_text('model = "paper-create"\nloop.period = 0.001\n')
        daemon = stack.enter_context(DaemonProcess(config, "--start", "--fresh"))
        daemon.wait_for_status()
        view, browser = stack.enter_context(ViewProcess()), stack.enter_context(launch_chromium())
        pages = [browser.new_page(viewport={"width": 1440, "height": 1000}) for _ in range(page_count)]
        for page in pages:
            page.set_default_timeout(120_000)
            page.goto(view.url)
            page.wait_for_selector("#controls-0 canvas")
        sessions = [page.context.new_cdp_session(page) for page in pages[:1]]
        first_timing, start_time = daemon.client.status()["timing"], time.monotonic()
        sample_count, first_cpu_seconds = max(4, round(seconds / SAMPLE_INTERVAL)), read_cpu_seconds(browser)
        for index in range(1, sample_count + 1):
            time.sleep(max(start_time + seconds * index / sample_count - time.monotonic(), 0))
            memory["daemon"].append(read_resident_megabytes(daemon.process.pid))
            memory["view"].append(read_resident_megabytes(view.process.pid))
            for session in sessions:
                memory["one page's heap"].append(read_heap_megabytes(session))
            stale_count += sum(page.is_visible("#stale") for page in pages)
        status = daemon.client.status()
        browser_load = (read_cpu_seconds(browser) - first_cpu_seconds) / (time.monotonic() - start_time)

    timing = status["timing"]
    ticks, missed, fallbacks = (timing[key] - first_timing[key] for key in ("ticks", "missed", "fallbacks"))
    print(
        f"{page_count} pages: {ticks} ticks, {missed / (ticks + missed):.3%} missed, "
        f"{fallbacks / ticks:.2%} fallbacks, SCHED_FIFO {timing['fifo_priority']}\n"
        f"  late {timing['late_us']} us; the browser used {browser_load:.2f} cores"
    )
    for name, samples in memory.items():
        print(f"  {name}: {max(samples):.0f} MB at most, {measure_growth(samples):+.1f} MB of growth")
    targets = {
        "still running": status["mode"] == "running",
        "no page was stale": not stale_count,
        f"under {MAX_MISSED_FRACTION:.1%} of ticks missed": missed / (ticks + missed) < MAX_MISSED_FRACTION,
        f"memory flat to {MAX_GROWTH_MEGABYTES} MB": max(map(measure_growth, memory.values()))
        < MAX_GROWTH_MEGABYTES,
    }
    for target, is_met in targets.items():
        print(f"{'met   ' if is_met else 'MISSED'} {target}")
    return all(targets.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", type=float, nargs="?", default=600.0)
    parser.add_argument("--pages", type=int, default=PAGE_COUNT, help="0 gives a baseline")
    arguments = parser.parse_args()
    sys.exit(not main(arguments.seconds, arguments.pages))
