"""Learning accuracy: the paper's studies, interval coverage, changes, obstacles and payloads."""

import resource
import time
from pathlib import Path

import numpy as np

from dualctl.config.loading import amend_config, load_config
from dualctl.daemon.control.builders import load_declared_model
from dualctl.solver import Estimator, Simulation
from dualctl.solver.models import get_built_in_model
from dualctl.tools.study.figures import compute_final_errors, compute_metrics
from dualctl.tools.study.methods import METHODS
from dualctl.tools.study.study import run_study
from dualctl.tools.study.trials import map_in_parallel, run_trial
from tests.support.problems import PAPER
from tests.support.scenarios import run_mass_jump, run_obstacle_course, run_pick_and_drop

from .tables import print_table

EXAMPLES = Path(__file__).parents[1] / "examples"


def measure_coverage(name: str, run_count: int) -> dict[str, float]:
    """From guesses between a fifth and five times the truth, with priors wide enough to contain it."""
    config, random = load_config(name), np.random.default_rng(0)
    declared_model, configs = load_declared_model(config), []
    for seed in range(run_count):
        priors = {}
        for parameter in declared_model.parameters:
            guess = config.parameters[parameter.name].truth * 5 ** random.uniform(-1, 1)
            priors[parameter.name] = {
                "guess": guess,
                "std": max(4 * guess, parameter.std * (parameter.coordinate == "linear")),
            }
        configs.append(amend_config(config, {"seed": seed, "parameters": priors}))
    run_trial("replanning", configs[0], declared_model)
    trials = list(
        map_in_parallel(lambda trial_config: run_trial("replanning", trial_config, declared_model), configs)
    )
    errors, stds = compute_final_errors(trials)
    return compute_metrics(trials) | {"error_over_std": float(np.sqrt(np.mean((errors / stds) ** 2)))}


def measure_long_run(step_count: int) -> dict[str, float]:
    """The estimator on a cart of constant mass, driven in a circle with 2.5 N."""
    model = get_built_in_model("paper-cart")
    plant, estimator = Simulation(model, {"mass": 1.0}, 0.1, np.random.default_rng(0)), Estimator(model, 0.1)
    detection_count, memory = 0, []
    for step in range(step_count):
        estimator.observe(step * 0.1, plant.measure())
        force = 2.5 * np.array([np.cos(step * 0.1), np.sin(step * 0.1)]) - 0.1 * estimator.belief().mean[2:4]
        estimator.apply(step * 0.1, {"fx": force[0], "fy": force[1]})
        plant.advance(force, 0.1)
        detection_count += len(estimator.events)
        estimator.events.clear()
        if step in (step_count // 10, step_count - 1):
            memory.append(int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize())
    return {
        "false_alarms": detection_count,
        "least_eigenvalue": np.linalg.eigvalsh(estimator.belief().covariance)[0],
        "memory_growth_mb": (memory[1] - memory[0]) / 1e6,
    }


def main() -> None:
    for name in PAPER:
        config = load_config(name)
        declared_model = load_declared_model(config)
        run_study(config, declared_model, METHODS, 1)
        start_time = time.perf_counter()
        results = run_study(config, declared_model, METHODS, 30)
        title = f"Study of {name} ({time.perf_counter() - start_time:.0f} s)"
        print_table(
            title, [{"method": method} | compute_metrics(trials) for method, trials in results.items()]
        )
    print_table("Coverage", [{"system": name} | measure_coverage(name, 1000) for name in PAPER])

    errors, detection_counts, forces = np.transpose(list(map_in_parallel(run_mass_jump, range(100))))
    jump = {
        "within_6_percent": np.mean(errors < 0.06),
        "worst_error": errors.max(),
        "alarms_before": detection_counts.sum(),
    }
    print_table("A jump in mass, 100 runs", [jump | {"force_rms": forces.mean()}])
    print_table("A million steps with no change", [measure_long_run(1_000_000)])

    clearances, distances, errors = np.transpose(list(map_in_parallel(run_obstacle_course, range(200))))
    course = {"broke_a_limit": np.sum(clearances < 0), "least_clearance": clearances.min()}
    print_table(
        "Obstacles, 200 runs", [course | {"arrived": np.sum(distances < 0.1), "worst_error": errors.max()}]
    )

    rows = []
    for learning in (True, False):
        error, events = run_pick_and_drop(50, learning=learning)
        rows.append(
            {"learning": learning, "rms_error": error}
            | {kind: events.count(kind) for kind in ("change", "noisy", "lost", "fault")}
        )
    print_table("50 pick-and-drop cycles", rows)


if __name__ == "__main__":
    main()
