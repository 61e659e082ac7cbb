"""Imports a driver plug-in from a file or an entry point."""

import functools
import hashlib
import sys
import traceback
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from ..config import InputError
from ..config.devices import find_driver_entry_point
from .options import DriverOptions

_REQUIRED_FUNCTIONS = ("open_driver", "halt")


@functools.cache
def load_plugin(kind: str) -> ModuleType:
    """`kind` is the path of a .py file or the name of an entry point. Runs the plug-in's code."""
    try:
        module = _execute_file(Path(kind)) if kind.endswith(".py") else find_driver_entry_point(kind).load()
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"driver.kind: cannot load {kind}: {describe_exception(error)}") from None
    for name in _REQUIRED_FUNCTIONS:
        if not callable(getattr(module, name, None)):
            raise InputError(f"driver.kind: {kind} has no function `{name}(config)`; define it")
    options_type = getattr(module, "Options", DriverOptions)
    if not (isinstance(options_type, type) and issubclass(options_type, DriverOptions)):
        raise InputError(f"driver.kind: `Options` in {kind} must subclass dualctl.drivers.DriverOptions")
    return module


def describe_exception(error: BaseException) -> str:
    """One line, with the location at which dualctl's call into the plug-in failed."""
    package_directory = str(Path(__file__).parent)
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((package_directory, "<")) and "importlib" not in frame.filename
    ]
    if not frames:
        return f"{type(error).__name__}: {error}"
    frame = [frame for frame in frames if frame.filename == frames[0].filename][-1]
    return f"{type(error).__name__}: {error} ({Path(frame.filename).name}, line {frame.lineno})"


def _execute_file(path: Path) -> ModuleType:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(
            f"driver.kind: {path}: {error.strerror}; give the path relative to the config file"
        ) from None
    spec = spec_from_file_location(f"dualctl_driver_{hashlib.sha256(bytes(path)).hexdigest()[:12]}", path)
    assert spec
    module = module_from_spec(spec)
    sys.modules[module.__name__] = module  # pydantic and dataclasses resolve annotations through it
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # last, so that a neighbouring file shadows no library
    exec(compile(source, path, "exec"), vars(module))
    return module
