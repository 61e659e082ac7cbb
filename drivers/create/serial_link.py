"""A Create's serial port, locked by one daemon and shared with its watchdog process."""

import errno
import os
import select
import termios
import time
from contextlib import suppress

import serial

from ...config import InputError
from ...config.devices import DriverSection
from ..interface import DeviceError
from . import open_interface as oi
from .watchdog import WatchdogProcess

LOCK_TIMEOUT = 0.5  # s; a killed daemon's watchdog process holds the port until it has stopped the wheels

_HINTS = {
    errno.ENOENT: "plug the cable in, and look under /dev/serial/by-id for its name",
    errno.EACCES: "add yourself to the port's group (sudo usermod -aG dialout $USER) and log in again",
    errno.EAGAIN: "another daemon holds it; stop that one first",
    errno.EBUSY: "another program holds it; close that first",
}


class SerialLink:
    def __init__(self, section: DriverSection, watchdog_timeout: float, priority: int) -> None:
        self._section = section
        self._port: serial.Serial | None = _open_port_or_raise(section, exclusive=True)
        self._is_closed = False
        try:
            self._watchdog = WatchdogProcess(
                watchdog_timeout, priority, oi.STOP_WHEELS, oi.get_shutdown_sequence(section.generation)
            )
        except BaseException:
            self._port.close()
            raise
        self._watchdog.set_port(self._port.fileno())

    def receive(self) -> bytes | None:
        if self._port is None:
            return None
        try:
            if not select.select([self._port], [], [], 0)[0]:
                return b""
            if data := os.read(self._port.fileno(), 4096):
                return data
        except BlockingIOError:
            return b""
        except OSError:
            pass
        self._release_port()  # a disconnected port is readable and returns no data
        return None

    def send(self, data: bytes) -> bool:
        if self._port is None:
            return False
        # pyserial's own write spins while the buffer is full, even when asked not to block.
        with suppress(OSError):
            if os.write(self._port.fileno(), data) == len(data):
                return True
        self._release_port()  # forces a new handshake, so that no command follows a truncated one
        return False

    def reopen(self) -> bool:
        if self._port is None and not self._is_closed:
            with suppress(OSError, termios.error):
                self._port = _open_port(self._section, exclusive=True)
                self._watchdog.set_port(self._port.fileno())
                return True
        return False

    def set_wake_line(self, is_active: bool) -> None:
        if self._port is not None:
            with suppress(OSError):  # not every port has modem lines
                self._port.rts = is_active

    def renew_watchdog(self) -> bool:
        return self._watchdog.renew()

    def disarm_watchdog(self) -> None:
        self._watchdog.disarm()

    def close(self) -> None:
        if self._is_closed:
            return
        self.reopen()  # the cable may have been reconnected with the robot still moving
        self._is_closed = True
        if self._port is not None:
            with suppress(OSError, termios.error):
                _write_shutdown_sequence(self._port, self._section.generation)
        self._release_port()
        self._watchdog.close()

    def _release_port(self) -> None:
        """Closes it in both processes; otherwise a reconnected adapter gets another device name."""
        if self._port is not None:
            self._watchdog.set_port(None)
            with suppress(OSError):
                self._port.close()
            self._port = None


def send_shutdown(section: DriverSection) -> None:
    """Ignores the lock, since the daemon that holds the port may have hung."""
    with _open_port_or_raise(section, exclusive=None) as port:
        try:
            _write_shutdown_sequence(port, section.generation)
        except (OSError, termios.error) as error:
            raise DeviceError(
                f"driver.port: cannot write to {section.port} ({error}); lift the robot"
            ) from None


def _write_shutdown_sequence(port: serial.Serial, generation: int) -> None:
    for command in oi.get_shutdown_sequence(generation):
        os.write(port.fileno(), command)
        time.sleep(oi.MODE_CHANGE_TIME)
    port.flush()


def _open_port(section: DriverSection, exclusive: bool | None) -> serial.Serial:
    port = serial.Serial(section.port, section.baud_rate, exclusive=exclusive)
    with suppress(ValueError, NotImplementedError):  # only some adapters have the setting
        port.set_low_latency_mode(True)
    return port


def _open_port_or_raise(section: DriverSection, exclusive: bool | None) -> serial.Serial:
    if section.generation == 1 and section.baud == 115200:
        raise InputError("driver.baud: a Create 1 loses bytes at 115200; use 57600")
    deadline = time.monotonic() + LOCK_TIMEOUT
    while True:
        try:
            return _open_port(section, exclusive)
        except (OSError, ValueError, termios.error) as error:
            error_code = getattr(error, "errno", None) or 0
            if error_code != errno.EAGAIN or time.monotonic() > deadline:
                hint = _HINTS.get(error_code, "it does not look like a serial port")
                raise DeviceError(f"driver.port: cannot open {section.port}: {hint}") from None
        time.sleep(0.05)
