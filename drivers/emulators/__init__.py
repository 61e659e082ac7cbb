"""Hardware emulators, to which the real drivers connect."""

from .offline import OfflineDriver, create_offline_drivers, emulated_offline
from .process import EmulatorControl, start_emulator, start_emulators

__all__ = [
    "EmulatorControl",
    "OfflineDriver",
    "create_offline_drivers",
    "emulated_offline",
    "start_emulator",
    "start_emulators",
]
