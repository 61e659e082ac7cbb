"""Bounded, damped Gauss-Newton iteration."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Linearization(NamedTuple):
    """A least-squares cost at one point, for whitened errors e and sensitivities E."""

    unknowns: np.ndarray
    cost: float
    gradient: np.ndarray
    """E'e, which points downhill."""
    information: np.ndarray
    """E'E."""


def solve_gauss_newton(
    linearize: Callable[[np.ndarray], Linearization],
    start: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    iterations: int,
    precision: float,
) -> Linearization:
    """Iterate until a step is below `precision` standard deviations."""
    best, damping = linearize(np.clip(start, low, high)), 0.0
    for _ in range(iterations):
        point, cost, gradient, information = best
        if not math.isfinite(cost):
            break
        damped = information + np.diag(information.diagonal() * damping)
        step = _solve_bounded_step(damped, gradient, low - point, high - point)
        length = step @ information @ step
        if length < precision**2:
            break
        trial = linearize(np.clip(point + step, low, high))
        # The gradient neglects the Kalman gain's dependence on the unknowns, so a short step is accepted.
        if trial.cost < cost + (length < 1):
            best, damping = trial, damping / 10
        else:
            damping = max(10 * damping, 0.1)
    return best


def invert_scaled(matrix: np.ndarray) -> np.ndarray:
    """The inverse of a positive definite matrix whose entries differ widely in scale."""
    scale = np.outer(*2 * [matrix.diagonal() ** -0.5])
    return np.linalg.inv(matrix * scale + 1e-14 * np.eye(len(matrix))) * scale


def _solve_bounded_step(
    information: np.ndarray, gradient: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """An active-set Newton step: each unknown that reaches a bound stays there, and the rest adjust."""
    step = np.zeros(len(gradient))
    is_free = ~((low >= 0) & (gradient <= 0) | (high <= 0) & (gradient >= 0))
    while is_free.any():
        direction = np.zeros(len(step))
        remainder = (gradient - information @ step)[is_free]
        direction[is_free] = invert_scaled(information[np.ix_(is_free, is_free)]) @ remainder
        room = np.where(direction > 0, high, low) - step
        fractions = np.divide(room, direction, out=np.full(len(step), np.inf), where=direction != 0)
        blocking = fractions.argmin()
        if not fractions[blocking] < 1:
            return step + direction
        step, is_free[blocking] = step + fractions[blocking] * direction, False
    return step
