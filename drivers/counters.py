"""Unwraps encoder counters."""


class WrappingCounter:
    """Counts since the first reading. Only the low 16 bits are used, which suits any width and sign."""

    def __init__(self) -> None:
        self._previous: int | None = None
        self.total = 0

    def update(self, reading: int) -> int:
        if self._previous is not None:
            self.total += (reading - self._previous + 0x8000) % 0x10000 - 0x8000
        self._previous = reading
        return self.total

    def resynchronize(self) -> None:
        """Ignore the change up to the next reading, since the counter may have restarted."""
        self._previous = None
