"""An exclusive lock for devices that have no file to lock."""

import hashlib
import socket


def acquire_device_lock(device: str) -> socket.socket | None:
    """The lock is held until the socket is closed or the process exits. None if it is already held."""
    device_lock = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    try:
        device_lock.bind(f"\0dualctl-{hashlib.sha256(device.encode()).hexdigest()}")
    except OSError:
        device_lock.close()
        return None
    return device_lock
