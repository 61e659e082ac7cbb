"""Runs a periodic task that may block on its own thread."""

import contextlib
import logging
import threading
from collections.abc import Callable, Iterator

from .threads import start_thread

log = logging.getLogger("dualctl")

_JOIN_TIMEOUT = 5.0  # s: a hung disk or terminal must not keep the process alive


@contextlib.contextmanager
def run_periodically(
    name: str, interval: float, task: Callable[[], None], finalize: Callable[[], None] = lambda: None
) -> Iterator[None]:
    """Calls `task` every `interval` seconds and once more on exit, then calls `finalize`."""
    stop_event = threading.Event()

    def run_thread() -> None:
        try:
            while not stop_event.wait(interval):
                task()
            task()
            finalize()
        except Exception:
            log.exception("the %s thread has failed; control continues", name)

    thread = start_thread(name, run_thread)
    try:
        yield
    finally:
        stop_event.set()
        thread.join(_JOIN_TIMEOUT)
