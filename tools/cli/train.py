"""`dualctl train`."""

from pathlib import Path
from typing import Annotated

import typer

from ...daemon.text import to_json
from .options import ConfigArgument, JsonOption, SetOption
lazy from ...config.loading import load_config
lazy from ..train.train import print_result, train_policies


def run_training(
    config: ConfigArgument,
    overrides: SetOption = None,
    policy: Annotated[
        list[str] | None,
        typer.Option(metavar="KIND", help="oracle, memoryless or history; may be repeated. Default: all."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(metavar="DIRECTORY", help="For the policies and plots. Default: a new NAME-policies."),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace files in --output.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Train policies from black-box rollouts."""
    result = train_policies(load_config(config, overrides or ()), policy or (), output, overwrite=overwrite)
    if as_json:
        print(to_json(result))
    else:
        print_result(result)


COMMANDS = {"train": run_training}
