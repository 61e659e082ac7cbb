"""Atomic and durable file replacement."""

import os
from pathlib import Path


def write_atomically(path: Path, content: bytes) -> None:
    """A kill or a power loss leaves `path` with its old content or with all of `content`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_suffix(".draft")
    try:
        with temporary_path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
    directory_descriptor = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(directory_descriptor)  # makes the rename durable
    finally:
        os.close(directory_descriptor)
