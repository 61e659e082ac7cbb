"""Explains why the filter's belief stopped being finite."""

import numpy as np

from ..identification.linearization import find_non_finite_result
from .history import TIME, History


def describe_divergence(history: History, index: int) -> str:
    """For a divergence at row `index`."""
    model, last_belief = history.model, history.get_belief(history.get_snapshot(index))
    controls = history.commands[np.searchsorted(history.commands[:, 0], history.rows[index, TIME]) - 1, 1:]
    predicted_mean = history.get_belief(history.get_snapshot(index + 1)).mean
    cause = find_non_finite_result(model, last_belief.mean, controls)
    if not cause and np.isfinite(predicted_mean).all():
        cause = find_non_finite_result(model, predicted_mean, controls)
    states = ", ".join(f"{name} = {value:.4g}" for name, value in last_belief.state.items())
    return (
        f"{cause or 'the model or its derivative gives NaN or infinity'} near {states}; look for "
        "a division by zero or the root of a negative number, or limit the states and parameters"
    )
