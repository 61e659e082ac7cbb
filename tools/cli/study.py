"""`dualctl study`."""

from pathlib import Path
from typing import Annotated

import typer

from ...daemon.text import to_json
from .options import ConfigArgument, JsonOption, SetOption
lazy from ...config.loading import load_config
lazy from ...daemon.control.builders import apply_constants, get_planner_step, load_declared_model
lazy from ..new_files import create_results_directory
lazy from ..study.figures import compute_metrics
lazy from ..study.methods import METHODS
lazy from ..study.plots import save_plots
lazy from ..study.study import print_table, run_study


def compare_methods(
    config: ConfigArgument,
    trials: Annotated[
        int, typer.Option(min=1, max=100_000, metavar="N", help="Runs for each first guess.")
    ] = 30,
    method: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="gaussian, uniform, binary, passive, basic, replanning or paper; may be repeated.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(metavar="DIRECTORY", help="For the plots. Default: a new NAME-study; none with --json."),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace files in --output.")] = False,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compare planned with random probing, in simulation."""
    loaded_config = load_config(config, overrides or ())

    declared_model, method_names = (
        apply_constants(loaded_config, load_declared_model(loaded_config)),
        list(dict.fromkeys(method or METHODS)),
    )
    plot_names = [] if overwrite else [f"{name}.png" for name in ("comparison", *method_names)]
    directory = output and create_results_directory(output, "", plot_names)
    results = run_study(loaded_config, declared_model, method_names, trials)
    methods = {name: compute_metrics(outcomes) for name, outcomes in results.items()}
    if as_json:
        print(to_json({"methods": methods}))
    else:
        print_table(methods)
    if directory or not as_json:
        directory = directory or create_results_directory(None, f"{loaded_config.name}-study", plot_names)
        save_plots(
            directory,
            declared_model,
            get_planner_step(loaded_config, declared_model),
            results,
            len(loaded_config.study.priors) or 1,
        )
        typer.echo(f"Plots are in {directory}", err=True)


COMMANDS = {"study": compare_methods}
