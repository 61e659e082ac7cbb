"""The log and progress output of `dualctl run`, on standard error."""

import contextlib
import logging
import os
import sys
from collections.abc import Callable, Iterator

from ....daemon.commands.protocol import CommandError
from ....daemon.runtime.notify import is_under_systemd
from ....daemon.runtime.periodic import run_periodically
from .monitor import open_view
from .status_text import Report

_KERNEL_LABELS = {
    "solve": "planner, which takes longest",
    "filter_rows": "filter",
    "forecast_snapshot": "state forecast",
    "run_pass": "parameter fit",
    "run_bank": "failure hypotheses",
    "_evaluate_policy": "policy",
    "_set_margins": "safety margins",
    "_compute_path_lengths": "obstacle waypoints",
}


class _ConsoleHandler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._compiled_count = 0

    def emit(self, record: logging.LogRecord) -> None:
        text = self.format(record)
        if record.name == "dualctl.compile":
            self._compiled_count += 1
            kernel_name = text.removeprefix("compiling ").removesuffix(" (once per installation)")
            words = [
                _KERNEL_LABELS.get(word, word.strip("_").replace("_", " ")) for word in kernel_name.split()
            ]
            text = f"  {record.relativeCreated / 1e3:3.0f} s  {' '.join(words)}"
            if self._compiled_count == 1:
                text = f"Compiling for this computer. The code is kept, so later starts are quick.\n{text}"
        if "JOURNAL_STREAM" in os.environ and is_under_systemd() and record.levelno >= logging.WARNING:
            text = f"<3>{text}"  # the journal's priority for errors
        with contextlib.suppress(OSError):
            # Looked up each time: the live view replaces sys.stderr to print these lines above itself.
            print(text, file=sys.stderr, flush=True)


def log_to_stderr() -> None:
    logger = logging.getLogger("dualctl")
    logger.addHandler(_ConsoleHandler())
    logger.setLevel(logging.INFO)


@contextlib.contextmanager
def show_progress(get_status: Callable[[], Report]) -> Iterator[None]:
    """Under systemd it logs once an hour, so as not to fill the journal."""
    with open_view(on_stderr=True) as (interval, show_status):

        def refresh_view() -> None:
            with contextlib.suppress(CommandError, OSError):
                show_status(get_status())

        with run_periodically("view", 3600.0 if is_under_systemd() else interval, refresh_view):
            yield
