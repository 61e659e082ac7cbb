"""Kernels made for a task's own terms, against those that have every term."""

import dataclasses
import itertools
import logging

import numpy as np
import pytest

from dualctl.solver import Belief, Planner, Task
from dualctl.solver.planning.blocks import Terms
from dualctl.solver.planning.problem import Problem
from tests.support.problems import build_cold_problem


def add_terms(model, task, terms):
    states = len(model.states)
    return dataclasses.replace(
        task,
        Q=np.eye(states) + 0.2 if terms.cross_weights else None,
        change_weights=dict.fromkeys(model.control_names, 0.3 * terms.change_weights),
        stochastic=terms.jumps,
        position=model.state_names[:2],
        fence=0.2 if terms.penalties else None,
        max_deviations={model.state_names[0]: 0.05} if terms.deviations else {},
    )


def generate_beliefs(model, step):
    """Parameters' means that move, so that their feedback counts too."""
    random = np.random.default_rng(0)
    for t in itertools.count():
        belief = Belief.prior(model, 0.7 * t * step)
        belief.mean[:] += 0.01 * random.normal(size=model.size) * (0.1 + np.abs(belief.mean))
        yield belief


NO_EXPRESSIONS = {"cross_information": False, "expressions": False, "control_expressions": False}
SINGLE_TERM_CASES = [Terms(*(i == chosen for i in range(5)), **NO_EXPRESSIONS) for chosen in range(6)]
SINGLE_TERM_CASES[3] = SINGLE_TERM_CASES[3]._replace(deviations=True)  # implied by penalties


@pytest.mark.parametrize("name", ["paper-cart", "paper-arm"])
@pytest.mark.parametrize("terms", SINGLE_TERM_CASES, ids=[*Terms._fields[:5], "none"])
def test_leaving_out_absent_terms_changes_no_plan(name, terms):
    model, task, step, _ = build_cold_problem(name)
    task = add_terms(model, task, terms)
    specialized = Planner(model, task, step=step, iterations=2)
    general = Planner(model, add_terms(model, task, Terms()), step=step, iterations=2)
    general.problem = specialized.problem
    assert specialized.problem.terms == terms
    for belief in itertools.islice(generate_beliefs(model, step), 3):
        assert specialized.plan(belief).table == pytest.approx(general.plan(belief).table, rel=1e-6, abs=1e-7)
        assert specialized.cost == pytest.approx(general.cost, rel=1e-9)


def test_a_task_may_gain_and_lose_terms_between_plans_with_no_compile(caplog, monkeypatch, tmp_path):
    model, task, step, _ = build_cold_problem("paper-cart")
    model = dataclasses.replace(model, dynamics=compute_damped_dynamics)  # no other test has compiled it
    monkeypatch.setenv("CACHE_DIRECTORY", str(tmp_path))
    specialized = Planner(model, task, step=step, iterations=2)
    specialized.warm_up()
    caplog.set_level(logging.INFO)
    caplog.clear()
    problems = [Problem(model, add_terms(model, task, terms), step) for terms in reversed(SINGLE_TERM_CASES)]
    tables = []
    for problem, belief in zip(problems * 2, generate_beliefs(model, step), strict=False):
        specialized.problem = problem
        tables.append(specialized.plan(belief).table)
    assert not caplog.records

    general = Planner(model, add_terms(model, task, Terms()), step=step, iterations=2)
    for problem, belief, table in zip(problems * 2, generate_beliefs(model, step), tables, strict=False):
        general.problem = problem
        assert table == pytest.approx(general.plan(belief).table, rel=1e-6, abs=1e-7)


def compute_damped_dynamics(x, u, k):
    return {"x": x.vx, "y": x.vy, "vx": u.fx / k.mass - 0.1 * x.vx, "vy": u.fy / k.mass}


def test_the_default_task_has_only_jumps_and_deviations():
    model, _, step, _ = build_cold_problem("paper-create")
    assert Problem(model, Task(), step).terms == Terms(False, False, True, False, True, **NO_EXPRESSIONS)
