"""Commands that access devices without a daemon."""

import shlex
import signal
from typing import Annotated

import typer

from ...daemon.text import to_json
from .options import ConfigArgument, JsonOption, SetOption
lazy from ...config.loading import load_config
lazy from ...drivers.emulators import start_emulator
lazy from ..bridge.publisher import run_bridge
lazy from ..halt import halt_motors


def run_halt(config: ConfigArgument, overrides: SetOption = None) -> None:
    """Stop the motors without a daemon. An arm will fall."""
    halt_motors(config, overrides or ())


def start_bridge(
    system: Annotated[
        str, typer.Argument(metavar="SYSTEM", help="optitrack, vicon, qualisys, vrpn or mock.")
    ],
    host: Annotated[str, typer.Argument(metavar="HOST", help="The computer that runs the tracker.")],
    endpoint: Annotated[str, typer.Option(help="The PUB socket to bind.")] = "tcp://127.0.0.1:5511",
    up: Annotated[
        str | None,
        typer.Option(metavar="y|z", help="The tracker's vertical. Default: y for optitrack, else z."),
    ] = None,
    option: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="A setting of the system's client; may be repeated."),
    ] = None,
) -> None:
    """Publish a motion-capture system's bodies for the daemon."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C is the normal way to end it
    run_bridge(system, host, endpoint, up, option or ())


def run_emulators(config: ConfigArgument, overrides: SetOption = None, as_json: JsonOption = False) -> None:
    """Run the emulators alone until Ctrl-C, and print the settings that connect a daemon to them."""
    exit_signals = {signal.SIGINT, signal.SIGTERM}
    loaded_config = load_config(config, overrides or ())
    with start_emulator(loaded_config) as emulated_config:
        original_table, emulated_table = loaded_config.model_dump(), emulated_config.model_dump()
        settings = {
            f"{section}.{key}": value
            for section in ("driver", "mocap", "emulator")
            for key, value in emulated_table[section].items()
            if value != original_table[section][key]
        }
        # The daemon treats the emulator as hardware, and must not overwrite the real robot's calibration.
        settings["name"] = f"{loaded_config.name[:31]}-emulated"
        all_overrides = [*(overrides or ()), *(f"{key}={value}" for key, value in settings.items())]
        command = shlex.join(
            [
                "dualctl",
                "run",
                config,
                *(argument for override in all_overrides for argument in ("--set", override)),
            ]
        )
        signal.pthread_sigmask(signal.SIG_BLOCK, exit_signals)
        print(
            to_json({"settings": settings}) if as_json else f"Emulating. Connect with:\n{command}",
            flush=True,
        )
        signal.sigwait(exit_signals)


COMMANDS = {"halt": run_halt, "bridge": start_bridge, "emulate": run_emulators}
