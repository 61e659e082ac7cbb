"""`estimator.average`: the paper's Eq. 25, divided by the number of its terms."""

from collections import deque
from collections.abc import Mapping

from ...solver import Estimate


class MovingAverage:
    def __init__(self) -> None:
        self._window: deque[list[float]] = deque()
        self._sums: list[float] = []

    def update(self, estimates: Mapping[str, Estimate], length: int) -> Mapping[str, Estimate]:
        if length == 1:
            self._window.clear()
            return estimates
        values = [estimate.value for estimate in estimates.values()]
        self._sums = [a + b for a, b in zip(self._sums, values, strict=True)] if self._window else values
        self._window.append(values)
        while len(self._window) > length:
            self._sums = [a - b for a, b in zip(self._sums, self._window.popleft(), strict=True)]
        pairs = zip(estimates.items(), self._sums, strict=True)
        return {name: estimate._replace(value=total / len(self._window)) for (name, estimate), total in pairs}
