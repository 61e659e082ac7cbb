"""The daemon's signal handlers."""

import contextlib
import os
import signal
from collections.abc import Callable, Iterator

from .periodic import run_periodically


@contextlib.contextmanager
def handle_signals(request_exit: Callable[[], None], reload: Callable[[], object]) -> Iterator[None]:
    """SIGHUP calls `reload`, or `request_exit` if the terminal has closed and the robot is unattended."""
    terminal_descriptors = [descriptor for descriptor in (0, 1, 2) if os.isatty(descriptor)]
    reload_requests: list[bool] = []

    def handle_sighup(*_: object) -> None:
        if all(map(os.isatty, terminal_descriptors)):
            reload_requests.append(True)
        else:
            request_exit()

    def reload_if_requested() -> None:
        if reload_requests:
            reload_requests.clear()
            with contextlib.suppress(Exception):  # a rejected reload is reported as an event
                reload()

    with contextlib.ExitStack() as stack:
        for signal_number in (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT):
            stack.callback(
                signal.signal, signal_number, signal.signal(signal_number, lambda *_: request_exit())
            )
        stack.callback(signal.signal, signal.SIGHUP, signal.signal(signal.SIGHUP, handle_sighup))
        stack.enter_context(run_periodically("reload", 0.1, reload_if_requested))
        stack.callback(reload_requests.clear)
        yield
