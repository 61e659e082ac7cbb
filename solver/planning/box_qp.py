"""The box-constrained QP for the controls at one knot, for all SIMD lanes at once."""

from functools import cache

import casadi as ca

from ..compiler.loops import iterate
from ..compiler.matrices import Block, flatten_triangle, multiply_matrices, symmetric
from ..modeling.equations import invert_unit_lower

_PRIMAL_DUAL_ITERATIONS = 5
_MAX_ITERATIONS_PER_CONTROL = 10  # only rounding errors in a singular Hessian can use them up
_MULTIPLIER_TOLERANCE = 1e-13  # of the terms that the multiplier sums


def solve_box_qp(hessian: ca.SX, gradient: ca.SX, low: ca.SX, high: ca.SX) -> tuple[ca.SX, ca.SX]:
    """k minimising k'g + k'H k / 2 within bounds, and the inverse of H over the entries that are not at one.

    H must be positive definite. One or two controls have a closed form; more need a compiled kernel.
    """
    size = gradient.size1()
    if size == 2:
        return _solve_pair(hessian, gradient, low, high)
    inverse_diagonal = 1 / ca.diag(hessian)
    unconstrained = -gradient * inverse_diagonal
    k = clip(unconstrained, low, high)
    if size == 1:
        return k, ca.eq(unconstrained, k) * inverse_diagonal
    sides = (unconstrained > high) - (unconstrained < low)
    arguments = ca.vertcat(k, sides, 0, flatten_triangle(hessian), gradient, low, high)
    result = _build_active_set_loop(size)(ca.densify(arguments))
    return result[:size], _invert_free_block(hessian, ca.eq(result[size : 2 * size], 0))


def clip(x: ca.SX, low: ca.SX, high: ca.SX) -> ca.SX:
    return ca.fmin(ca.fmax(x, low), high)


def _solve_pair(H: ca.SX, g: ca.SX, low: ca.SX, high: ca.SX) -> tuple[ca.SX, ca.SX]:
    """The minimum of a convex scalar function on an interval is its unconstrained minimum, clipped.

    That is applied three times: to k0 with k1 unbounded, to k1 given k0, and to k0 given k1.
    """
    adjugate, inverse_diagonal = ca.blockcat(H[1, 1], -H[1, 0], -H[1, 0], H[0, 0]), 1 / ca.diag(H)
    inverse = adjugate / (H[0, 0] * H[1, 1] - H[1, 0] ** 2)
    k, free = clip(-inverse @ g, low, high), ca.SX(2, 1)
    for i in (1, 0):
        minimizer = -(g[i] + H[1, 0] * k[1 - i]) * inverse_diagonal[i]
        k[i] = clip(minimizer, low[i], high[i])
        free[i] = ca.eq(minimizer, k[i])
    both_free = free[0] * free[1]
    return k, both_free * inverse + ca.diag((free - both_free) * inverse_diagonal)


@cache
def _build_active_set_loop(size: int) -> ca.Function:
    """Minimizes over the free entries and updates the active set, until the KKT conditions hold.

    The first iterations are primal-dual: they bind every violated bound at once, which usually ends in two or
    three but can cycle. Later ones are primal: they stop at the first bound, so the cost falls and they end.
    `sides` is -1 at the lower bound, 1 at the upper, and 0 for a free entry.
    """
    state, constants = Block(), Block()
    k, sides, iteration = state.vector(size), state.vector(size), state.vector(1)
    H = constants.symmetric(size)
    g, low, high = (constants.vector(size) for _ in range(3))

    free = ca.eq(sides, 0)
    fixed = ca.if_else(free, 0, k)
    pivots, upper = _factor_free_block(H, free)
    upper += ca.SX.eye(size)
    target = fixed - ca.solve(upper, ca.solve(upper.T, free * (g + H @ fixed)) / pivots)
    bounded, violated_sides = clip(target, low, high), (target > high) - (target < low)
    is_infeasible = ca.mmax(ca.fabs(violated_sides))
    rounding = _MULTIPLIER_TOLERANCE * (ca.fabs(g) + ca.fabs(H) @ ca.fabs(target))
    has_wrong_multiplier = sides * (g + H @ target) > rounding

    is_primal = (iteration >= _PRIMAL_DUAL_ITERATIONS) * is_infeasible
    fractions = ca.if_else(violated_sides, (bounded - k) / (target - k), 1)
    fraction = ca.if_else(is_primal, ca.mmin(fractions), 1)
    binding_sides = violated_sides * (fractions <= fraction)
    next_k = ca.if_else(binding_sides, bounded, clip(target + (1 - fraction) * (k - target), low, high))
    next_sides = sides * (1 - has_wrong_multiplier * (1 - is_primal)) + binding_sides

    # A diverged candidate's Hessian may be indefinite, and must not delay the other lanes.
    is_unfinished = ca.fmax(is_infeasible, ca.mmax(has_wrong_multiplier)) * (ca.mmin(pivots) > 0)
    is_unfinished *= iteration < _PRIMAL_DUAL_ITERATIONS + _MAX_ITERATIONS_PER_CONTROL * size
    next_state = ca.vertcat(next_k, next_sides, iteration + 1)
    return iterate(f"box_qp_{size}", state.flat, constants.flat, next_state, is_unfinished)


def _factor_free_block(hessian: ca.SX, free: ca.SX) -> tuple[ca.SX, ca.SX]:
    """d and U of (I + U)' diag(d) (I + U), with the entries where `free` is 0 decoupled from the rest."""
    mask = ca.diag(free)
    d, upper, _ = ca.ldl(symmetric(mask @ ca.tril(hessian, False) @ mask + ca.diag(ca.diag(hessian))), False)
    return d, upper


def _invert_free_block(hessian: ca.SX, free: ca.SX) -> ca.SX:
    """The inverse over the rows and columns where `free` is 1, and zero elsewhere."""
    d, upper = _factor_free_block(hessian, free)
    decorrelate = invert_unit_lower(upper.T)
    return symmetric(multiply_matrices(decorrelate.T @ ca.diag(free / d), decorrelate))
