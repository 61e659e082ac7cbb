"""The typer application. Command modules import their implementations lazily, for a fast start."""

import sys
from typing import Annotated, NoReturn
lazy from importlib.metadata import version

import typer

from . import calibrations, clients, hardware, offline, recordings, run, service, study, train
from .errors import exit_with_error

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for group in (run, clients, calibrations, offline, study, train, recordings, service, hardware):
    for name, command in group.COMMANDS.items():
        app.command(name)(command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"dualctl {version('dualctl')}")
        raise typer.Exit


@app.callback()
def _accept_global_options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Calibrate a robot while it works."""


def run_app(arguments: list[str], *, as_json: bool) -> NoReturn:
    """With `as_json`, a usage error is also reported as a JSON object."""
    try:
        sys.exit(app(arguments, standalone_mode=not as_json) or 0)
    except typer.TyperException as error:
        exit_with_error(error.format_message(), error.exit_code, as_json=True)
