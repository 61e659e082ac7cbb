"""`dualctl latency`: runs the real loop on a simulated plant, with every core under load."""

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..config.loading import amend_config
from ..config.schema import Config
from ..daemon.control.builders import build_model, get_planner_step
from ..daemon.runtime.process import RunOptions, run_daemon

DEFAULT_PERIODS = (0.02, 0.01, 0.005, 0.002, 0.001)

# Thrashes memory and the caches, and exits with its parent.
_LOAD_SCRIPT = (
    "import os\nparent = {pid}\nwhile os.getppid() == parent: bytes(1 << 22).replace(b'\\0', b'x', 1)"
)


def run_latency_trials(
    config: Config, periods: Sequence[float], seconds: float, *, load: bool
) -> Iterator[dict[str, Any]]:
    """One trial per period, longest first. Default: `loop.period` and the shorter `DEFAULT_PERIODS`."""
    step, configured_period = get_planner_step(config, build_model(config)), config.loop.period
    for period in sorted(
        set(periods)
        or {configured_period, *(default for default in DEFAULT_PERIODS if default < configured_period)},
        reverse=True,
    ):
        with (
            _use_temporary_directories() as directory,
            _load_all_cores() if load else contextlib.nullcontext(),
        ):
            changes = {
                "driver": {"kind": "simulated"},
                "loop": {"period": period, "max_missed": 10**9},
                "planner": {"step": max(step, period)},
                "safety": {"nudge": 0.0},
                "telemetry": {"endpoint": f"ipc://{directory}/telemetry"},
            }
            result = run_daemon(amend_config(config, changes), RunOptions(start=True, duration=seconds))
        timing = result["timing"]
        if (timing["ticks"] + timing["missed"] + 1) * period < seconds:
            raise KeyboardInterrupt  # the daemon handled the signal and exited early
        yield {
            "period": period,
            "holds": meets_deadlines(period, timing),
            "fault": result["fault"],
            "timing": timing,
        }


def meets_deadlines(period: float, timing: Mapping[str, Any]) -> bool:
    """Whether no tick was missed, and maximum lateness plus maximum response time fit in `period`."""
    return not timing["missed"] and timing["late_us"]["max"] + timing["response_us"]["max"] < period * 1e6


def find_shortest_period(trials: Sequence[Mapping[str, Any]]) -> float | None:
    """The shortest period that passed together with all longer ones. `trials` are longest first."""
    shortest_period = None
    for trial in trials:
        if not trial["holds"]:
            break
        shortest_period = trial["period"]
    return shortest_period


@contextlib.contextmanager
def _use_temporary_directories() -> Iterator[str]:
    """Isolates the trial from the sockets, calibrations and recordings of real daemons."""
    saved_environment = os.environ.copy()
    with tempfile.TemporaryDirectory(prefix="dualctl-") as directory:
        os.environ.update(STATE_DIRECTORY=directory, RUNTIME_DIRECTORY=directory)
        try:
            yield directory
        finally:
            os.environ.clear()
            os.environ.update(saved_environment)


@contextlib.contextmanager
def _load_all_cores() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for _ in os.sched_getaffinity(0):
            command = [sys.executable, "-I", "-c", _LOAD_SCRIPT.format(pid=os.getpid())]
            stack.callback(stack.enter_context(subprocess.Popen(command, start_new_session=True)).kill)
        yield
