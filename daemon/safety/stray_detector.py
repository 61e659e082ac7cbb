"""`safety.stray`: how far the measurements have pulled each output from the commanded course."""

import math
from collections.abc import Mapping, Sequence

from ...drivers.interface import Fault
from ...solver import Output

_FADING_TIME = 1.0  # s
_MAX_PREDICTION_STD = 0.1  # of the limit: correcting a less certain prediction is learning
_NEGLIGIBLE_FRACTION = 0.2  # of the limit
_JUMP_STDS = 10.0  # beyond the limit, which no uncertainty explains


class StrayDetector:
    def __init__(self) -> None:
        self._corrections: dict[str, float] = {}
        self.onset_age = 0.0
        """s since every sum of corrections was last negligible."""

    def update(
        self,
        outputs: Sequence[Output],
        limits: Mapping[str, float],
        before: Sequence[float],
        after: Sequence[float],
        duration: float,
    ) -> Fault | None:
        """`before` and `after` are `Estimator.predict_outputs` around the samples of `duration` seconds."""
        is_negligible = all(
            abs(total) < _NEGLIGIBLE_FRACTION * limits.get(name, math.inf)
            for name, total in self._corrections.items()
        )
        self.onset_age = duration + (0.0 if is_negligible else self.onset_age)
        fading = math.exp(-duration / _FADING_TIME)
        for output, old, std, new in zip(outputs, before, before[len(outputs) :], after, strict=False):
            name, limit = output.name, limits.get(output.name, math.inf)
            correction = math.remainder(new - old, math.tau) if output.angle else new - old
            if std < _MAX_PREDICTION_STD * limit + output.noise or abs(correction) > limit + _JUMP_STDS * std:
                total = self._corrections[name] = fading * self._corrections.get(name, 0.0) + correction
                if abs(total) > limit:
                    return Fault(
                        "stray",
                        f"{name} is {abs(total):.3g} {output.unit} from its commanded course, and "
                        f"safety.stray.{name} is {limit:g}; the robot is stuck or was moved, or the camera "
                        "follows another body",
                    )
        return None
