"""Global search for a starting point, since the delay and some parameters have local minima."""

import numpy as np

from ...solver.identification.layout import Setting
from ..logs.clocks import find_response_lag
from ..logs.streams import Signal
from .log_predictor import LogPredictor
from .unknowns import Term, create_objective, set_term_value

_DRAW_COUNT, _DESCENT_COUNT = 40, 6
_GRID_RATIO, _MAX_GRID_SIZE = 1.4, 24
_MAX_DELAY_FRACTION = 0.5  # of a run's duration
_COST_TOLERANCE = 0.1  # of the costs' range, within which the shortest delay wins


def search_parameters(predictor: LogPredictor, setting: Setting) -> Setting:
    """Descend from `setting` and from the best random draws. Ties go to the fit nearest the guess."""
    objective = create_objective(predictor)
    _, mean, covariance, low, high = objective.prior
    std, offsets = (
        np.sqrt(covariance.diagonal()),
        np.random.default_rng(0).uniform(-1, 1, (_DRAW_COUNT, len(mean))),
    )
    radii = np.minimum(std, 0.8 * np.where(offsets > 0, high - mean, mean - low))
    draws = [objective.set_unknowns(setting, draw) for draw in mean + offsets * radii]
    scale = np.ones(len(predictor.model.outputs))
    draws.sort(key=lambda draw: objective.descend(draw, scale, 0)[0])
    # The noise is only roughly known, so the errors' scale is taken where they are smallest.
    starts = [objective.descend(start, scale, 4) for start in (setting, *draws[:_DESCENT_COUNT])]
    scale = objective.compute_error_scale(min(starts, key=lambda result: result[0])[1])
    results = [objective.descend(start, scale, 4) for _, start in starts]
    results.sort(key=lambda result: float(np.linalg.norm((objective.get_unknowns(result[1]) - mean) / std)))
    return results[_find_first_near_minimum(predictor, [cost for cost, _ in results], 0.0)][1]


def find_response_lags(predictor: LogPredictor) -> np.ndarray:
    """By control: the lag (s) at which it correlates best with the outputs, in the longest run."""
    run_index = max(predictor.log_segments, key=lambda segment: len(segment.samples)).run_index
    segments = [segment for segment in predictor.log_segments if segment.run_index == run_index]
    samples, commands = np.concatenate([segment.samples for segment in segments]), segments[0].commands
    outputs = [Signal(*samples[np.isfinite(samples[:, j])][:, [0, j]].T) for j in range(1, samples.shape[1])]
    controls = [Signal(commands[:, 0], column) for column in commands.T[1:]]
    outputs = [signal for signal in outputs if len(signal.times) > 1]
    return np.array([find_response_lag(signal, outputs, _MAX_DELAY_FRACTION) for signal in controls])


def search_delay(
    predictor: LogPredictor, setting: Setting, term: Term, response_lags: np.ndarray, *, either_sign: bool
) -> tuple[float, Setting]:
    """The delay of `term`, and the parameters that go with it.

    A geometric grid spans the data's time scales. It can step over the narrow minimum that a quickly changing
    command leaves, so the `response_lags` are tried too. The shortest delay wins a tie, because a periodic
    command fits equally well a period later.
    """
    max_delay = _MAX_DELAY_FRACTION * 2 * max(segment.middle_time for segment in predictor.log_segments)
    step = predictor.interval
    size = int(np.clip(np.log(max(max_delay / step, 1)) / np.log(_GRID_RATIO), 1, _MAX_GRID_SIZE))
    grid = step * np.unique(np.round(np.geomspace(1, max(max_delay / step, 1), size)))
    negative = -grid[(grid < 2.5 * step) | (either_sign & (grid < max_delay / 10))]
    peaks = [lag - step * count for lag in response_lags[list(term.indices)] for count in (0, 1, 3)]
    delays = np.unique(step * np.round(np.concatenate([[0], grid, negative, np.clip(peaks, 0, None)]) / step))

    objective = create_objective(predictor)
    setting = objective.solve(setting, 4)
    scale = objective.compute_error_scale(setting)
    results = [
        objective.descend(set_term_value(predictor.model, setting, term, delay), scale, 2) for delay in delays
    ]
    costs = np.array([np.inf, *(cost for cost, _ in results), np.inf])
    is_minimum = (costs[1:-1] <= costs[:-2]) & (costs[1:-1] <= costs[2:])
    minima = sorted(np.flatnonzero(is_minimum), key=lambda index: abs(delays[index]))
    finite_costs = costs[np.isfinite(costs)]
    margin = _COST_TOLERANCE * np.ptp(finite_costs) if len(finite_costs) else 0.0
    best = minima[_find_first_near_minimum(predictor, [results[index][0] for index in minima], margin)]
    return float(delays[best]), results[best][1]


def _find_first_near_minimum(predictor: LogPredictor, costs: list[float], margin: float) -> int:
    margin = max(10 + 0.01 * predictor.present.sum(), margin)
    return int(np.argmax(np.array(costs) <= min(costs) + margin))
