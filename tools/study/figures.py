"""From trials to the metrics that compare methods."""

from collections.abc import Sequence

import numpy as np

from ..intervals import STDS_FOR_95
from .trials import Trial

_DIVERGED_ERROR = 1e3  # relative error


def compute_final_errors(trials: Sequence[Trial]) -> tuple[np.ndarray, np.ndarray]:
    """Each trial's last errors and stds, relative to the true values; absolute where one is zero."""
    values, stds, truths = np.array([trial[:3] for trial in trials])[:, :, -1].swapaxes(0, 1)
    scale = np.where(truths == 0, 1.0, np.abs(truths))
    return (values - truths) / scale, stds / scale


def compute_metrics(trials: Sequence[Trial]) -> dict[str, float]:
    """A run that diverged counts as a relative error of 1000, and as outside its interval."""
    errors, stds = compute_final_errors(trials)
    worst_errors, worst_stds = (
        np.nan_to_num(np.abs(values).max(axis=1), nan=_DIVERGED_ERROR, posinf=_DIVERGED_ERROR)
        for values in (errors, stds)
    )
    costs = np.array([trial.task_cost for trial in trials])
    costs = costs[np.isfinite(costs)]
    return {
        "median_error": float(np.median(worst_errors)),
        "worst_error": float(worst_errors.max()),
        "median_std": float(np.median(worst_stds)),
        "coverage": float(np.mean(np.abs(errors) <= STDS_FOR_95 * stds)),
        "task_cost": float(costs.mean()) if len(costs) else np.finfo(float).max,
        "diverged": int(np.sum(~np.isfinite(errors + stds).all(axis=1))),
        "faults": sum(trial.faulted for trial in trials),
        "runs": len(trials),
    }
