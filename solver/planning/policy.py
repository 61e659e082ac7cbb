"""A plan with its feedback."""

import numpy as np

from ..compiler.jit import entry_point
from ..modeling.model import Model
from ..modeling.variables import ModelError


class Policy:
    """u = the planned control + L (mean - the planned mean), inside the limits. Immutable."""

    __slots__ = ("_indices", "_limits", "_time_tolerance", "model", "table")

    def __init__(
        self, model: Model, table: np.ndarray, indices: np.ndarray, limits: np.ndarray, time_tolerance: float
    ) -> None:
        """`indices` select the table's mean from the belief's.

        A time less than `time_tolerance` seconds before a knot takes that knot's control.
        """
        self.model, self._indices, self._limits, self._time_tolerance = model, indices, limits, time_tolerance
        self.table = table
        """A row for each knot: time, mean, controls, L. The last has only the first two."""

    @property
    def start(self) -> float:
        """The time of the belief that it was planned from."""
        return self.table.item(0, 0)

    @property
    def end(self) -> float:
        return self.table.item(-1, 0)

    @property
    def states(self) -> np.ndarray:
        return self.table[:, 1 : 1 + len(self.model.states)]

    @property
    def planned_controls(self) -> np.ndarray:
        return self.table[:-1, 1 + len(self._indices) :][:, : len(self.model.controls)]

    def controls(self, time: float, mean: np.ndarray) -> dict[str, float] | None:
        """None once the plan has expired."""
        if len(mean) != self.model.size:
            raise ModelError("give the belief's whole `mean`: the states, then the parameters")
        u = np.empty(len(self.model.controls))
        if not _evaluate_policy(
            self.table, self._indices, self._limits, float(time), self._time_tolerance, mean, u
        ):
            return None
        return dict(zip(self.model.control_names, u.tolist(), strict=True))


@entry_point(nogil=False)
def _evaluate_policy(
    table: np.ndarray,
    indices: np.ndarray,
    limits: np.ndarray,
    time: float,
    time_tolerance: float,
    mean: np.ndarray,
    u: np.ndarray,
) -> bool:
    n, m = len(indices), len(u)
    for t in range(len(table) - 1):
        knot, next_knot = table[t], table[t + 1]
        if time + time_tolerance < next_knot[0]:
            fraction = max(time - knot[0], 0.0) / (next_knot[0] - knot[0])
            for i in range(m):
                total, gains = knot[1 + n + i], knot[1 + n + m + i * n :]
                for j in range(n):
                    planned = knot[1 + j] + fraction * (next_knot[1 + j] - knot[1 + j])
                    total += gains[j] * (mean[indices[j]] - planned)
                u[i] = min(max(total, limits[0, i]), limits[1, i])
            return True
    return False
