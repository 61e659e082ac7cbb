"""Detects the estimator explaining a failure as a robot that hardly responds to its controls."""

from functools import lru_cache

import casadi as ca
import numpy as np

from ...solver import Belief
from .response import get_plausible_range
from .thresholds import THRESHOLDS

_CERTAIN_STDS = 3.0
_MIN_CHANGE_STDS = 0.02  # of a prior; over smaller changes the gains are extrapolated


class GainMonitor:
    """A control's gain is the norm of the change in dx/dt over its range, at the state where the run began.

    The slope at zero would not do: it vanishes inside a modelled dead band.
    """

    def __init__(self, prior: Belief) -> None:
        model, self._state_count = prior.model, len(prior.model.states)
        self._evaluate = _build_gain_function(model.traced, self._state_count)
        self._controls = np.column_stack([model.neutral_controls, *model.finite_control_limits])
        self._point = model.initial_mean
        gains = [self._compute_gains(model.initial_mean)[0]]
        for i, parameter in enumerate(model.parameters, self._state_count):
            for coordinate in get_plausible_range(parameter):
                gains.append(
                    self._compute_gains(np.where(np.arange(model.size) == i, coordinate, model.initial_mean))[
                        0
                    ]
                )
        self._prior_gains = np.minimum(gains[0], 2 * np.min(gains, axis=0))
        self._established_gains = self._prior_gains
        self._min_changes = _MIN_CHANGE_STDS * model.initial_stds[self._state_count :]
        self._table: np.ndarray | None = None

    def start(self, belief: Belief) -> None:
        self._point, self._established_gains = belief.mean.copy(), self._prior_gains
        self._table = None

    def find_collapsed_controls(self, belief: Belief, *, is_calibrated: bool) -> np.ndarray:
        """By control: whether `belief` has a fraction of the gain that was established before."""
        changes = (belief.mean - self._point)[self._state_count :]
        if self._table is None or (np.abs(changes) > self._min_changes).any():
            self._table = np.column_stack(self._compute_gains(belief.mean))
            changes[:] = 0
        jacobian = self._table[:, 1:]
        gains = self._table[:, 0] + jacobian @ changes
        is_collapsed = gains < THRESHOLDS.min_gain_fraction * self._established_gains
        if not is_collapsed.any():
            covariance = belief.covariance[self._state_count :, self._state_count :]
            certain_gains = gains - _CERTAIN_STDS * np.sqrt(
                np.abs((jacobian @ covariance * jacobian).sum(axis=1))
            )
            # Only a precise estimate may lower the gain: one that follows a suspected change is not.
            is_precise = is_calibrated & (certain_gains > gains / 2)
            self._established_gains = np.maximum(self._established_gains * ~is_precise, certain_gains)
        return is_collapsed

    def _compute_gains(self, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gains, and their Jacobian by the parameters' coordinates."""
        self._point[self._state_count :] = mean[self._state_count :]
        table = np.nan_to_num(self._evaluate(self._point, self._controls).full(), posinf=0, neginf=0)
        return table[:, 0], table[:, 1:]


@lru_cache(maxsize=4)
def _build_gain_function(traced: ca.Function, state_count: int) -> ca.Function:
    """(y, [neutral | low | high controls]) -> [gains | d(gains)/d(parameters)]."""
    y, u = traced.sx_in()
    controls, gains = ca.SX.sym("controls", u.numel(), 3), []
    for i in range(u.numel()):
        low, high = controls[:, 0], controls[:, 0]
        low[i], high[i] = controls[i, 1], controls[i, 2]
        gains.append(ca.sqrt(ca.sumsqr(traced.call([y, high])[0] - traced.call([y, low])[0]) + 1e-300))
    gains = ca.vertcat(*gains)
    return ca.Function("gains", [y, controls], [ca.horzcat(gains, ca.jacobian(gains, y[state_count:]))])
