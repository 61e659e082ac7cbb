"""Earlier calibrations, stored beside `calibration.json` as `calibration-ID.json`."""

import fcntl
import os
import weakref
from pathlib import Path

from ..atomic_files import write_atomically

MAX_ARCHIVE_COUNT = 30
CURRENT_ID, PREVIOUS_ID = "current", "previous"


class CalibrationHistory:
    """Numbered archives are pruned, oldest first. Files with other IDs are never deleted."""

    def __init__(self, path: Path) -> None:
        """`path` is the current calibration's file."""
        self._path = path

    def list_files(self) -> dict[str, Path]:
        """Paths by ID: the current file, the archives from newest to oldest, then the others."""
        prefix = f"{self._path.stem}-"
        paths = {
            path.stem.removeprefix(prefix): path
            for path in sorted(self._path.parent.glob(f"{prefix}*{self._path.suffix}"))
        }
        archive_ids = sorted(filter(str.isdecimal, paths), key=int, reverse=True)
        current = {CURRENT_ID: self._path} if self._path.exists() else {}
        return current | {archive_id: paths[archive_id] for archive_id in archive_ids} | paths

    def replace_current(self, content: bytes, *, keep_as_previous: bool = False) -> None:
        """Archives the current file, then replaces it. Raises `OSError`, with no calibration lost."""
        if self._path.exists():
            old_content, archives = self._path.read_bytes(), self._list_archives()
            newest_number = max(archives, default=0)
            # Retries after a failed write must not fill the history with copies of one file.
            if not archives or archives[newest_number].read_bytes() != old_content:
                write_atomically(self._get_path(str(newest_number + 1)), old_content)
            if keep_as_previous:
                write_atomically(self._get_path(PREVIOUS_ID), old_content)
        write_atomically(self._path, content)
        for path in list(self._list_archives().values())[MAX_ARCHIVE_COUNT:]:
            path.unlink()

    def _list_archives(self) -> dict[int, Path]:
        return {int(file_id): path for file_id, path in self.list_files().items() if file_id.isdecimal()}

    def _get_path(self, file_id: str) -> Path:
        return self._path.with_stem(f"{self._path.stem}-{file_id}")


class CalibrationLock:
    """A lock on the calibration's directory, held until `close`, garbage collection or process exit.

    Controllers that save hold it shared. A restore needs it exclusively, so none of them overwrites it.
    """

    def __init__(self, path: Path, *, exclusive: bool) -> None:
        """With `exclusive`, raises `BlockingIOError` if the lock is held. Otherwise waits for it."""
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path.parent, os.O_RDONLY)
        self._finalizer = weakref.finalize(self, os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if exclusive else fcntl.LOCK_SH)

    def close(self) -> None:
        self._finalizer()
