"""Commands that talk to a running daemon."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ...config import InputError
from ...daemon.text import to_json
from ..client import Client
from . import fast_commands
from .options import JsonOption
from .terminal.replies import print_mode, print_reply
from .terminal.status_text import format_values
lazy from ..export import add_payload_summary, render_export, select_export_format
lazy from ..new_files import write_new_file
lazy from .terminal.monitor import monitor_daemon

NameOption = Annotated[str | None, typer.Option(help="Which daemon, if several are running.")]


def show_status(name: NameOption = None, as_json: JsonOption = False) -> None:
    """Show a daemon's mode, estimates and timing."""
    fast_commands.print_status(name, as_json)


def start_robot(name: NameOption = None, as_json: JsonOption = False) -> None:
    """Let the robot move."""
    print_mode(Client(name).send_command("start"), as_json)


def stop_robot(
    name: NameOption = None,
    stop_all: Annotated[bool, typer.Option("--all", help="Stop every daemon's robot.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Stop the robot. The daemon runs on."""
    if stop_all:
        fast_commands.stop_all_robots(as_json)
    else:
        fast_commands.stop_robot(name, as_json)


def reset_fault(name: NameOption = None, as_json: JsonOption = False) -> None:
    """Clear a fault. The robot stays still until started."""
    print_mode(Client(name).send_command("reset"), as_json)


def set_goal(
    values: Annotated[list[str] | None, typer.Argument(metavar="[STATE=VALUE]...")] = None,
    home: Annotated[bool, typer.Option("--home", help="Other states go back to where they started.")] = False,
    name: NameOption = None,
    as_json: JsonOption = False,
) -> None:
    """Set or show the robot's goal."""
    targets = {}
    for text in values or ():
        state, _, number = text.partition("=")
        try:
            targets[state.strip()] = float(number)
        except ValueError:
            raise InputError(f"goal {text}: write STATE=NUMBER, such as x=0.5") from None
    reply = Client(name).send_command("goal", values=targets, home=home)
    print_reply(reply, as_json, f"Goal: {format_values(reply['goal']) or 'where the robot started'}")


def apply_settings(
    settings: Annotated[list[str], typer.Argument(metavar="KEY=VALUE...")],
    name: NameOption = None,
    as_json: JsonOption = False,
) -> None:
    """Change keys of a running daemon, until its next reload."""
    _print_changes(Client(name).set(*settings), as_json)


def reload_config(name: NameOption = None, as_json: JsonOption = False) -> None:
    """Make a daemon read its config again."""
    _print_changes(Client(name).reload(), as_json)


def reopen_parameters(
    parameters: Annotated[list[str] | None, typer.Argument(metavar="[PARAMETER]...")] = None,
    name: NameOption = None,
    as_json: JsonOption = False,
) -> None:
    """Declare that parameters have just changed. Default: all."""
    reply = Client(name).send_command("reopen", names=parameters or [])
    print_reply(reply, as_json, f"Learning again: {', '.join(reply['reopened'])}")


def show_live_status(name: NameOption = None) -> None:
    """Watch a daemon's estimates, mode and timing until Ctrl-C."""
    monitor_daemon(Client(name, fast_commands.REPLY_TIMEOUT))


def export_parameters(
    file: Annotated[
        Path | None, typer.Argument(help="A new .json, .toml, .yaml, .urdf or .xml file. Default: print.")
    ] = None,
    as_toml: Annotated[bool, typer.Option("--toml", help="TOML in place of JSON.")] = False,
    name: NameOption = None,
    as_json: JsonOption = False,
) -> None:
    """Export the parameters and their covariance, or a copy of the URDF or MJCF file that holds them."""
    if as_toml and as_json:
        raise InputError("give --toml or --json, not both")
    suffix = select_export_format(file, as_toml=as_toml)
    reply = add_payload_summary(Client(name).export())
    content, notes = render_export(reply, suffix)
    if file:
        write_new_file(file, content)
    lines = [f"Wrote {file}", *notes] if file else [content.decode().rstrip()]
    print(to_json(reply) if as_json else "\n".join(lines))


def _print_changes(changes: dict[str, Any], as_json: bool) -> None:
    lines = [
        f"{key} = {'its default' if value is None else to_json(value)}" for key, value in changes.items()
    ]
    print_reply({"changed": changes}, as_json, "\n".join(lines) or "No key has changed.")


COMMANDS = {
    "status": show_status,
    "start": start_robot,
    "stop": stop_robot,
    "reset": reset_fault,
    "goal": set_goal,
    "set": apply_settings,
    "reload": reload_config,
    "reopen": reopen_parameters,
    "monitor": show_live_status,
    "export": export_parameters,
}
