"""Which tolerances are met, on the parameters and then on the expressions that have one."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ..modeling.belief import Belief, Estimate
from ..modeling.expressions import compute_tolerance_ratios, get_expression_tolerances
from ..modeling.model import Model
from .priors import get_parameter_variances

_HYSTERESIS = 1.2


class ToleranceTracker:
    """A ratio is a standard deviation divided by its tolerance."""

    def __init__(self, prior: Belief) -> None:
        self.is_met: list[bool] = []
        self.unmet_variances: np.ndarray | None = None
        """By parameter coordinate: just above the tolerance, where that is not yet met. None if all are."""
        self.validated_belief = prior
        self.set_tolerances(prior.model, [math.inf] * len(prior.model.parameters))

    @property
    def are_all_met(self) -> bool:
        return self.unmet_variances is None

    def set_tolerances(self, model: Model, tolerances: Sequence[float]) -> None:
        """The parameters' `tolerances` are in their own units. Those of the expressions come from `model`."""
        self._model, self._tolerances = model, list(tolerances)
        self.names = [*model.parameter_names, *get_expression_tolerances(model)]
        self.has_expressions = len(self.names) > len(tolerances)
        self.is_met = self.is_met if len(self.is_met) == len(self.names) else [False] * len(self.names)
        self.set_validated_belief(self.validated_belief)

    def set_validated_belief(self, belief: Belief) -> None:
        self.validated_belief, self.validated_ratios = belief, self.compute_ratios(belief)
        self._update_unmet_variances()

    def compute_ratios(self, belief: Belief, estimates: Mapping[str, Estimate] | None = None) -> list[float]:
        """`estimates` are `belief.parameters`, if the caller has them."""
        pairs = zip((estimates or belief.parameters).values(), self._tolerances, strict=True)
        ratios = [estimate.std / tolerance for estimate, tolerance in pairs]
        if self.has_expressions:
            ratios += compute_tolerance_ratios(Belief(self._model, belief.time, belief.packed)).values()
        return ratios

    def update(self, ratios: Sequence[float], *, is_validated: bool = True) -> None:
        """A tolerance is met if the current `ratios` and, if required, the validated belief meet it."""
        previous = self.is_met
        self.is_met = [
            max(ratio, validated_ratio * is_validated) <= (_HYSTERESIS if is_met else 1)
            for ratio, validated_ratio, is_met in zip(ratios, self.validated_ratios, previous, strict=True)
        ]
        if self.is_met != previous:
            self._update_unmet_variances()

    def _update_unmet_variances(self) -> None:
        count = len(self._tolerances)
        factors = 1 / np.maximum(np.divide(self.validated_ratios[:count], 1.01 * _HYSTERESIS), 1) ** 2
        variances = get_parameter_variances(self.validated_belief) * factors
        self.unmet_variances = None if all(self.is_met) else variances * np.logical_not(self.is_met[:count])
