"""`dualctl study`, from a config to its metrics."""

from collections.abc import Mapping, Sequence

from rich.console import Console
from rich.progress import track

from ...config import InputError
from ...config.loading import suggest_name
from ...config.schema import Config
from ...daemon.control.simulated_clock import create_simulated_driver
from ...solver import Model
from ..cli.terminal.tables import create_table
from .methods import METHODS, build_method_controller
from .trials import Trial, build_trial_configs, map_in_parallel, run_trial

_MAX_TICKS = 10**9


def run_study(
    config: Config, declared_model: Model, methods: Sequence[str], trials: int
) -> dict[str, list[Trial]]:
    """Every method gets the same robots and the same noise."""
    for method in methods:
        if method not in METHODS:
            raise InputError(f"--method {method}: {suggest_name(method, METHODS)}")
    ticks = config.study.steps * (config.planner.step or 0.05) / config.loop.period
    if ticks * trials * len(methods) * max(len(config.study.priors), 1) > _MAX_TICKS:
        raise InputError(f"this study has over {_MAX_TICKS:.0e} ticks; lower --trials or study.steps")
    configs = build_trial_configs(config, trials)
    for method in methods:  # compile here, once, and reject a bad config before the workers start
        for trial_config in configs[::trials]:
            controller = build_method_controller(method, trial_config, declared_model)
            controller.warm_up()
            create_simulated_driver(controller)
    cases = [(method, trial_config) for trial_config in configs for method in methods]
    outcomes = map_in_parallel(lambda case: run_trial(*case, declared_model), cases)
    first = next(outcomes)  # forks before the progress bar starts its thread
    console = Console(stderr=True)
    remaining = track(
        outcomes,
        "simulating",
        len(cases) - 1,
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    results = [first, *remaining]
    return {method: results[i :: len(methods)] for i, method in enumerate(methods)}


def print_table(methods: Mapping[str, Mapping[str, float]]) -> None:
    table = create_table(
        "method", "median error", "worst error", "median std", "coverage", "task cost", "faults"
    )
    for method, summary in methods.items():
        worst = f"{summary['diverged']} diverged" if summary["diverged"] else f"{summary['worst_error']:.2%}"
        percentages = (
            f"{summary['median_error']:.2%}",
            worst,
            f"{summary['median_std']:.2%}",
            f"{summary['coverage']:.0%}",
        )
        table.add_row(method, *percentages, f"{summary['task_cost']:.4g}", str(summary["faults"]))
    Console().print(table, "Errors and stds: the worst parameter's, at the last step.")
