"""Shows a daemon's status continuously: a live view on a terminal, else one line a second."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator

from ...client import Client, CommandError
from .status_text import Report, format_progress_line
lazy from .live_view import LiveView


@contextlib.contextmanager
def open_view(*, on_stderr: bool) -> Iterator[tuple[float, Callable[[Report | str], None]]]:
    """Yields the refresh interval in seconds, and the function that shows a status."""
    stream = sys.stderr if on_stderr else sys.stdout

    def print_line(status: Report | str) -> None:
        stream.write(f"{status if isinstance(status, str) else format_progress_line(status)}\n")
        stream.flush()

    if stream.isatty() and os.environ.get("TERM") != "dumb":
        with contextlib.closing(LiveView(on_stderr=on_stderr)) as view:
            yield 0.25, view.show_status
    else:
        yield 1.0, print_line


def monitor_daemon(client: Client) -> None:
    """Runs until Ctrl-C. The daemon must be running at first; later restarts are waited for."""
    status: Report | str = client.status()
    with contextlib.suppress(KeyboardInterrupt), open_view(on_stderr=False) as (interval, show_status):
        while True:
            show_status(status)
            time.sleep(interval)
            try:
                status = client.status()
            except CommandError as error:
                status = f"Waiting: {error}"
