"""The compiled box QP against SciPy's bounded-variable least squares."""

import ctypes
from functools import cache

import casadi as ca
import numpy as np
import pytest
import scipy.optimize

from dualctl.solver.compiler.emit import Kernel
from dualctl.solver.compiler.matrices import Block, pack_triangle
from dualctl.solver.compiler.native import compile_kernels
from dualctl.solver.models import get_built_in_model
from dualctl.solver.planning.blocks import LANES
from dualctl.solver.planning.box_qp import solve_box_qp


def build_box_qp_kernels(_model, size):
    problem = Block()
    k, inverse = solve_box_qp(problem.symmetric(size), *(problem.vector(size) for _ in range(3)))
    return {"solve": Kernel([problem], [], [k, ca.vec(inverse)], LANES)}


@cache
def compile_solver(size):
    (address,) = compile_kernels(build_box_qp_kernels, ["solve"], get_built_in_model("paper-cart"), size)
    return ctypes.CFUNCTYPE(None, *3 * [ctypes.c_void_p])(address)


def solve_lanes(problems):
    """Each problem is (H, g, low, high)."""
    size = len(problems[0][1])
    inputs = np.column_stack([np.concatenate([pack_triangle(H), *vectors]) for H, *vectors in problems])
    k, inverse = np.zeros((size, LANES)), np.zeros((size, size, LANES))
    compile_solver(size)(inputs.ctypes.data, k.ctypes.data, inverse.ctypes.data)
    return k.T, inverse.T


def draw_least_squares(random, size):
    """Condition numbers up to 1e8, and bounds that are infinite, tight, or touched by zero."""
    rotation = np.linalg.qr(random.normal(size=(size, size)))[0]
    root = 10 ** random.uniform(-random.choice([0.5, 2, 4]), 0, (size, 1)) * rotation
    target = root @ random.normal(0, random.choice([0.3, 3, 100]), size)
    low, high = -random.choice([0, 0.01, 1, 1, np.inf], size), random.choice([0.01, 1, 1, np.inf], size)
    return root, target, low, high


@pytest.mark.parametrize("size", [1, 2, 3, 4, 7, 12])
def test_every_solution_is_the_minimum_and_the_inverse_is_that_of_the_free_block(size):
    random = np.random.default_rng(size)
    for _ in range(150):
        draws = [draw_least_squares(random, size) for _ in range(LANES)]
        results = solve_lanes([(root.T @ root, -root.T @ target, *bounds) for root, target, *bounds in draws])
        for (root, target, low, high), k, inverse in zip(draws, *results, strict=True):
            expected = scipy.optimize.lsq_linear(root, target, (low, high), "bvls", tol=1e-15, max_iter=999).x
            assert k == pytest.approx(expected, rel=1e-6, abs=1e-6)
            is_free = (low < k) & (k < high)
            assert np.all((low <= k) & (k <= high)) and np.array_equal(inverse.diagonal() != 0, is_free)
            assert not inverse[~is_free].any()
            assert (inverse @ root.T @ root)[:, is_free] == pytest.approx(np.eye(size)[:, is_free], abs=1e-6)


def test_degenerate_and_invalid_problems_end_and_leave_the_other_lanes_exact():
    H, ones = np.eye(4) + 0.9, np.ones(4)
    k, _ = solve_lanes(
        [
            (H, -H @ ones, -ones, ones),  # the unconstrained minimum lies on every bound
            (H, np.array([5.0, -5, 5, -5]), 0.3 * ones, 0.3 * ones),
            (H - 2 * np.eye(4), ones, -ones, ones),
            (H * np.nan, ones, -ones, ones),
        ]
    )
    assert k[0] == pytest.approx(ones) and k[1] == pytest.approx(0.3 * ones)
    assert np.isnan(k[3]).all()
