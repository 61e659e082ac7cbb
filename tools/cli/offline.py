"""Offline commands for a model: `check` and `fit`."""

import logging
from pathlib import Path
from typing import Annotated, Any

import typer

from ...config import InputError
from ...daemon.text import to_json
from .options import ConfigArgument, JsonOption, SetOption
lazy from ...config.loading import amend_config, load_config
lazy from ..check.check import check_config, convert_check_to_json, print_check_result
lazy from ..fit.files import write_files
lazy from ..fit.pipeline import fit_logs
lazy from ..fit.summary import encode_fit, print_fit

_MAX_DRY_RUN_SECONDS = 3600


def run_check(
    config: ConfigArgument,
    duration: Annotated[
        float, typer.Option(metavar="S", help="Seconds of probing to simulate; 0 skips the simulation.")
    ] = 10.0,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Validate a config; say what can be learned, how well, and whether the period fits this computer."""
    if not 0 <= duration <= _MAX_DRY_RUN_SECONDS:
        raise InputError(f"--duration {duration:g}: give 0 to {_MAX_DRY_RUN_SECONDS} seconds")
    loaded_config = load_config(config, overrides or ())
    _enable_compile_logging()
    result = check_config(loaded_config, duration)
    if as_json:
        print(to_json(convert_check_to_json(result)))
    else:
        print_check_result(result)


def run_fit(
    config: ConfigArgument,
    logs: Annotated[
        list[Path], typer.Argument(metavar="LOG...", help="Files or ROS 2 bags of one run, merged by time.")
    ],
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=HEADER",
            help="Where time, a control or an output is: a header, an index from 1, or /TOPIC.FIELD.",
        ),
    ] = None,
    scale: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=FACTOR", help="Multiply a column, or give its unit: deg, mm, ms, rpm."),
    ] = None,
    topic: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A bag's topic to prefer; may be repeated.")
    ] = None,
    period: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="The sample period of a log with no time column.")
    ] = None,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="The sheet of a spreadsheet.")] = None,
    nominal: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=METRES", help="diff_drive: the present wheel_separation or wheel_radius."),
    ] = None,
    runs: Annotated[bool, typer.Option("--runs", help="The files are separate runs of one robot.")] = False,
    align: Annotated[
        bool, typer.Option("--align", help="Estimate clock offsets and rates between files.")
    ] = False,
    delay: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="The command delay. Default: estimated.")
    ] = None,
    validate: Annotated[
        list[Path] | None, typer.Option(metavar="LOG", help="Score the result on this log; may be repeated.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            metavar="DIRECTORY", help="For the plots and the config. Default: here; none with --json."
        ),
    ] = None,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Estimate a model's parameters from recorded logs."""
    options: dict[str, Any] = {
        "columns": _parse_assignments("--column", "HEADER", column),
        "scales": {
            name: _parse_number(text) for name, text in _parse_assignments("--scale", "FACTOR", scale).items()
        },
        "nominal": {
            name: _parse_number(text)
            for name, text in _parse_assignments("--nominal", "METRES", nominal).items()
        },
    }
    scalars = {
        "align": align or None,
        "delay": delay,
        "period": period,
        "sheet": sheet,
        "topics": topic or None,
    }
    options |= {key: value for key, value in scalars.items() if value is not None}
    loaded_config = amend_config(load_config(config, overrides or ()), {"fit": options})
    _enable_compile_logging()
    result = fit_logs(loaded_config, logs, separate_runs=runs, validation=validate or ())
    files = write_files(result, loaded_config, output or Path()) if output or not as_json else {}
    if as_json:
        print(to_json(encode_fit(result, files)))
    else:
        print_fit(result, files)


def _enable_compile_logging() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("dualctl.compile").setLevel(logging.INFO)


def _parse_assignments(option: str, value_name: str, texts: list[str] | None) -> dict[str, str]:
    assignments = {}
    for text in texts or ():
        name, _, value = map(str.strip, text.partition("="))
        if not name or not value or name in assignments:
            raise InputError(f"{option} {text}: write NAME={value_name}, once for each name")
        assignments[name] = value
    return assignments


def _parse_number(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


COMMANDS = {"check": run_check, "fit": run_fit}
