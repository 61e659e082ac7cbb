"""One daemon's recording directory: file naming and retention."""

import contextlib
import os
import re
import time
from pathlib import Path

MAGIC = b"\x89MCAP0\r\n"
"""A finished file ends with it."""
FAULT_SUFFIX = ".fault"

_FILE_NAME_PATTERN = re.compile(r"(\d{6,})-\d{8}-\d{6}\.mcap")
_PROTECTED_SECONDS = 60.0


class RecordingDirectory:
    """Files whose names do not match `_FILE_NAME_PATTERN` belong to the user and are never deleted."""

    def __init__(self, directory: Path, total_bytes: float) -> None:
        self._directory, self._total_bytes = directory, total_bytes

    def allocate_path(self) -> Path:
        """Names start with a sequence number, since a clock without a battery may step back at boot."""
        self._directory.mkdir(parents=True, exist_ok=True)
        number = max(map(_get_sequence_number, self._list_files()), default=0) + 1
        return self._directory / f"{number:06d}-{time.strftime('%Y%m%d-%H%M%S')}.mcap"

    def protect_last_minute(self, reason: str) -> None:
        """Writes a fault marker for the newest file and for those modified in the minute before it."""
        for path in self._select_last_minute(self._list_files()):
            if not (marker := path.with_suffix(FAULT_SUFFIX)).exists():
                marker.write_text(f"{reason}\n", encoding="utf-8")

    def protect_if_truncated(self) -> bool:
        """Returns whether the newest file is unfinished, as after a kill or a power loss."""
        for newest in self._list_files()[-1:]:
            with newest.open("rb") as file:
                file.seek(max(file.seek(0, os.SEEK_END) - len(MAGIC), len(MAGIC)))
                if file.read() != MAGIC:
                    self.protect_last_minute("the daemon was killed, or its computer lost power")
                    return True
        return False

    def prune_files(self) -> None:
        """Deletes the oldest files over budget, except the last minute. Fault files have their own budget."""
        files = self._list_files()
        recent, used_bytes = set(self._select_last_minute(files)), {False: 0, True: 0}
        for path in reversed(files):
            with contextlib.suppress(FileNotFoundError):
                has_fault = (marker := path.with_suffix(FAULT_SUFFIX)).exists()
                is_newest_fault = has_fault and not used_bytes[True]
                used_bytes[has_fault] += path.stat().st_size
                if used_bytes[has_fault] > self._total_bytes and path not in recent and not is_newest_fault:
                    path.unlink()
                    marker.unlink(missing_ok=True)

    def _list_files(self) -> list[Path]:
        return sorted(
            (path for path in self._directory.glob("*.mcap") if _FILE_NAME_PATTERN.fullmatch(path.name)),
            key=_get_sequence_number,
        )

    def _select_last_minute(self, files: list[Path]) -> list[Path]:
        end_time = files[-1].stat().st_mtime if files else 0.0
        return [path for path in files if abs(end_time - path.stat().st_mtime) <= _PROTECTED_SECONDS]


def _get_sequence_number(path: Path) -> int:
    return int(path.name.partition("-")[0])
