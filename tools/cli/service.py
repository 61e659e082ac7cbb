"""Set-up commands: a config template, the systemd unit, and a latency test."""

import sys
import sysconfig
from pathlib import Path
from typing import Annotated

import typer

from ...config import InputError
from ...daemon.text import to_json
from ..new_files import write_new_file
from .options import JsonOption, SetOption
lazy from ...config.loading import load_config
lazy from ...config.rigid_body import DESCRIPTION_SUFFIXES
lazy from ..latency import find_shortest_period, run_latency_trials
lazy from ..manual.config_template import render_config_template
lazy from ..manual.description_template import render_description_template
lazy from .systemd_unit import render_unit

_HEADING = "   period    ticks  missed  fallbacks  late p99  late worst  step worst"
_TRIAL_ROW = (
    "{:6g} ms {ticks:8} {missed:7} {fallbacks:10} {late_us[p99]:6.0f} us {late_us[max]:8.0f} us "
    "{response_us[max]:8.0f} us  {}"
)


def write_config_template(
    preset: Annotated[
        str, typer.Argument(metavar="PRESET", help="Such as create or arm, or a URDF or MJCF file.")
    ],
    file: Annotated[Path | None, typer.Argument(help="A new file. Default: PRESET.toml.")] = None,
) -> None:
    """Write a commented config to edit."""
    if preset.lower().endswith(DESCRIPTION_SUFFIXES):
        file = file or Path(f"{Path(preset).stem}.toml")
        write_new_file(file, render_description_template(Path(preset), file))
    else:
        write_new_file(file := file or Path(f"{preset}.toml"), render_config_template(preset))
    print(f"Wrote {file}")


def print_service_unit(
    configs: Annotated[Path, typer.Option(metavar="DIRECTORY", help="Holds NAME.toml.")] = Path(
        "/etc/dualctl"
    ),
    user: Annotated[
        str, typer.Option(help="The account to run as. Its group may give commands.")
    ] = "dualctl",
) -> None:
    """Print the systemd unit, to be saved as dualctl@.service."""
    invoked_path = Path(sys.argv[0])
    program = (
        invoked_path if invoked_path.name == "dualctl" else Path(sysconfig.get_path("scripts"), "dualctl")
    )
    print(render_unit(program, configs, user), end="")


def measure_latency(
    config: Annotated[
        str, typer.Argument(metavar="[CONFIG]", help="Its plant is simulated.")
    ] = "paper-create",
    period: Annotated[
        list[float] | None, typer.Option(metavar="S", help="A period to try; may be repeated.")
    ] = None,
    duration: Annotated[float, typer.Option(metavar="S", help="Seconds for each period.")] = 5.0,
    load: Annotated[bool, typer.Option(help="Keep every core busy.")] = True,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find the shortest period that this computer holds. No hardware moves."""
    loaded_config = load_config(config, overrides or ())
    if not 0 < duration <= 86400:
        raise InputError("--duration: give a positive number of seconds, up to a day")

    trials, stream = [], sys.stderr if as_json else sys.stdout
    print(_HEADING, file=stream, flush=True)
    for trial in run_latency_trials(loaded_config, period or (), duration, load=load):
        trials.append(trial)
        print(
            _TRIAL_ROW.format(
                trial["period"] * 1e3, "holds" if trial["holds"] else "fails", **trial["timing"]
            ),
            file=stream,
            flush=True,
        )
        if trial["fault"]:
            print(f"  The load was lighter after a fault: {trial['fault']}", file=stream)
    shortest_period = find_shortest_period(trials)
    if not trials[0]["timing"]["fifo_priority"]:
        print("This ran without SCHED_FIFO, which needs CAP_SYS_NICE; the service has it.", file=stream)
    outcome = f"{shortest_period * 1e3:g} ms" if shortest_period else "none of these periods"
    print(f"This computer holds {outcome}.", file=stream)
    if as_json:
        print(to_json({"shortest_period": shortest_period, "trials": trials}))


COMMANDS = {"init": write_config_template, "service": print_service_unit, "latency": measure_latency}
