"""`dualctl train`: from a configuration to policy files, their metrics and their plots."""

import sys
from collections.abc import Sequence
from pathlib import Path
from time import perf_counter
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from ...config import InputError
from ...config.loading import suggest_name
from ...config.schema import Config
from ...daemon.control.builders import build_model, get_planner_step
from ...solver.training import Evaluation, ModelTask, Recipe, TaskSpec, TrainedPolicy, evaluate, train
from ...solver.training.network import KINDS, Kind
from ..cli.terminal.tables import create_table
from ..new_files import create_results_directory
from .plots import plot_first_actions, plot_paths

PLOTS = {"paths.png": plot_paths, "first-actions.png": plot_first_actions}


def build_task(config: Config) -> ModelTask:
    model = build_model(config)
    spec = TaskSpec(
        step=get_planner_step(config, model),
        goal=config.task.goal,
        weights={
            name: section.weight for name, section in config.states.items() if section.weight is not None
        },
        **_get_settings(config, TaskSpec),
    )
    return ModelTask(model, spec)


def build_recipe(config: Config) -> Recipe:
    return Recipe(**_get_settings(config, Recipe))


def evaluate_policy(config: Config, task: ModelTask, policy: TrainedPolicy) -> Evaluation:
    return evaluate(task, policy, cases=config.train.cases, starts=config.train.starts, seed=config.seed)


def train_policies(
    config: Config, names: Sequence[str], output: Path | None, *, overwrite: bool
) -> dict[str, Any]:
    """Train, evaluate and save each named kind of policy, or every kind. Bad input is rejected first."""
    for name in names:
        if name not in KINDS:
            raise InputError(f"--policy {name}: {suggest_name(name, KINDS)}")
    task, recipe = build_task(config), build_recipe(config)
    task.require_memory(recipe.episodes, "train.episodes")
    task.require_memory(config.train.cases * config.train.starts, "train.cases, train.starts")
    files: dict[Kind, str] = {kind: f"{kind}.json" for kind in KINDS if kind in names or not names}
    for kind in files:
        recipe.build_network(task, kind)
    directory = create_results_directory(
        output, f"{config.name}-policies", [] if overwrite else [*files.values(), *PLOTS]
    )

    evaluations, summaries = {}, {}
    for kind, file in files.items():
        start_time = perf_counter()
        policy = _train_with_progress(task, kind, recipe, config.seed)
        seconds = perf_counter() - start_time
        policy.save(directory / file, overwrite=overwrite)
        evaluations[kind] = evaluate_policy(config, task, policy)
        summaries[kind] = {**evaluations[kind].figures, "seconds": seconds, "file": str(directory / file)}
        if diverged_fraction := summaries[kind]["diverged"]:
            print(
                f"dualctl: the simulation diverged in {diverged_fraction:.1%} of {kind}'s episodes; narrow "
                "train.parameters or train.start, or shorten planner.step",
                file=sys.stderr,
            )
    for file, plot in PLOTS.items():
        try:
            plot(task, evaluations).savefig(directory / file)
        except OSError as error:
            raise InputError(f"{directory / file}: cannot write the plot: {error.strerror}") from None
    return {"policies": summaries, "plots": [str(directory / file) for file in PLOTS]}


def print_result(result: dict[str, Any]) -> None:
    table = create_table("policy", "mean return", "worst return", "success", "training")
    for kind, metrics in result["policies"].items():
        returns = (f"{metrics[key]:.3g}" for key in ("mean_return", "worst_return"))
        table.add_row(kind, *returns, f"{metrics['success']:.1%}", f"{metrics['seconds']:.0f} s")
    Console().print(table)
    *_, last = result["policies"].values()
    print(f"\nPlots: {', '.join(result['plots'])}\nTo run a policy, set planner.policy to {last['file']}")


def _get_settings(config: Config, target: type[TaskSpec | Recipe]) -> dict[str, Any]:
    return config.train.model_dump(include=set(target.__dataclass_fields__))


def _train_with_progress(task: ModelTask, kind: Kind, recipe: Recipe, seed: int) -> TrainedPolicy:
    columns = TextColumn(f"{kind:10}"), BarColumn(), TextColumn("{task.description}"), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as progress:
        bar = progress.add_task("", total=recipe.generations)

        def advance(median_return: float) -> None:
            progress.update(bar, advance=1, description=f"return {median_return:8.3g}")

        return train(task, kind, recipe, seed=seed, progress=advance)
