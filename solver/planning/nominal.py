"""The nominal plan: what the task alone would do, from the state that the robot would be in without probing.

That state is the belief's mean minus the deviation that the previous plan predicted for this time. So probing
cannot drift by one budget per solve, and a disturbance moves the nominal state, where the task rejects it
with its full control range.
"""

import math
from functools import partial

import numpy as np

from ..compiler.jit import without_dispatch
from ..compiler.pinning import Pinned
from ..modeling.belief import Belief
from .budget import ProbingBudget
from .deviation import get_peak_usage, subtract_deviation, subtract_nominal_plan
from .kernel_library import KernelLibrary
from .workspace import Workspace, copy_plans, create_nominal_workspace

_LOOKAHEAD_FRACTION = 0.25  # of the horizon; later knots are replanned many times before they are reached
_VIOLATION_USAGE = 1.25  # of max_deviation
_RETENTION = 0.9  # of the deviation, per solve, while the plan exceeds max_deviation anywhere
_SETTLED_USAGE = 0.5  # of the budget, below which it constrains nothing
_MAX_SETTLING_HORIZONS = 4


class NominalPlan:
    """Decides when the budget is enforced, and holds the nominal solve's state between solves."""

    def __init__(
        self, kernels: KernelLibrary, workspace: Pinned[Workspace], step: float, horizon: int
    ) -> None:
        self.workspace = Pinned(create_nominal_workspace(workspace.bundle))
        self._main, self._horizon_seconds = workspace.bundle, horizon * step
        self._subtract_nominal_plan = partial(without_dispatch(subtract_nominal_plan, workspace), workspace)
        self._kernels, self._scratch = kernels, np.zeros((3, self._main.size))
        self.reset()

    def reset(self) -> None:
        self.release()
        self._suspension_time = self._last_needed_time = -math.inf

    def warm_up(self, belief: Belief) -> None:
        """Compile or load the functions that the first budgeted solves call."""
        table, vector = np.zeros((2, 1 + self._main.size + self._main.controls)), np.ones(1)
        get_peak_usage(table, table, 0, vector)
        subtract_deviation(
            self._kernels.advance_kernel, table, table, 0.0, 1.0, belief.packed, 0, self._scratch
        )

    def release(self) -> None:
        """Stop enforcing the budget. The next nominal plan starts from the robot's own state."""
        self._tables: tuple[np.ndarray, np.ndarray] | None = None
        self._retention = 1.0
        self._main.progress["is_budgeted"] = False

    @property
    def is_active(self) -> bool:
        return self._tables is not None

    @property
    def table(self) -> np.ndarray | None:
        """The last nominal plan, as a policy table."""
        return self._tables[1] if self._tables else None

    def is_suspended(self, time: float) -> bool:
        """Whether the task alone is still recovering from a violation of the budget."""
        return 0 <= time - self._suspension_time < self._horizon_seconds

    def prepare_solve(self, belief: Belief) -> np.ndarray:
        """Returns the packed belief for the nominal solve."""
        if self._tables and not self._tables[0][0, 0] <= belief.time < self._tables[0][-1, 0]:
            self.release()
        if self._tables is None:
            copy_plans(self._main, self.workspace.bundle)
            return belief.packed
        self._subtract_nominal_plan()
        packed = belief.packed.copy()
        arguments = float(belief.time), self._retention, packed, len(self._main.home), self._scratch
        subtract_deviation(self._kernels.advance_kernel, *self._tables, *arguments)
        return packed

    def enforce(self) -> None:
        """Constrain the main solve by the nominal one. The first such solve starts from the nominal plan."""
        if self._tables is None:
            copy_plans(self.workspace.bundle, self._main)
            self._subtract_nominal_plan()
            self._main.progress["is_budgeted"] = True

    def discard(self) -> None:
        """After a failed nominal solve. The main plans were relative to it, so they start cold."""
        self.release()
        self._main.progress["end"] = math.nan

    def suspend(self, time: float) -> None:
        """Hand the robot to the task alone for one horizon, starting from the nominal plan's feedback."""
        copy_plans(self.workspace.bundle, self._main)
        self.release()
        self._suspension_time = time

    def is_violated(self, table: np.ndarray, nominal_table: np.ndarray, budget: ProbingBudget) -> bool:
        """Whether the plan soon exceeds max_deviation, as when max_excitation cannot stop a fall."""
        rows = 2 + int(_LOOKAHEAD_FRACTION * (len(table) - 1))
        return get_peak_usage(table[:rows], nominal_table, 1, budget.max_deviations) > _VIOLATION_USAGE

    def record(
        self, table: np.ndarray, nominal_table: np.ndarray, budget: ProbingBudget, *, is_needed: bool
    ) -> None:
        """Keep both plans. Once not `is_needed`, the budget still applies until the deviation has decayed."""
        self._tables, time = (table, nominal_table), table.item(0, 0)
        # An unstable robot can get beyond what max_excitation recovers from. Handing part of the deviation
        # to the nominal state lets the task's feedback remove it while the excess is still small.
        usage = get_peak_usage(table, nominal_table, 1, budget.max_deviations)
        self._retention = _RETENTION if usage > _VIOLATION_USAGE else 1.0
        self._main.progress["is_settling"] = not is_needed
        if is_needed:
            self._last_needed_time = time
            return
        usage = max(usage, get_peak_usage(table, nominal_table, 1 + self._main.size, budget.max_excitations))
        settling_seconds = time - self._last_needed_time
        if usage < _SETTLED_USAGE or settling_seconds > _MAX_SETTLING_HORIZONS * self._horizon_seconds:
            self.release()
