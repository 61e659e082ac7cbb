"""A solver thread that the control thread can wake without waiting."""

import threading
from collections.abc import Callable

from .threads import start_thread


class WorkerThread:
    def __init__(self, name: str, task: Callable[[float], None]) -> None:
        """`task` receives the deadline of the latest `wake`."""
        self.error: Exception | None = None
        """The last exception from `task`. The control thread reads and clears it."""
        self._task, self._deadline, self._closed = task, 0.0, False
        self._wake_lock = threading.Lock()
        self._wake_lock.acquire()
        start_thread(name, self._run_tasks)

    def wake(self, deadline: float) -> None:
        self._deadline = deadline
        if self._wake_lock.locked():
            self._wake_lock.release()

    def close(self) -> None:
        """Does not wait, since the thread may have hung."""
        self._closed = True
        self.wake(0.0)

    def _run_tasks(self) -> None:
        while self._wake_lock.acquire() and not self._closed:
            try:
                self._task(self._deadline)
            except Exception as error:
                self.error = error
