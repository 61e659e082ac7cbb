"""The interface of a model's own integration scheme."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import casadi as ca


class Linearization(NamedTuple):
    """One step and its derivatives, as in `Motion`."""

    y: ca.SX
    A: ca.SX
    B: ca.SX
    G: ca.SX
    """A row for each state. The step adds G G' to their covariance, beyond `compute_process_variance`."""
    pull_back: Callable[[ca.SX], ca.SX]


class Integrator(Protocol):
    """A step that is stable for any dt, in place of RK4."""

    def advance(self, y: ca.SX, u: ca.SX, dt: ca.SX, *, for_planning: bool) -> ca.SX:
        """The `y` of `linearize`."""
        ...

    def linearize(self, y: ca.SX, u: ca.SX, dt: ca.SX, *, for_planning: bool) -> Linearization: ...
