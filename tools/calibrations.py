"""`dualctl calibrations`: lists a robot's stored calibrations, and restores one."""

import contextlib
from pathlib import Path
from typing import Any

from ..config import InputError
from ..config.directories import get_calibration_path
from ..config.schema import Config
from ..daemon.calibration.file_format import UnusableCalibrationError, read_calibration
from ..daemon.calibration.history import CURRENT_ID, CalibrationHistory, CalibrationLock
from ..daemon.calibration.prior import find_edited_parameters, get_configured_values
from ..daemon.commands.protocol import CommandError
from ..daemon.control.builders import build_model


def list_calibrations(path: Path) -> list[dict[str, Any]]:
    """`path` is the current file. An entry for an unreadable file has an `error` and no `parameters`."""
    entries = []
    for file_id, file_path in CalibrationHistory(path).list_files().items():
        entry: dict[str, Any] = {"id": file_id, "path": str(file_path)}
        try:
            if calibration := read_calibration(file_path):
                fields = {"saved_at": True, "parameters": {"__all__": {"value", "std", "unit"}}}
                entries.append(entry | calibration.model_dump(include=fields))
        except UnusableCalibrationError as error:
            entries.append(entry | {"error": str(error)})
    return entries


def restore_calibration(config: Config, plant: str, file_id: str) -> list[str]:
    """Returns the parameters that the next run will not take from it, since `config` differs for them."""
    path, model = get_calibration_path(plant, config.name), build_model(config)
    history = CalibrationHistory(path)
    paths = {key: file_path for key, file_path in history.list_files().items() if key != CURRENT_ID}
    if file_id not in paths:
        hint = f"choose from {', '.join(paths)}" if paths else "it holds none"
        raise InputError(f"--restore {file_id}: no such earlier calibration in {path.parent}; {hint}")
    try:
        with contextlib.closing(CalibrationLock(path, exclusive=True)):
            if not (calibration := read_calibration(paths[file_id])):
                raise UnusableCalibrationError("it does not exist")
            calibration.require_match(config.name, model)
            history.replace_current(paths[file_id].read_bytes())
    except UnusableCalibrationError as error:
        raise InputError(f"{paths[file_id]} cannot be restored: {error}; choose another ID") from None
    except BlockingIOError:
        raise CommandError(
            f"{config.name} is running, and would overwrite {path}; end its daemon, then restore"
        ) from None
    except OSError as error:
        raise CommandError(f"{path}: {error.strerror}; make its directory writable, then restore") from None
    configured = get_configured_values(config, model, hardware=plant == "hardware")
    return find_edited_parameters(calibration, model, configured)
