"""Evaluates any controller on the episodes on which trained policies are evaluated."""

import itertools
from collections.abc import Callable

import numpy as np

from dualctl.config.schema import Config
from dualctl.daemon.control.controller import Controller
from dualctl.drivers.interface import Reading, Sample
from dualctl.solver import Simulation
from dualctl.solver.training import Evaluation, ModelTask
from dualctl.solver.training.evaluation import create_evaluation_generator
from dualctl.solver.training.task import Trajectories

CASE_COUNT, START_COUNT = 36, 100

type FeedbackLaw = Callable[[np.ndarray], np.ndarray]


def build_planner_factory(config: Config) -> Callable[[], FeedbackLaw]:
    """The daemon's controller, which begins each episode with the prior and receives only the states."""
    control_law = Controller(
        config
    ).control_law  # shared, because it is slow to create; a new run restarts it

    def create_controller() -> FeedbackLaw:
        controller, ticks, applied = Controller(config, control_law=control_law), itertools.count(), []
        model = controller.tuning.model
        controller.supervisor.start()

        def compute_controls(state: np.ndarray) -> np.ndarray:
            now, outputs = next(ticks) * config.loop.period, dict(zip(model.output_names, state, strict=True))
            controls = controller.step(now, Reading([Sample(now, outputs)], applied.copy()))
            controls = controls or dict.fromkeys(model.control_names, 0.0)
            applied[:] = [Sample(now, controls)]
            return np.array([controls[name] for name in model.control_names])

        return compute_controls

    return create_controller


def evaluate_controller(
    task: ModelTask, create_controller: Callable[[], FeedbackLaw], seed: int, starts: int = START_COUNT
) -> Evaluation:
    """Evaluate a controller, created for each episode, on the starts and parameters that `evaluate` uses."""
    random, states = create_evaluation_generator(seed), len(task.angles)
    first = task.draw_initial_states(random, CASE_COUNT, starts, is_evaluation=True)
    plant = Simulation(task.model, {}, task.step, random)
    paths = np.empty((len(first), task.steps + 1, states))
    actions = np.empty((len(first), task.steps, len(task.limits)))
    for start, path, applied in zip(first, paths, actions, strict=True):
        plant.y[:], path[0], controller = start, start[:states], create_controller()
        for i in range(task.steps):
            applied[i] = controller(path[i])
            plant.advance(applied[i], task.step)
            path[i + 1] = plant.y[:states]
    offsets = paths - task.plant.goal
    rewards, succeeded = -task.compute_distance(offsets[:, 1:]), task.has_succeeded(offsets[:, -1])
    return Evaluation(Trajectories(offsets, first[:, states:], actions, rewards, succeeded), CASE_COUNT)
