"""`stop`, `status` and `halt`, which must not wait for typer to load."""

import getopt
from collections.abc import Sequence
lazy from concurrent.futures import ThreadPoolExecutor

from ...daemon.text import to_json
from .errors import exit_with_error
from .terminal.replies import print_mode, print_reply
lazy from ..client import Client, NoDaemonError, describe_inaccessible_directories, list_daemon_sockets
lazy from ..halt import halt_motors
lazy from .terminal.status_text import format_status

REPLY_TIMEOUT = 5.0

_OPTIONS_BY_COMMAND = {"stop": ["name=", "all", "json"], "status": ["name=", "json"], "halt": ["set="]}


def run_fast_command(arguments: list[str]) -> bool:
    """Returns False to defer to typer: for other commands, `--help` and usage errors."""
    try:
        pairs, operands = getopt.gnu_getopt(arguments[1:], "", _OPTIONS_BY_COMMAND[arguments[0]])
    except LookupError, getopt.GetoptError:
        return False
    options = dict(pairs)
    match [arguments[0], *operands]:
        case ["stop"] if "--all" in options:
            stop_all_robots("--json" in options)
        case ["stop"]:
            stop_robot(options.get("--name"), "--json" in options)
        case ["status"]:
            print_status(options.get("--name"), "--json" in options)
        case ["halt", config]:
            halt_device(config, [override for _, override in pairs])
        case _:
            return False
    return True


def print_status(name: str | None, as_json: bool) -> None:
    reply = Client(name, REPLY_TIMEOUT).status()
    print(to_json(reply) if as_json else format_status(reply))


def stop_robot(name: str | None, as_json: bool) -> None:
    print_mode(Client(name, REPLY_TIMEOUT).send_command("stop"), as_json)


def stop_all_robots(as_json: bool) -> None:
    # Concurrently, so that a hung daemon delays no other.
    with ThreadPoolExecutor(64) as pool:
        futures = [
            pool.submit(Client(path, REPLY_TIMEOUT).send_command, "stop") for path in list_daemon_sockets()
        ]
    stopped = [future.result()["name"] for future in futures if not future.exception()]
    errors = [
        future.exception() for future in futures if not isinstance(future.exception(), NoDaemonError | None)
    ]
    message = "\n".join(filter(None, [*map(str, errors), describe_inaccessible_directories()]))
    if not (message and as_json):
        print_reply({"stopped": stopped}, as_json, f"Stopped: {', '.join(stopped) or 'no daemon'}.")
    if message:
        exit_with_error(message, 1, as_json=as_json, result={"stopped": stopped})


def halt_device(config: str, overrides: Sequence[str]) -> None:
    halt_motors(config, overrides)
    print("Stop sent.")
