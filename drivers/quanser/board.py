"""A Quanser data-acquisition board through the vendor's `quanser.hardware`: buffers, lines and watchdog."""

from array import array
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any

from ...config.devices import DriverSection
from ..interface import DeviceError
from .capabilities import get_capabilities, validate_channels

EMULATED_PREFIX = "emulated:"
FULL_SCALE_VOLTS = 10.0
TRISTATE = 2

_HINTS = {
    108: "check its cable and power, driver.board and driver.board_id",
    109: "another program holds it; close that first",
    986: "this SDK lacks that driver.board; run the board on Windows behind the remote driver",
}


class Board:
    """Owns all buffers, since the vendor's calls take raw memory and misread any other item type."""

    def __init__(self, section: DriverSection, card: Any, error_type: type[Exception]) -> None:
        self._section, self._card, self.error_type = section, card, error_type
        self._motor_channels, self._encoder_channels = (
            array("I", section.motor_channels),
            array("I", section.encoder_channels),
        )
        self._enable_channels = array("I", section.enable_channels)
        self._volts, self._counts = array("d", [0, 0]), array("i", [0, 0])
        self._capabilities = get_capabilities(section.board)
        self.volt_step = 2 * FULL_SCALE_VOLTS / 2**self._capabilities.analog_bits
        self.is_armed = False
        self._is_closed = False

    def initialize(self) -> None:
        """Disable the outputs, and configure the watchdog to do the same when it expires."""
        self.disable_outputs()
        # Some boards refuse a watchdog that leaves any analog output without an expiration state.
        channels = array("I", range(self._capabilities.channel_count or 0)) or self._motor_channels
        self._card.watchdog_set_analog_expiration_state(
            channels, len(channels), array("d", [0] * len(channels))
        )
        if count := len(self._enable_channels):
            state = 1 - self._section.enable_level if self._capabilities.has_expiration_levels else TRISTATE
            self._card.watchdog_set_digital_expiration_state(
                self._enable_channels, count, array("i", [state] * count)
            )

    def read_counts(self) -> Sequence[int]:
        self._card.read_encoder(self._encoder_channels, 2, self._counts)
        return self._counts

    def write_volts(self, volts: Sequence[float], watchdog_timeout: float) -> bool:
        """Returns False, with nothing written, if the watchdog has expired."""
        if not self.is_armed:
            self.is_armed = True
            self._card.watchdog_start(watchdog_timeout)
            self._set_enabled(True)
        elif not self._card.watchdog_reload():
            return False
        self._write_analog(volts)
        return True

    def disable_outputs(self) -> None:
        # An expired watchdog blocks all writes, and a dead daemon may have left one. A running one is
        # stopped last, so that it still acts if a write fails.
        if self._card.watchdog_is_expired():
            self._card.watchdog_stop()
            self._card.watchdog_clear()
        try:
            self._write_analog((0.0, 0.0))
        finally:
            self._set_enabled(False)
        self._card.watchdog_stop()
        self.is_armed = False

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            with suppress(self.error_type):
                self.disable_outputs()
            with suppress(self.error_type):
                self._card.close()

    def _write_analog(self, volts: Sequence[float]) -> None:
        self._volts[0], self._volts[1] = volts
        self._card.write_analog(self._motor_channels, 2, self._volts)

    def _set_enabled(self, is_enabled: bool) -> None:
        if count := len(self._enable_channels):
            level = self._section.enable_level if is_enabled else 1 - self._section.enable_level
            self._card.write_digital(self._enable_channels, count, array("b", [level] * count))
            if self._capabilities.has_bidirectional_lines:
                # After the level, so that no other level is driven. An expiry may have reset the direction.
                self._card.set_digital_directions(None, 0, self._enable_channels, count)


def open_board(section: DriverSection) -> Board:
    """Opens the board with its outputs at zero."""
    validate_channels(section)
    is_emulated = section.board_id.startswith(EMULATED_PREFIX)
    try:
        vendor_api = import_module("..emulators.hil" if is_emulated else "quanser.hardware", __package__)
    except (ImportError, OSError) as error:
        raise DeviceError(
            f"driver.kind: Quanser's Python API cannot be loaded ({error}). Install the Quanser SDK and its "
            "wheels into this environment, use the remote driver, or try the arm with --emulate"
        ) from None
    board = None
    try:
        board = Board(section, vendor_api.HIL(section.board, section.board_id), vendor_api.HILError)
        board.initialize()
    except vendor_api.HILError as error:
        if board:
            board.close()
        hint = _HINTS.get(-error.error_code, "check driver.board and the driver's channels")
        raise DeviceError(
            f"driver.board: cannot use {section.board} ({describe_error(error)}): {hint}"
        ) from None
    return board


def describe_error(error: Any) -> str:
    return f"error {error.error_code}, {error.get_error_message()}"
