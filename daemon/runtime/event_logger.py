"""Logs events off the control thread, since a pipe or terminal may block."""

import logging
from collections import deque

from ...solver.estimation.estimator import Event
from ..control.controller import Tick
from ..text import sanitize_text
from .pacing import Slot

log = logging.getLogger("dualctl")


class EventLogger:
    def __init__(self) -> None:
        self.recent_events: tuple[Event, ...] = ()
        self._pending_events: deque[Event] = deque(maxlen=1000)

    def after_tick(self, tick: Tick, slot: Slot) -> None:
        if tick.events:
            self._pending_events.extend(tick.events)
            self.recent_events = (*self.recent_events, *tick.events)[-8:]

    def flush_events(self) -> None:
        while self._pending_events:
            time, kind, message = self._pending_events.popleft()
            level = logging.ERROR if kind == "fault" else logging.INFO
            log.log(level, "%7.2f s  %s: %s", time, kind, sanitize_text(message))
