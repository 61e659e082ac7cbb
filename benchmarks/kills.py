"""SIGKILL at random times: `python -m benchmarks.kills [KILLS]`. Fails if a kill corrupts a file."""

import argparse
import sys
import tempfile

from tests.support.daemon_process import use_private_directories
from tests.support.kills import MAX_LOST_SECONDS, run_kill_trials


def main(kill_count: int = 200) -> bool:
    with tempfile.TemporaryDirectory(prefix="dualctl-") as directory:
        use_private_directories(directory)
        lost_seconds = run_kill_trials(kill_count)
    print(
        f"{kill_count} daemons and {kill_count} bare writers killed; the calibration was readable after each"
    )
    median, worst = lost_seconds[kill_count // 2], lost_seconds[-1]
    print(f"recording lost: median {median:.2f} s, worst {worst:.2f} s (at most {MAX_LOST_SECONDS:g} s)")
    return lost_seconds[-1] <= MAX_LOST_SECONDS


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kills", type=int, nargs="?", default=200)
    sys.exit(not main(parser.parse_args().kills))
