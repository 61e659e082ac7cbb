"""Emulates a Create's serial cable with a pseudo-terminal."""

import os
import termios
import tty
from contextlib import suppress
from pathlib import Path

from .create import EmulatedCreate


class PseudoTerminal:
    """`path` is a symbolic link that exists only while plugged in, like those in /dev/serial/by-id."""

    def __init__(self, create: EmulatedCreate, path: Path) -> None:
        self._create, self.path = create, path
        section = create.config.driver
        self._baud = getattr(termios, f"B{section.baud_rate}")
        self._plug_in()

    def transfer_data(self) -> None:
        is_unplugged, outgoing = "unplug" in self._create.faults, self._create.drain_output()
        if is_unplugged and self.descriptor is not None:
            self.path.unlink()
            os.close(self.descriptor)
            os.close(self._slave_descriptor)
            self.descriptor = None
        elif not is_unplugged and self.descriptor is None:
            self._plug_in()
        if self.descriptor is None:
            return
        with suppress(BlockingIOError):
            incoming = os.read(self.descriptor, 4096)
            if termios.tcgetattr(self._slave_descriptor)[tty.OSPEED] == self._baud:
                self._create.receive(incoming)
        if outgoing:
            with suppress(BlockingIOError):  # nobody is reading
                os.write(self.descriptor, outgoing)

    def _plug_in(self) -> None:
        # The slave stays open here too; otherwise reads fail while no driver has opened it.
        master_descriptor, self._slave_descriptor = os.openpty()
        tty.setraw(self._slave_descriptor)
        os.set_blocking(master_descriptor, False)
        self.descriptor: int | None = master_descriptor
        self.path.symlink_to(os.ttyname(self._slave_descriptor))
