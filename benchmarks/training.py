"""The figures of docs/policies.md: `python -m benchmarks.training [--pictures DIRECTORY]`."""

import argparse
import runpy
from pathlib import Path
from time import perf_counter

import numpy as np

from dualctl.config.loading import load_config
from dualctl.solver.training import Evaluation, Recipe, evaluate, train
from dualctl.solver.training.network import KINDS, Kind
from dualctl.solver.training.task import Task
from dualctl.tools.train.plots import compute_first_action_sizes
from dualctl.tools.train.train import PLOTS, build_task
from tests.support.policy_episodes import CASE_COUNT, START_COUNT, build_planner_factory, evaluate_controller

from .tables import print_table

SEEDS = (1, 2, 3)
CART = Path(__file__).parents[1] / "examples" / "black_box_cart.py"
# The best of six recipes tried for the memoryless policy on the holonomic robot, at four times the episodes.
TUNED = Recipe(generations=2000, population=64, episodes=64, exploration=(0.02, 0.005), rate=(0.02, 0.002))


def compute_spiral_action(position: np.ndarray) -> np.ndarray:
    """A memoryless field that turns with the bearing, so that for any heading some ray leads to the goal."""
    angle = 6 * np.arctan2(position[1], position[0])
    return min(0.2, 0.3 * np.hypot(*position)) * np.array([np.cos(angle), np.sin(angle)])


def build_row(label: str, evaluations: list[Evaluation], training: str = "none") -> dict[str, str]:
    cells = {
        key.capitalize(): ", ".join(format(evaluation.figures[key], style) for evaluation in evaluations)
        for key, style in (("mean_return", ".2f"), ("worst_return", ".2f"), ("success", ".1%"))
    }
    return {"Controller": label} | cells | {"Longest training": training}


def train_and_evaluate(
    label: str, task: Task, kind: Kind, recipe: Recipe
) -> tuple[dict[str, str], Evaluation]:
    """The table's row, and the first seed's evaluation."""
    evaluations, seconds = [], []
    for seed in SEEDS:
        start_time = perf_counter()
        policy = train(task, kind, recipe, seed=seed)
        seconds.append(perf_counter() - start_time)
        evaluations.append(evaluate(task, policy, cases=CASE_COUNT, starts=START_COUNT, seed=seed))
    return build_row(label, evaluations, f"{max(seconds):.0f} s"), evaluations[0]


def main(pictures: Path | None = None) -> None:
    config = load_config("holonomic")
    robot = build_task(config)
    rows, plotted = [], {}
    recipes = [(f"`{kind}`", kind, Recipe()) for kind in KINDS]
    recipes.append(("`memoryless`, tuned", "memoryless", TUNED))
    for label, kind, recipe in recipes:
        figures, plotted[kind] = train_and_evaluate(label, robot, kind, recipe)
        rows.append(figures)
    rows.append(
        build_row(
            "spiral field",
            [evaluate_controller(robot, lambda: compute_spiral_action, seed) for seed in SEEDS],
        )
    )
    planned = [evaluate_controller(robot, build_planner_factory(config), seed) for seed in SEEDS]
    print_table("Holonomic robot", [*rows, build_row("belief planner", planned)])
    plotted["planner"] = planned[0]

    print("\nSize of the first action, by distance from the goal")
    for name, evaluation in plotted.items():
        distances, sizes = compute_first_action_sizes(robot, evaluation)
        print(f"{name}: " + ", ".join(f"{sizes[i]:.3f} at {distances[i]:.2f}" for i in (0, 2, 5, 10)))
    if pictures:
        for file, plot in PLOTS.items():
            plot(robot, plotted).savefig(pictures / f"policy-{file}")

    cart = runpy.run_path(str(CART))["task"]
    print_table(
        "Black-box cart", [train_and_evaluate(f"`{kind}`", cart, kind, Recipe())[0] for kind in KINDS]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pictures", type=Path, metavar="DIRECTORY", help="write the plots there")
    main(parser.parse_args().pictures)
