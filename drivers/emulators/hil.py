"""Emulates `quanser.hardware`, with checks on buffer types and the documented watchdog rules."""

import ctypes
import math
import mmap
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..quanser.board import EMULATED_PREFIX, FULL_SCALE_VOLTS, TRISTATE
from ..quanser.capabilities import get_capabilities

CHANNELS = 8
NO_CHANGE = 3
# NOT_FOUND is the vendor's error code; REFUSED is the emulator's own.
NOT_FOUND, REFUSED = -108, -1

_INTEGERS, _BYTES = ("iIlL", 4), ("bB?", 1)
_DOUBLES = ("d", 8)


class HILError(Exception):
    def __init__(self, error_code: int, message: str) -> None:
        super().__init__(message)
        self.error_code = error_code

    def get_error_message(self) -> str:
        return str(self)


class Registers(ctypes.Structure):
    """The board's state, in memory that the card and the emulated arm share. It outlives the daemon."""

    _fields_ = (
        ("volts", ctypes.c_double * CHANNELS),
        ("volts_on_expiry", ctypes.c_double * CHANNELS),
        ("lines", ctypes.c_int32 * CHANNELS),
        ("lines_on_expiry", ctypes.c_int32 * CHANNELS),
        ("is_output", ctypes.c_bool * CHANNELS),
        ("counts", ctypes.c_int32 * CHANNELS),
        ("timeout", ctypes.c_double),
        ("deadline", ctypes.c_double),
        ("has_expired", ctypes.c_bool),
        ("is_unplugged", ctypes.c_bool),
    )

    def power_on(self, card_type: str) -> None:
        self.is_output[:] = [not get_capabilities(card_type).has_bidirectional_lines] * CHANNELS
        self.volts_on_expiry[:] = [math.nan] * CHANNELS  # with no state set, an output stays as it was
        self.lines_on_expiry[:] = [NO_CHANGE] * CHANNELS
        self.deadline = math.inf

    def update_watchdog(self, now: float) -> None:
        if now < self.deadline:
            return
        self.has_expired, self.deadline = True, math.inf
        for channel in range(CHANNELS):
            if not math.isnan(self.volts_on_expiry[channel]):
                self.volts[channel] = self.volts_on_expiry[channel]
            if self.lines_on_expiry[channel] == TRISTATE:
                self.is_output[channel] = False
            elif self.lines_on_expiry[channel] != NO_CHANGE:
                self.lines[channel] = self.lines_on_expiry[channel]


def map_registers(path: Path) -> Registers:
    with path.open("r+b") as file:
        return Registers.from_buffer(mmap.mmap(file.fileno(), ctypes.sizeof(Registers)))


class Card:
    """The subset of the vendor's methods that the driver calls."""

    def __init__(self, card_type: str, registers: Registers, clock: Callable[[], float]) -> None:
        self._registers, self._clock, self._is_open = registers, clock, True
        self._capabilities = get_capabilities(card_type)
        self._analog_outputs = self._capabilities.channel_count or CHANNELS

    def close(self) -> None:
        self._is_open = False  # not documented to zero the outputs, so it does not

    def read_encoder(self, channels: Any, count: int, buffer: Any) -> None:
        registers = self._get_registers()
        for index, (channel, _) in enumerate(
            _read_channel_values(channels, count, buffer, _INTEGERS, self._analog_outputs)
        ):
            buffer[index] = registers.counts[channel]

    def write_analog(self, channels: Any, count: int, buffer: Any) -> None:
        registers = self._get_writable_registers()
        for channel, volts in _read_channel_values(channels, count, buffer, _DOUBLES, self._analog_outputs):
            registers.volts[channel] = max(-FULL_SCALE_VOLTS, min(FULL_SCALE_VOLTS, volts))

    def set_digital_directions(self, inputs: Any, input_count: int, outputs: Any, output_count: int) -> None:
        if not self._capabilities.has_bidirectional_lines:
            raise HILError(REFUSED, "this board's digital lines have fixed directions")
        for channels, count, is_output in ((inputs, input_count, False), (outputs, output_count, True)):
            for channel in _read_buffer(channels, count, _INTEGERS) if count else ():
                self._get_registers().is_output[channel] = is_output

    def write_digital(self, channels: Any, count: int, buffer: Any) -> None:
        registers = self._get_writable_registers()
        for channel, level in _read_channel_values(channels, count, buffer, _BYTES, CHANNELS):
            registers.lines[channel] = bool(level)

    def watchdog_set_analog_expiration_state(self, channels: Any, count: int, voltages: Any) -> None:
        pairs = _read_channel_values(channels, count, voltages, _DOUBLES, self._analog_outputs)
        self._validate_expiration_state(all(volts == 0 for _, volts in pairs))
        for channel, volts in pairs:
            self._get_registers().volts_on_expiry[channel] = volts

    def watchdog_set_digital_expiration_state(self, channels: Any, count: int, states: Any) -> None:
        pairs = _read_channel_values(channels, count, states, _INTEGERS, CHANNELS)
        supported_states = {0, 1, NO_CHANGE} if self._capabilities.has_expiration_levels else set()
        if self._capabilities.has_bidirectional_lines:
            supported_states.add(TRISTATE)
        self._validate_expiration_state(all(state in supported_states for _, state in pairs))
        for channel, state in pairs:
            self._get_registers().lines_on_expiry[channel] = state

    def watchdog_start(self, timeout: float) -> None:
        if timeout > self._capabilities.max_watchdog_timeout:
            raise HILError(REFUSED, "the timeout is out of this board's range")
        registers = self._get_writable_registers()
        registers.timeout, registers.deadline = timeout, self._clock() + timeout

    def watchdog_reload(self) -> bool:
        registers = self._get_registers()
        if registers.deadline < math.inf:
            registers.deadline = self._clock() + registers.timeout
        return not registers.has_expired

    def watchdog_is_expired(self) -> bool:
        return self._get_registers().has_expired

    def watchdog_stop(self) -> None:
        self._get_registers().deadline = math.inf

    def watchdog_clear(self) -> None:
        self._get_registers().has_expired = False

    def _get_registers(self) -> Registers:
        if not self._is_open or self._registers.is_unplugged:
            raise HILError(NOT_FOUND, "the board is closed or unplugged")
        self._registers.update_watchdog(self._clock())
        return self._registers

    def _get_writable_registers(self) -> Registers:
        if self.watchdog_is_expired():
            raise HILError(REFUSED, "the watchdog has expired and blocks the board until it is cleared")
        return self._registers

    def _validate_expiration_state(self, is_supported: bool) -> None:
        if not is_supported:
            raise HILError(REFUSED, "this board does not support that expiration state")
        if self._get_registers().deadline < math.inf:
            raise HILError(REFUSED, "expiration states must be set before the watchdog starts")


class HIL(Card):
    """A card whose registers belong to an emulator process."""

    def __init__(self, card_type: str, card_identifier: str) -> None:
        try:
            registers = map_registers(Path(card_identifier.removeprefix(EMULATED_PREFIX)))
        except OSError, ValueError:
            raise HILError(NOT_FOUND, "no emulator has that board") from None
        super().__init__(card_type, registers, time.monotonic)


def _read_buffer(buffer: Any, count: int, item_type: tuple[str, int]) -> list[Any]:
    view = memoryview(buffer)  # a list fails here, as it does in the vendor's cffi layer
    if view.format not in item_type[0] or view.itemsize != item_type[1] or len(view) < count:
        raise TypeError(f"need {count} items of type {item_type[0][0]!r}, not {len(view)} of {view.format!r}")
    return view.tolist()[:count]


def _read_channel_values(
    channels: Any, count: int, buffer: Any, item_type: tuple[str, int], channel_count: int
) -> list[tuple[int, Any]]:
    channel_numbers = _read_buffer(channels, count, _INTEGERS)
    if not all(0 <= channel < channel_count for channel in channel_numbers):
        raise HILError(REFUSED, f"this board's channels are 0 to {channel_count - 1}")
    return list(zip(channel_numbers, _read_buffer(buffer, count, item_type), strict=True))
