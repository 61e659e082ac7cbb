"""The command socket's protocol: one line of JSON each way. Imports no heavy library."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

SOCKET_SUFFIX = ".sock"
MAX_REQUEST_BYTES = 1_000_000


class CommandError(Exception):
    """A command failed or was rejected. The message gives the reason."""

    def __init__(self, message: str, exit_status: int = 1) -> None:
        super().__init__(message)
        self.exit_status = exit_status
        """2 if the request was invalid, else 1."""


@contextlib.contextmanager
def open_socket_address(path: Path) -> Iterator[str]:
    """Yields an alias of `path` that fits the 107-byte limit of a Unix socket address."""
    directory_descriptor = os.open(path.parent, os.O_PATH)
    try:
        yield f"/proc/self/fd/{directory_descriptor}/{path.name}"
    finally:
        os.close(directory_descriptor)
