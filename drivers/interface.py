"""The driver interface. Times are seconds on the caller's clock; signal names are the model's."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol


class DeviceError(Exception):
    """A device cannot be opened. The message names the likely causes."""

    exit_status = 1


class Sample(NamedTuple):
    """Signal values at one time."""

    time: float
    values: Mapping[str, float]


class Fault(NamedTuple):
    """A condition that requires the motors to stop."""

    cause: str
    """A stable identifier, such as `bump`."""
    message: str
    """The observed value, its threshold, and how to fix the fault."""


class Reading(NamedTuple):
    """The device's data since the last read."""

    outputs: Sequence[Sample] = ()
    """Measurements, stamped with their capture time. An output that was not measured is omitted."""
    controls: Sequence[Sample] = ()
    """The applied controls (clipped, quantised), stamped with the time at which they take effect."""
    fault: Fault | None = None
    """Set while the device must not move."""


class Driver(Protocol):
    """An open device. After opening, no call blocks, sleeps or reads a clock, and none raises for I/O."""

    def read(self, now: float) -> Reading: ...

    def write(self, now: float, controls: Mapping[str, float] | None) -> None:
        """Apply controls until the next write. None keeps the motors off."""

    def reset(self, now: float) -> None:
        """Clear the faults that the driver has latched. Called when the operator resets a fault."""

    def close(self) -> None:
        """Stop the motors and release the device. Idempotent."""
