"""The cache of compiled code, across processes."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import logging, sys, numpy as np
from dualctl.solver import *
logging.basicConfig(level=logging.INFO)
model = Model(
    states=[State("x", initial=0.0)], controls=[Control("u")], parameters=[Parameter("k", guess=1, std=1)],
    outputs=[Output("x")], dynamics=lambda x, u, k: {"x": float(sys.argv[1]) * k.k * u.u},
    measure=lambda x, k: {"x": x.x},
)
plant = Simulation(model, {}, 1.0, np.random.default_rng(0))
plant.advance(np.ones(1), 1.0)
print(round(plant.state["x"], 9))
"""


def simulate(cache, speed):
    """The final position, and whether anything was compiled."""
    environment = {**os.environ, "CACHE_DIRECTORY": str(cache)}
    process = subprocess.run(
        [sys.executable, "-c", PROGRAM, str(speed)], env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return float(process.stdout), "ompiling" in process.stderr


def test_cache_is_used_and_survives_edits_and_truncation(tmp_path):
    assert simulate(tmp_path, 2) == (2, True)
    assert simulate(tmp_path, 2) == (2, False)
    assert simulate(tmp_path, 3) == (3, True)
    for file in filter(os.path.isfile, tmp_path.rglob("*")):
        file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    assert simulate(tmp_path, 2) == (2, True)
    assert simulate(tmp_path, 2) == (2, False)


def test_an_unwritable_cache_only_costs_a_compile(tmp_path):
    (tmp_path / "file").touch()
    assert simulate(tmp_path / "file" / "cache", 2)[0] == pytest.approx(2)


def test_cached_code_loads_without_numbas_compiler():
    program = """
import sys
from dualctl.solver import *
from dualctl.solver.models import get_built_in_model
model = get_built_in_model("paper-cart")
Estimator(model).warm_up()
print(Planner(model).plan(Belief.prior(model)).planned_controls.sum(), "scipy.linalg" in sys.modules)
"""
    first, cached = (subprocess.check_output([sys.executable, "-c", program]).split() for _ in range(2))
    assert cached == [first[0], b"False"]
