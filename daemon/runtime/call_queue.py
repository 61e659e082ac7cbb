"""Queue of calls that run on the control thread between ticks. Only the caller blocks."""

import contextlib
import threading
from collections import deque
from collections.abc import Callable
from typing import Any


class _PendingCall:
    def __init__(self, function: Callable[[], Any]) -> None:
        self.function, self.result = function, None
        self.pending = threading.Lock()
        self.pending.acquire()


class CallQueue:
    def __init__(self) -> None:
        self._queue: deque[_PendingCall] = deque()

    def call[Result](
        self, function: Callable[[], Result], timeout: float, *, keep_on_timeout: bool = False
    ) -> Result:
        """`function` must be fast and not raise. A timeout cancels it, unless `keep_on_timeout`."""
        pending_call: Any = _PendingCall(function)
        self._queue.append(pending_call)
        if not pending_call.pending.acquire(timeout=timeout):
            if not keep_on_timeout:
                with contextlib.suppress(ValueError):
                    self._queue.remove(pending_call)
            raise TimeoutError
        return pending_call.result

    def run_pending(self) -> None:
        """Call on the control thread. Calls queued meanwhile wait for the next invocation."""
        for _ in range(len(self._queue)):
            try:
                pending_call = self._queue.popleft()
            except IndexError:  # cancelled concurrently
                return
            pending_call.result = pending_call.function()
            pending_call.pending.release()
