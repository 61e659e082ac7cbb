"""The covariance of the true y about a plan, which sets the next solve's constraint margins."""

import math

import numpy as np

from ..compiler.jit import aligned_zeros, call, copy, entry_point, fill, without_dispatch
from ..compiler.matrices import get_triangle_size
from ..compiler.pinning import Pinned
from .blocks import LANES
from .workspace import Tuning, Workspace


class PlanCovariances:
    def __init__(self, kernel: int, workspace: Pinned[Workspace], tuning: Pinned[Tuning]) -> None:
        """`kernel` is `propagate_closed_loop`. `workspace` and `tuning` supply only their types and sizes."""
        w = workspace.bundle
        size = get_triangle_size(w.size)
        carried = aligned_zeros(2, size + get_triangle_size(w.size + w.controls), LANES)
        self._arguments = kernel, carried, aligned_zeros(size, LANES)
        self._compiled = without_dispatch(_propagate, workspace, tuning, w.plan_covariances, *self._arguments)

    def compute(self, workspace: Pinned[Workspace], tuning: Pinned[Tuning], covariances: np.ndarray) -> None:
        """Write a packed covariance for each knot of the best plan, as far as `covariances` has rows."""
        self._compiled(workspace, tuning, covariances, *self._arguments)


@entry_point(nogil=True)
def _propagate(
    w: Workspace,
    tuning: Tuning,
    covariances: np.ndarray,
    kernel: int,
    carried: np.ndarray,
    result: np.ndarray,
) -> None:
    """The last two arrays are scratch."""
    knots, best = w.knots[w.progress[0].current], w.progress[0].best
    first_entry = w.size + w.controls
    copy(knots[0, first_entry : first_entry + len(result)].flat, result.flat)
    fill(carried[0], 0.0)
    copy(result.flat, carried[0].flat)
    for t in range(len(covariances)):
        if t:
            plan = knots[t - 1], knots[t], w.gains[t - 1], carried[1 - t % 2]
            shared = w.step_constants[min(t - 1, 2)], tuning.settings, tuning.noise
            call(kernel, (*plan, *shared, carried[t % 2], result))
        for i in range(len(result)):
            covariances[t, i] = result[i, best] if math.isfinite(result[i, best]) else 0.0
