"""Removes sign flips from measured quaternions, which the plausibility monitor would take for noise."""

import math

from ...drivers.interface import Reading, Sample
from ...solver import Model
from ...solver.estimation.sensors import MAX_NORM_ERROR
from ...solver.modeling.variables import get_component_names


class QuaternionSigns:
    """Follows the previous sample. The filter chooses the sign again, by its prediction."""

    def __init__(self, model: Model) -> None:
        self._previous = {
            tuple(get_component_names(name)): [1.0, 0.0, 0.0, 0.0] for name in model.output_quaternions
        }

    def align_reading(self, reading: Reading) -> Reading:
        """A quaternion that is incomplete or not of unit norm is left out, and so counts as a lost sample."""
        if not self._previous:
            return reading
        return reading._replace(outputs=list(map(self._align_sample, reading.outputs)))

    def _align_sample(self, sample: Sample) -> Sample:
        values = dict(sample.values)
        for names, previous in self._previous.items():
            q = [values.pop(name, math.nan) for name in names]
            if abs(math.hypot(*q) - 1) < MAX_NORM_ERROR:
                previous[:] = [-component for component in q] if math.sumprod(q, previous) < 0 else q
                values.update(zip(names, previous, strict=True))
        return Sample(sample.time, values)
