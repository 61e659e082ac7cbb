"""`dualctl run`."""

import contextlib
import faulthandler
import math
import sys
from pathlib import Path
from typing import Annotated

import typer

from ...config import InputError
from ...daemon.text import to_json
from ..new_files import require_image_path
from .errors import exit_with_error
from .options import ConfigArgument, JsonOption, SetOption
from .terminal.status_text import format_result
lazy from ...config.loading import load_config
lazy from ...daemon.runtime.process import RunOptions, run_daemon
lazy from ..report.report import write_report
lazy from .terminal.run_console import log_to_stderr, show_progress


def run_controller(
    config: ConfigArgument,
    emulate: Annotated[
        bool, typer.Option("--emulate", help="Put emulators behind the real drivers.")
    ] = False,
    start: Annotated[bool, typer.Option("--start", help="Move at once, without `dualctl start`.")] = False,
    observe: Annotated[bool, typer.Option("--observe", help="Estimate while something else drives.")] = False,
    fresh: Annotated[bool, typer.Option("--fresh", help="Ignore the saved calibration.")] = False,
    duration: Annotated[
        float, typer.Option(min=0, metavar="S", help="End after S seconds of ticks.")
    ] = math.inf,
    until_calibrated: Annotated[
        bool, typer.Option("--until-calibrated", help="End when every tolerance is met.")
    ] = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the run when it ends. No file is replaced.")
    ] = None,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run the daemon. Hardware stays still until started."""
    faulthandler.enable()  # systemd's watchdog sends SIGABRT; the stack traces show what hung
    loaded_config = load_config(config, overrides or ())
    if math.isnan(duration):
        raise InputError("--duration: give a number of seconds")
    if plot:
        require_image_path(plot)
        if not loaded_config.recording.enabled:
            raise InputError("--plot draws the run's recording; set recording.enabled = true")

    log_to_stderr()
    options = RunOptions(emulate, start, observe, fresh, duration, until_calibrated, config)
    with contextlib.redirect_stdout(sys.stderr):  # a model file may print
        result = run_daemon(
            loaded_config,
            options,
            reload_config=lambda: load_config(config, overrides or ()),
            viewer=show_progress,
        )
    error, exit_status = result.get("error"), 1
    if plot:
        try:
            result["plot"] = write_report(list(map(Path, result["recordings"])), plot)["plot"]
        except InputError as plot_error:
            if not error:
                error, exit_status = str(plot_error), plot_error.exit_status
    if not as_json:
        print(format_result(result))
    if error:
        exit_with_error(error, exit_status, as_json=as_json, result=result)
    if as_json:
        print(to_json(result))
    raise typer.Exit(1 if result["fault"] else 0)


COMMANDS = {"run": run_controller}
