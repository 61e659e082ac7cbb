"""How a command reports that it failed."""

import sys
from collections.abc import Mapping
from typing import Any, NoReturn

from ...daemon.text import sanitize_text, to_json


def exit_with_error(
    message: str, exit_status: int, *, as_json: bool, result: Mapping[str, Any] | None = None
) -> NoReturn:
    """With `as_json`, standard output gets one object: `error`, `status`, and any partial `result`."""
    print(f"dualctl: {sanitize_text(message)}", file=sys.stderr)
    if as_json:
        print(to_json({**(result or {}), "error": message, "status": exit_status}))
    sys.exit(exit_status)
