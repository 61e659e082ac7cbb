import dataclasses

import numpy as np
import pytest
from scipy import stats

from dualctl.solver import Parameter
from dualctl.solver.models import get_built_in_model
from dualctl.solver.training import ModelTask, Recipe, TaskSpec, TrainedPolicy, evaluate, rollouts, train
from dualctl.solver.training.task import WORST_REWARD

HALF_THE_DEFAULT = Recipe(generations=500)


def test_the_preset_simulates_the_papers_problem(holonomic, sample):
    runs = evaluate(holonomic, sample).runs
    x, u = runs.offsets @ [1, 1j], runs.actions @ [1, 1j]
    heading = runs.parameters @ [1, 1j]
    noise = np.diff(x) - heading[:, None] * u
    assert x.shape == (3600, 41)
    assert [noise.real.std(), noise.imag.std()] == pytest.approx([0.005, 0.005], rel=0.01)
    assert runs.rewards == pytest.approx(-abs(x[:, 1:]))
    assert np.array_equal(runs.succeeded, abs(x[:, -1]) <= 0.05)
    assert np.sort(np.angle(heading[::100])) == pytest.approx(np.linspace(-np.pi, np.pi, 36, endpoint=False))
    assert stats.kstest(runs.offsets[:, 0].ravel(), stats.uniform(-1, 2).cdf).pvalue > 0.01


def test_standing_still_costs_the_mean_distance_in_a_square(holonomic, sample):
    weights = sample.weights.copy()
    weights[2 * sample.network.inputs :] = 0
    figures = evaluate(holonomic, TrainedPolicy(sample.network, weights, 0.05)).figures
    assert figures["mean_return"] == pytest.approx(-40 * (2**0.5 + np.arcsinh(1)) / 3, rel=0.02)


def test_the_control_thread_acts_as_the_rollouts_did(holonomic, sample):
    runs = evaluate(holonomic, sample, cases=3, starts=7).runs
    for path, actions in zip(runs.offsets, runs.actions, strict=True):
        sample.reset()
        assert np.array([sample.act(x) for x in path[:-1]]) == pytest.approx(actions, abs=1e-9)


def test_history_meets_its_targets_and_halves_the_cost_of_memoryless(holonomic):
    history = evaluate(holonomic, train(holonomic, "history", HALF_THE_DEFAULT)).figures
    assert history["mean_return"] >= -3.5
    assert history["worst_return"] >= -6.5
    assert history["success"] >= 0.99
    memoryless = evaluate(holonomic, train(holonomic, "memoryless", HALF_THE_DEFAULT)).figures
    assert history["mean_return"] >= memoryless["mean_return"] / 2


def test_the_oracle_meets_its_target(holonomic):
    oracle = train(holonomic, "oracle", Recipe(generations=300))
    assert evaluate(holonomic, oracle).figures["mean_return"] >= -1.5


def test_the_seed_alone_fixes_the_result(holonomic, monkeypatch):
    def weights(seed, cores):
        monkeypatch.setattr(rollouts, "_get_core_count", lambda: cores)
        return train(holonomic, "history", Recipe(generations=5), seed=seed).weights

    assert np.array_equal(weights(1, cores=1), weights(1, cores=3))
    assert not np.array_equal(weights(1, cores=1), weights(2, cores=1))


def test_parameters_come_from_a_range_or_from_the_prior_inside_its_limits():
    mass = Parameter("mass", guess=1.0, std=0.5, limits=(0.8, 4), coordinate="inverse")
    model = dataclasses.replace(get_built_in_model("paper-cart"), parameters=[mass])

    def draw_inverse_masses(**ranges):
        task = ModelTask(model, TaskSpec(step=0.1, parameters=ranges))
        return task.draw_initial_states(np.random.default_rng(0), 500, 1, is_evaluation=False)[:, -1]

    assert stats.kstest(draw_inverse_masses(), stats.truncnorm(-1.5, 0.5, 1, 0.5).cdf).statistic < 0.003
    assert stats.kstest(1 / draw_inverse_masses(mass=(2, 3)), stats.uniform(2, 1).cdf).statistic < 0.003


def test_a_continuous_model_follows_its_goal_weights_and_effort():
    spec = TaskSpec(step=0.1, steps=5, goal={"x": 2}, weights={"x": 4, "vx": 0, "vy": 0}, effort=3)
    task = ModelTask(get_built_in_model("paper-cart"), spec)
    runs = evaluate(task, train(task, "memoryless", Recipe(generations=2)), cases=2, starts=3).runs
    distance = np.hypot(2 * runs.offsets[:, 1:, 0], runs.offsets[:, 1:, 1])
    assert runs.rewards == pytest.approx(-distance - 3 * np.mean((runs.actions / 5) ** 2, axis=2))
    assert abs(runs.offsets[:, 0]).max() <= 1


def test_a_diverging_system_gives_finite_metrics(holonomic):
    model = dataclasses.replace(holonomic.model, dynamics=lambda x, u, k: {"x": 1e30 * x.x, "y": x.y})
    task = ModelTask(model, holonomic.spec)
    figures = evaluate(task, train(task, "memoryless", Recipe(generations=2)), cases=2, starts=2).figures
    assert figures == {
        "mean_return": 40 * WORST_REWARD,
        "worst_return": 40 * WORST_REWARD,
        "success": 0,
        "diverged": 1,
    }
