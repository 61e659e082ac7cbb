"""How strongly the model's outputs respond to its controls, which scales the monitor's thresholds."""

from functools import lru_cache

import casadi as ca
import numpy as np

from ...solver import Belief, Estimator, Parameter
from ...solver.estimation.filtering import copy_filter, forecast_snapshot
from .thresholds import THRESHOLDS

_RESPONSE_STEP_COUNT, _SAMPLES_PER_STEP = 10, 4
_MIN_RESPONSE_TICKS = 3
_MIN_MOTION_BANDS = 20.0
_MAX_GAIN_RATIO = 4.0
_DIFFERENCE_STDS = 0.05
_RELEVANT_RESPONSE = 0.2  # of the strongest control's


class ResponseModel:
    """Evaluated once, at the prior."""

    def __init__(self, estimator: Estimator, step: float, period: float) -> None:
        """`step` and `period` (s) are the planner's and the loop's."""
        self.model = model = estimator.model
        prior = estimator.belief()
        self._evaluate = _build_control_function(model.traced, len(model.states), model.step)
        low, high = model.finite_control_limits
        self.half_ranges = (high - low) / 2
        """Full effort, by control."""
        self.rate_responses = np.linalg.norm(self._linearize(prior.mean)[1] * self.half_ranges, axis=1)
        """By state: its rate of change under full effort."""
        self.gain_ratio = self._compute_gain_ratio(prior)
        """The largest plausible response, over the prior mean's."""

        times, responses = self._simulate_step_responses(estimator, prior, step)
        bands = THRESHOLDS.noise_band * np.array([output.noise for output in model.outputs])
        is_visible = (responses / bands).max(axis=2) >= THRESHOLDS.response_bands
        response_time = np.where(is_visible.any(axis=1), times[is_visible.argmax(axis=1)], times[-1]).max()
        self.response_time = max(float(response_time), _MIN_RESPONSE_TICKS * period, step)
        """s, of the slowest control."""
        peaks = responses.max(axis=1)
        self.max_unseen_motion = np.maximum(
            THRESHOLDS.unseen_effort_fraction * peaks.max(axis=0), _MIN_MOTION_BANDS * bands
        )
        """By output."""
        self.is_relevant = (peaks >= _RELEVANT_RESPONSE * peaks.max(axis=0)).T
        """Indexed [output, control]: whether the control moves the output."""
        self.main_outputs = (peaks / bands).argmax(axis=1)
        """By control: the output that shows its effect most clearly."""

    def compute_holding_control(self, mean: np.ndarray) -> np.ndarray:
        """The control that minimizes the rates of the states that it drives, at a belief's `mean`."""
        rates, B = self._linearize(mean)
        row_norms = np.linalg.norm(B, axis=1) + 1e-300
        is_driven, limits = row_norms > 1e-12 * row_norms.max(), self.model.control_limits
        # Rates in one unit are comparable: a tilted quadrotor must not cut thrust to stop its drift.
        units = np.array([state.unit or state.name for state in self.model.states])
        row_norms = (row_norms * (units[:, None] == units)).max(axis=1)
        correction = np.linalg.lstsq((B.T / row_norms).T[is_driven], -(rates / row_norms)[is_driven], 1e-6)[0]
        return np.clip(self.model.neutral_controls + correction, *limits)

    def compute_holding_std(self, belief: Belief) -> np.ndarray:
        """By control: the standard deviation of the holding control that the parameters cause."""
        first, holding = len(self.model.states), self.compute_holding_control(belief.mean)
        eigenvalues, axes = np.linalg.eigh(belief.covariance[first:, first:])
        variance, mean = np.zeros(len(holding)), belief.mean.copy()
        for offset in (axes * eigenvalues.clip(0) ** 0.5).T:
            mean[first:] = belief.mean[first:] + _DIFFERENCE_STDS * offset
            variance += ((self.compute_holding_control(mean) - holding) / _DIFFERENCE_STDS) ** 2
        return np.sqrt(variance)

    def _linearize(self, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """dx/dt and its Jacobian by the controls, at the control nearest zero."""
        table = self._evaluate(mean, self.model.neutral_controls).full()
        table = np.nan_to_num(table, posinf=0, neginf=0)
        return table[:, 0], table[:, 1:]

    def _compute_gain_ratio(self, prior: Belief) -> float:
        nominal, ratio = np.linalg.norm(self._linearize(prior.mean)[1], axis=1), 1.0
        for i, parameter in enumerate(self.model.parameters, len(self.model.states)):
            for offset in (-2, 2):
                mean = prior.mean.copy()
                mean[i] = np.clip(
                    mean[i] + offset * prior.covariance[i, i] ** 0.5, *get_plausible_range(parameter)
                )
                gains = np.linalg.norm(self._linearize(mean)[1], axis=1)
                ratio = max(ratio, (gains / np.where(nominal > 0, nominal, np.inf)).max())
        return min(float(ratio), _MAX_GAIN_RATIO)

    def _simulate_step_responses(
        self, estimator: Estimator, prior: Belief, step: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Times, and each output's distance from its held course, indexed [control, time, output]."""
        f, holding = copy_filter(estimator.filter), self.compute_holding_control(prior.mean)
        times = step / _SAMPLES_PER_STEP * np.arange(1, _RESPONSE_STEP_COUNT * _SAMPLES_PER_STEP + 1)
        outputs = np.zeros((1 + len(holding), len(times), len(self.model.outputs)))
        for controls, trajectory in zip(
            [holding, *(holding + np.diag(self.half_ranges))], outputs, strict=True
        ):
            snapshot = np.concatenate([np.zeros(estimator.history.belief_offset), prior.packed])
            commands = np.array([[0.0, *controls]])
            for time, row in zip(times.tolist(), trajectory, strict=True):
                forecast_snapshot(f, commands, snapshot, time)
                row[:] = f.expected[: len(row)]
        return times, np.nan_to_num(np.abs(outputs[1:] - outputs[0]), posinf=0)


def get_plausible_range(parameter: Parameter) -> tuple[float, float]:
    """In the parameter's coordinate: its prior's range, inside its limits."""
    width, center = THRESHOLDS.prior_range, parameter.to_coordinate(parameter.guess)
    low, high = center - width * parameter.coordinate_std, center + width * parameter.coordinate_std
    if parameter.coordinate == "inverse":  # where the coordinate's own range would include zero gain
        low = 1 / (parameter.guess + width * parameter.std)
    return max(low, parameter.coordinate_limits[0]), min(high, parameter.coordinate_limits[1])


@lru_cache(maxsize=4)
def _build_control_function(traced: ca.Function, state_count: int, step: float | None) -> ca.Function:
    """(y, u) -> [dx/dt | d(dx/dt)/du]."""
    y, u = traced.sx_in()
    rates = traced.call([y, u])[0]
    rates = rates if step is None else (rates - y[:state_count]) / step
    return ca.Function("control_response", [y, u], [ca.horzcat(rates, ca.jacobian(rates, u))])
