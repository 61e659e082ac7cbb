"""Recognizes a ROS 2 bag and lists its files, without loading the libraries that read it."""

import re
from pathlib import Path

from ....config import InputError

MCAP_MAGIC = b"\x89MCAP0\r\n"
_ROS2_PROFILE = b"\x04\x00\x00\x00ros2"
_PROFILE_OFFSET = len(MCAP_MAGIC) + 9  # after the header record's opcode and length
_STORAGE_NAME = re.compile(r"(.*?)(?:_(\d+))?\.(db3|mcap)(\.zstd)?", re.IGNORECASE)


def is_bag(path: Path) -> bool:
    """An MCAP file with another profile is a recording of the daemon."""
    if path.suffix.lower() == ".mcap" and path.is_file():
        with path.open("rb") as file:
            return file.read(_PROFILE_OFFSET + len(_ROS2_PROFILE))[_PROFILE_OFFSET:] == _ROS2_PROFILE
    return path.is_dir() or path.name == "metadata.yaml" or bool(_STORAGE_NAME.fullmatch(path.name))


def list_storage_files(path: Path) -> tuple[list[Path], list[str]]:
    """In recording order, and notes. `metadata.yaml` is not needed, since a killed recorder writes none."""
    path.stat()  # raises if there is no such file
    if not path.is_dir() and path.name != "metadata.yaml":
        return [path], []
    directory = path if path.is_dir() else path.parent
    files: dict[str, dict[int, Path]] = {}
    # A recorder killed while it compresses leaves both forms. The uncompressed one sorts first.
    for file in sorted(directory.iterdir()):
        if match := _STORAGE_NAME.fullmatch(file.name):
            files.setdefault(f"{match[1]}.{match[3]}", {}).setdefault(int(match[2] or 0), file)
    if not files:
        raise InputError(f"{directory}: no .mcap or .db3 file in it; give a bag's directory or a log file")
    if len(files) > 1:
        raise InputError(f"{directory}: holds several bags ({', '.join(files)[:400]}); give the files of one")
    (parts,) = files.values()
    missing_count = max(parts) + 1 - min(parts) - len(parts)
    notes = [f"{directory.name}: {missing_count} of the split files are missing."] * bool(missing_count)
    return [parts[index] for index in sorted(parts)], notes
