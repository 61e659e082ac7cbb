"""`dualctl halt`: stops the motors without a daemon. Imports no solver."""

import contextlib
import sys
from collections.abc import Sequence
from pathlib import Path

from ..config import InputError
from ..config.loading import load_config, parse_override
from ..config.schema import Config
from ..drivers import registry
from ..drivers.interface import DeviceError
lazy from ..daemon.runtime.last_run import find_last_run_config


def halt_motors(config_source: str, overrides: Sequence[str]) -> None:
    """If the config is invalid or leads to no device, uses the copy from its last run on hardware."""
    config = None
    try:
        config = _load_device_config(config_source, overrides)
        registry.halt(config)
    except (InputError, DeviceError) as error:
        # A valid config with explicit overrides names its device; another one must not be stopped instead.
        if config and overrides:
            raise
        path = find_last_run_config(config_source, _find_name_override(overrides))
        if not path:
            raise
        try:
            last_config = _load_device_config(path, overrides)
        except InputError:
            last_config = _load_device_config(path, ())
        if config and config.driver == last_config.driver:
            raise
        print(f"dualctl: {error}\nUsing the config of its last run: {path}", file=sys.stderr)
        registry.halt(last_config)


def _load_device_config(source: str | Path, overrides: Sequence[str]) -> Config:
    """An error in another section must not keep the motors running."""
    return load_config(source, overrides, only=("driver", "controls"))


def _find_name_override(overrides: Sequence[str]) -> str | None:
    name = None
    for override in overrides:
        with contextlib.suppress(InputError):
            name = parse_override(override).get("name", name)
    return name
