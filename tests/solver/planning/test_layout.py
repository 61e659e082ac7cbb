"""A planner whose belief leaves parameters out, and one that carries only the mean."""

import dataclasses

import numpy as np
import pytest

from dualctl.solver import Belief, ModelError, Planner, Task
from dualctl.solver.planning.problem import Problem
from dualctl.solver.planning.tuning import select_layout
from tests.solver.planning.test_budget import PENDULUM
from tests.support.chains import build_chain

TASK = Task(goal={"angle": 0.5}, parameter_weights={"inertia": 0.0, "moment": 50.0, "damping": 0.0})


@pytest.mark.parametrize("max_deviations", [{}, {"angle": 0.2}])
def test_an_untracked_parameter_acts_as_an_exactly_known_one_at_its_current_estimate(max_deviations):
    model = PENDULUM.with_variables(
        parameters=[dataclasses.replace(item, drift=0.0, tolerance=None) for item in PENDULUM.parameters]
    )
    task = dataclasses.replace(TASK, max_deviations=max_deviations)
    reduced, full = Planner(model, task, tracked_parameters=["moment"]), Planner(model, task)
    mean = model.initial_mean * [0, 0, 1.3, 0.9, 2.0]
    covariance = 1e-3 * (np.eye(5) + 0.3)
    is_tracked = np.array([1, 1, 0, 1, 0])
    known_covariance = covariance * np.outer(is_tracked, is_tracked)
    for time in (0.0, 0.02, 0.06):
        policy = reduced.plan(Belief.from_moments(model, time, mean, covariance))
        expected = full.plan(Belief.from_moments(model, time, mean, known_covariance))
        assert policy.planned_controls == pytest.approx(expected.planned_controls, abs=1e-6)
        assert reduced.cost == pytest.approx(full.cost)
        perturbed = mean + 0.01 * is_tracked
        assert policy.controls(time, perturbed) == pytest.approx(expected.controls(time, perturbed), abs=1e-6)


def test_a_large_model_tracks_what_the_task_probes_for():
    model, _ = build_chain(7)
    weights = dict.fromkeys(model.parameter_names, 0.0)
    del weights[model.parameter_names[5]]
    weights[model.parameter_names[2]] = 1.0
    assert select_layout(Problem(model, Task(parameter_weights=weights), 0.05), None).tracked_parameters == (
        2,
        5,
    )


def test_probing_for_an_untracked_parameter_is_rejected():
    planner = Planner(
        PENDULUM,
        Task(parameter_weights=dict.fromkeys(PENDULUM.parameter_names, 0.0), probing=False),
        tracked_parameters=[],
    )
    assert planner.plan(Belief.prior(PENDULUM))
    with pytest.raises(ModelError, match=r"moment: .*restart"):
        planner.prepare_problem(Problem(PENDULUM, TASK, planner.step))
    with pytest.raises(ModelError, match="did you mean moment"):
        Planner(PENDULUM, TASK, tracked_parameters=["momnet"])


def test_without_probing_the_covariance_is_not_read():
    planner, belief = Planner(PENDULUM, dataclasses.replace(TASK, probing=False)), Belief.prior(PENDULUM)
    expected = planner.plan(belief).table
    planner.restart()
    belief.packed[PENDULUM.size :] = np.nan
    assert planner.plan(belief).table == pytest.approx(expected)


@pytest.mark.parametrize("max_deviations", [{}, {"angle": 0.2}])
def test_a_summary_describes_the_plan_and_changes_no_later_one(max_deviations):
    task, belief = dataclasses.replace(TASK, max_deviations=max_deviations), Belief.prior(PENDULUM)
    summarized, plain = Planner(PENDULUM, task), Planner(PENDULUM, task)
    assert summarized.summarize_plan() is None
    for time in 0.03 * np.arange(5):
        belief = Belief(PENDULUM, time, belief.packed)
        assert np.array_equal(summarized.plan(belief).table, plain.plan(belief).table)
        summary = summarized.summarize_plan()
        if time == 0:
            task_only = Planner(PENDULUM, dataclasses.replace(task, probing=False)).plan(belief)
            assert summary.task_controls == pytest.approx(task_only.planned_controls, abs=0.02)
    variances = belief.covariance.diagonal()
    assert summary.state_stds[0] == pytest.approx(np.sqrt(variances[:2]))
    assert summary.targets == pytest.approx(np.tile([0.5, 0.0], (31, 1)))
    assert summary.information_costs == pytest.approx([0, 50 * variances[3], 0])
