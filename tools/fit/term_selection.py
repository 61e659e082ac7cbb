"""Chooses the nuisance terms that a log needs: a delay and a lag by control, a latency and a bias by output.

A term that the data do not call for only widens the intervals and absorbs the model's errors. So each must
lower the cost, and be significant by the scatter between blocks of the log.
"""

from collections.abc import Sequence

import numpy as np

from ...solver.identification.gauss_newton import invert_scaled
from ...solver.identification.intervals import BLOCK_COUNT, estimate_uncertainty, find_block_starts
from ...solver.identification.layout import Setting
from .log_predictor import LogPredictor
from .unknowns import FitOptions, Term, create_objective, get_term_value, set_term_value

_MIN_COST_GAIN = 20.0  # chi-squared with one degree of freedom: 4.5 standard deviations
_MIN_Z_SCORE = 4.0
_ITERATION_COUNT = 10

type Selection = tuple[list[Term], Setting]


def select_terms(
    predictor: LogPredictor, setting: Setting, terms: list[Term], options: FitOptions, time_scale: float
) -> Selection:
    """`terms` with those added that are significant at the noise levels of `setting`.

    `setting` must be the solution for `terms`. `time_scale` (s) is the prior's std for a new time.
    """
    scale = create_objective(predictor).compute_error_scale(setting)
    selection = terms, setting
    if proposals := _propose_terms(predictor, selection, options, scale, time_scale):
        selection = _confirm_terms(predictor, selection, proposals, scale)
    model, lag_indices = predictor.model, options.find_free_indices(predictor.model, "lag")
    lagged = {index for term in terms if term.kind == "lag" for index in term.indices}
    for delay in [term for term in selection[0] if term.kind == "delay"]:
        # At zero, a lag has the same sensitivity as a delay, so no linear test can propose it.
        lag = Term("lag", tuple(i for i in delay.indices if i in lag_indices and i not in lagged), delay.std)
        if lag.indices == delay.indices and get_term_value(model, selection[1], delay) > predictor.interval:
            selection = _confirm_terms(predictor, selection, [lag], scale)
    return selection


def _add_terms(terms: Sequence[Term], additions: Sequence[Term]) -> list[Term]:
    """An addition takes its controls out of the term that they shared."""
    for addition in additions:
        terms = [
            term._replace(indices=tuple(i for i in term.indices if i not in addition.indices))
            if term.kind == addition.kind
            else term
            for term in terms
        ] + [addition]
    return [term for term in terms if term.indices]


def _propose_terms(
    predictor: LogPredictor, selection: Selection, options: FitOptions, scale: np.ndarray, time_scale: float
) -> list[Term]:
    """Forward selection in the linearized problem, from one pass over the data."""
    model, layout, (terms, setting) = predictor.model, predictor.layout, selection
    delays = [term for term in terms if term.kind == "delay" and not options.shares_delay]
    candidates = [term._replace(indices=(i,)) for term in delays for i in term.indices]
    spreads = [
        column.std() if len(column) else 0.0 for column in predictor.split_by_output(predictor.measured)
    ]
    for kind, stds in (("latency", [time_scale] * len(spreads)), ("bias", spreads)):
        candidates += [
            Term(kind, (i,), stds[i]) for i in options.find_free_indices(model, kind) if spreads[i]
        ]
    candidates = [term for term in candidates if term[:2] not in [existing[:2] for existing in terms]]
    if not candidates:
        return []
    objective, count = create_objective(predictor, terms), layout.value_count
    columns = np.where(np.arange(layout.size) < count, np.arange(layout.size), -1)
    errors, E, _ = objective.weight_residuals(predictor.compute_residuals(setting, columns), scale)
    E = E.reshape(-1, count)
    information, gradient = E.T @ E, errors.ravel() @ E
    if not np.isfinite(information).all():
        return []

    def solve_linear(terms: Sequence[Term]) -> tuple[float, np.ndarray]:
        """The decrease in cost, and the step."""
        prior = create_objective(predictor, terms).prior
        T = (prior.columns[:count, None] == np.arange(len(prior.mean))).astype(float)
        step = invert_scaled(T.T @ information @ T + invert_scaled(prior.covariance)) @ (gradient @ T)
        return float(gradient @ T @ step), step

    proposals: list[Term] = []
    while candidates:
        current = _add_terms(terms, proposals)
        late_count, gains = sum(term.kind == "latency" for term in current), []
        for candidate in candidates:
            gain, step = solve_linear(_add_terms(current, [candidate]))
            # A latency of every output is a delay.
            is_redundant = step[-1] <= 0 or late_count + 1 >= np.count_nonzero(spreads)
            gains.append(0.0 if candidate.kind == "latency" and is_redundant else gain)
        if not max(gains) > solve_linear(current)[0] + _MIN_COST_GAIN:
            break
        proposals.append(candidates.pop(int(np.argmax(gains))))
    return proposals


def _confirm_terms(
    predictor: LogPredictor, selection: Selection, proposals: list[Term], scale: np.ndarray
) -> Selection:
    """Backward elimination in the nonlinear problem."""
    model, (terms, start) = predictor.model, selection
    initial_cost = create_objective(predictor, terms).descend(start, scale, 0)[0]
    while proposals:
        extended, setting = _add_terms(terms, proposals), start
        for lag in (term for term in proposals if term.kind == "lag"):
            half = get_term_value(model, setting, lag._replace(kind="delay")) / 2
            for term in (lag, lag._replace(kind="delay")):
                setting = set_term_value(model, setting, term, half)
        objective = create_objective(predictor, extended)
        cost, setting = objective.descend(setting, scale, _ITERATION_COUNT)
        if not cost < initial_cost - _MIN_COST_GAIN:
            break
        scores, prior_information = objective.compute_scores(setting, scale), objective.prior_information
        block_starts = find_block_starts(scores.sensitivities, prior_information, BLOCK_COUNT)
        uncertainty = estimate_uncertainty(scores, prior_information, block_starts=block_starts)
        z_scores = []
        for proposal in proposals:
            contrast = np.zeros(len(prior_information))
            contrast[len(model.parameters) + extended.index(proposal)] = 1
            if proposal.kind == "delay":  # against the delay that the other controls share
                delays = [term for term in extended if term.kind == "delay" and term != proposal]
                contrast[len(model.parameters) + extended.index(delays[0])] = -1
            variance = max(
                contrast @ uncertainty.covariance @ contrast,
                np.square(uncertainty.influences @ contrast).sum(),
            )
            z_scores.append(abs(contrast @ objective.get_unknowns(setting)) / variance**0.5)
        if min(z_scores) > _MIN_Z_SCORE:
            return extended, setting
        # Several terms can each hide the others' significance, so the clearly absent ones go first.
        cutoff = max(min(z_scores), _MIN_Z_SCORE / 2)
        proposals = [term for term, z_score in zip(proposals, z_scores, strict=True) if z_score > cutoff]
    return selection
