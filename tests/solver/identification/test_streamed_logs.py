"""Logs of real robots streamed through the live estimator with default settings, against published values."""

import csv

import pytest

from dualctl.solver import Estimator, load_model
from tests.support.pendulum_logs import EXAMPLES


@pytest.mark.parametrize(
    ("example", "log", "name", "published"),
    [
        ("emps", "emps/emps.csv", "mass", 95.1089),
        ("diffdrive", "optiodom_diffdrive/free_a.csv", "wheel_base", 0.201041),
        ("diffdrive", "optiodom_diffdrive/free_b.csv", "wheel_base", 0.201006),
    ],
)
def test_live_estimate_agrees_with_the_published_value(datasets, example, log, name, published):
    model = load_model(EXAMPLES / f"{example}.py")
    estimator = Estimator(model)
    for row in csv.DictReader((datasets / log).read_text().splitlines()):
        values = {column: float(text or "nan") for column, text in row.items()}
        estimator.observe(values["t"], values)
        estimator.apply(values["t"], values)
        estimate = estimator.belief().parameters[name]
    assert estimate.value == pytest.approx(published, rel=0.02)
