"""A copy of the config that last opened a device, for `halt`. Imports no heavy library."""

import hashlib
import os
from pathlib import Path

from ...config.directories import get_robot_directory, list_state_directories
from ...config.loading import PRESETS
from ..atomic_files import write_atomically


def save_last_run_config(config_source: str, name: str, config_text: str) -> None:
    write_atomically(
        get_robot_directory("hardware", name) / _get_file_name(config_source), config_text.encode()
    )


def find_last_run_config(config_source: str, name: str | None) -> Path | None:
    """The newest copy made from `config_source`, among those of the robot `name` if it is given."""
    paths = [
        path
        for directory in list_state_directories()
        for path in directory.glob(f"hardware/*/{_get_file_name(config_source)}")
        if name in (None, path.parent.name)
    ]
    return max(paths, key=os.path.getmtime, default=None)


def _get_file_name(config_source: str) -> str:
    """Keyed by the config's path, since a broken file cannot supply its `name`."""
    key = config_source if config_source in PRESETS else os.path.realpath(config_source)
    return f"last-run-{hashlib.sha256(os.fsencode(key)).hexdigest()[:12]}.toml"
