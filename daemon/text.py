"""Strict JSON and terminal-safe text. Imports no heavy library."""

import json
import math
from collections.abc import Mapping
from typing import Any

_ENCODER = json.JSONEncoder(allow_nan=False, separators=(",", ":"), check_circular=False)


def to_json(value: Any, *, large: bool = False) -> str:
    """Encodes NaN and infinity as null. A `large` value uses the Python encoder, which yields the GIL."""
    try:
        return "".join(_ENCODER.iterencode(value)) if large else _ENCODER.encode(value)
    except ValueError:
        return "".join(_ENCODER.iterencode(_replace_non_finite(value)))


def sanitize_text(text: str) -> str:
    """Replaces the control characters that a terminal would interpret."""
    return "".join(character if character.isprintable() or character == "\n" else "?" for character in text)


def _replace_non_finite(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_non_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
