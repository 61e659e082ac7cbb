"""The command that lists and restores calibrations."""

import time
from typing import Annotated, Any

import typer

from ..intervals import format_interval
from .options import ConfigArgument, JsonOption, SetOption
from .terminal.replies import print_reply
lazy from ...config.directories import get_calibration_path
lazy from ...config.loading import load_config
lazy from ...daemon.runtime.plant import get_plant_kind
lazy from ..calibrations import list_calibrations, restore_calibration


def run_calibrations(
    config_source: ConfigArgument,
    restore_id: Annotated[
        str | None, typer.Option("--restore", metavar="ID", help="Make this calibration the current one.")
    ] = None,
    emulate: Annotated[bool, typer.Option("--emulate", help="Those saved by `run --emulate`.")] = False,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """List a robot's saved calibrations, or restore an earlier one."""
    config = load_config(config_source, overrides or ())
    plant = get_plant_kind(config, emulate=emulate)
    path = get_calibration_path(plant, config.name)
    if restore_id is None:
        entries = list_calibrations(path)
        lines = [f"{'Calibrations' if entries else 'No calibration'} in {path.parent}"]
        print_reply({"calibrations": entries}, as_json, "\n".join([*lines, *map(_format_entry, entries)]))
        return
    edited_names = restore_calibration(config, plant, restore_id)
    text = f"Restored {restore_id} to {path}"
    if edited_names:
        text += f"\nThe config has changed for {', '.join(edited_names)}: runs start from its guess."
    print_reply({"restored": restore_id, "calibration": str(path), "edited": edited_names}, as_json, text)


def _format_entry(entry: dict[str, Any]) -> str:
    if "error" in entry:
        return f"  {entry['id']:11}  unusable: {entry['error']}"
    estimates = ", ".join(
        f"{name} {format_interval(estimate)}" for name, estimate in entry["parameters"].items()
    )
    save_time = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(entry["saved_at"]))
    return f"  {entry['id']:11}  {save_time}  {estimates}"


COMMANDS = {"calibrations": run_calibrations}
