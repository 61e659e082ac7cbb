"""Starts the daemon's background threads."""

import signal
import threading
from collections.abc import Callable


def start_thread(name: str, target: Callable[[], object]) -> threading.Thread:
    """The thread blocks SIGABRT, so the control thread handles it and its stack is dumped intact."""
    thread = threading.Thread(target=target, name=name, daemon=True)
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGABRT})  # inherited by the thread
    try:
        thread.start()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
    return thread
