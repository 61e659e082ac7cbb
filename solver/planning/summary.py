"""What a display shows of a plan besides its trajectory."""

from functools import lru_cache
from typing import NamedTuple

import casadi as ca
import numpy as np

from ..compiler.matrices import unpack_triangle
from .blocks import Settings, Terms
from .layout import Layout
from .workspace import Workspace


class PlanSummary(NamedTuple):
    """Rows are those of the last policy's table."""

    state_stds: np.ndarray
    """By knot and state: of the true state about the plan, under its feedback."""
    targets: np.ndarray
    """By knot and state: the goal, reference, waypoint or home value."""
    task_controls: np.ndarray
    """By step and control: what the task alone would do."""
    information_costs: np.ndarray
    """By parameter of the model: its weight times its variance at the first knot."""


def get_variance_weights(layout: Layout, settings: np.ndarray) -> np.ndarray:
    """By tracked parameter: the running weight on its variance, in the values of a Settings block."""
    return _build_weight_selector(layout) @ settings


@lru_cache(maxsize=4)
def _build_weight_selector(layout: Layout) -> np.ndarray:
    block = Settings(layout, Terms())
    weights = block.information_weights + ca.diag(block.expression_information + block.running[2])
    return ca.evalf(ca.jacobian(weights, block.flat)).full()


def build_summary(
    w: Workspace, layout: Layout, covariances: np.ndarray, task_table: np.ndarray, weights: np.ndarray
) -> PlanSummary:
    """`covariances` are packed, by knot. `weights` are those of the tracked parameters' variances."""
    states, size = layout.state_count, layout.size
    variances = np.abs(
        covariances[:, unpack_triangle(np.arange(covariances.shape[1]), size).diagonal().astype(int)]
    )
    information_costs = np.zeros(len(layout.model.parameters))
    information_costs[list(layout.tracked_parameters)] = weights * variances[0, states:]
    return PlanSummary(
        state_stds=np.sqrt(variances[:, :states]),
        targets=w.stages[: len(covariances), :states].copy(),
        task_controls=task_table[:-1, 1 + size : 1 + size + layout.control_count].copy(),
        information_costs=information_costs,
    )
