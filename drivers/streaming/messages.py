"""Encodes msgpack messages, and decodes those of an untrusted sender."""

from typing import Any

import msgpack

VERSION = 1
MAX_BYTES = 65_536
MAX_VALUE = 1e15
MAX_STAMP = 1e30  # admits nanoseconds since 1970, so that the clock check can name the unit


def encode_message(**fields: Any) -> bytes:
    return msgpack.Packer().pack({"version": VERSION, **fields})


def decode_message(data: bytes) -> dict[str, Any] | None:
    """None unless `data` is a map of this version whose `time`, if present, is a number."""
    if len(data) > MAX_BYTES:
        return None
    try:
        message = msgpack.unpackb(data)
    except ValueError, TypeError, msgpack.UnpackException:
        return None
    if not isinstance(message, dict) or message.get("version") != VERSION:
        return None
    stamp = message.get("time")
    return message if stamp is None or is_number(stamp, MAX_STAMP) else None


def is_number(value: Any, limit: float = MAX_VALUE) -> bool:
    """Whether `value` is finite, and small enough that arithmetic on it stays finite."""
    return type(value) in (float, int) and -limit < value < limit
