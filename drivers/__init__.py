"""Device drivers, and the names that a driver plug-in imports."""

lazy from .commands import get_watchdog_timeout
lazy from .interface import DeviceError, Driver, Fault, Reading, Sample
lazy from .options import DriverOptions
lazy from .wiring.interface import WiringTestResult

__all__ = [
    "DeviceError",
    "Driver",
    "DriverOptions",
    "Fault",
    "Reading",
    "Sample",
    "WiringTestResult",
    "get_watchdog_timeout",
]
