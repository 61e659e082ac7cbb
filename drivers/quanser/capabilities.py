"""What each Quanser board supports, and the check of a config against it."""

import math
from typing import NamedTuple

from ...config import InputError
from ...config.devices import DriverSection


class Capabilities(NamedTuple):
    channel_count: int | None
    """Analog outputs, and as many encoder inputs. None if unknown."""
    analog_bits: int
    has_bidirectional_lines: bool
    """False for dedicated digital outputs, which have no direction to set and cannot be tri-stated."""
    has_expiration_levels: bool
    """Whether the watchdog can set a digital output high or low. Otherwise it can only tri-state it."""
    max_watchdog_timeout: float


BOARDS = {
    "q2_usb": Capabilities(2, 12, True, True, 8.1),
    "q8_usb": Capabilities(8, 16, False, True, math.inf),
    "qpid_e": Capabilities(8, 16, True, True, math.inf),
}
# The general rules of the vendor's API, which describe the older Q4 and Q8.
_OTHER_BOARD = Capabilities(None, 16, True, False, math.inf)


def get_capabilities(board: str) -> Capabilities:
    return BOARDS.get(board, _OTHER_BOARD)


def validate_channels(section: DriverSection) -> None:
    channel_count = get_capabilities(section.board).channel_count
    for key in ("motor_channels", "encoder_channels"):
        if channel_count and max(getattr(section, key)) >= channel_count:
            raise InputError(
                f"driver.{key}: a {section.board} has channels 0 to {channel_count - 1}; choose from those"
            )


def validate_watchdog_timeout(section: DriverSection, timeout: float) -> None:
    max_timeout = get_capabilities(section.board).max_watchdog_timeout
    if timeout > max_timeout:
        raise InputError(
            f"driver.watchdog: {timeout:g} s exceeds the {max_timeout:g} s that a {section.board} supports; "
            "lower it (its default is 3 times loop.period)"
        )
