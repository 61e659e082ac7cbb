"""A study's plots."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...solver import Model
from .figures import compute_metrics
from .trials import Trial

_BAND_98 = (1, 50, 99)  # percentiles


def save_plots(
    directory: Path, model: Model, step: float, results: Mapping[str, Sequence[Trial]], prior_count: int
) -> None:
    with (
        rc_context({"text.parse_math": False, "axes.formatter.use_mathtext": False}),
        np.errstate(all="ignore"),
    ):
        plot_comparison(step, results).savefig(directory / "comparison.png", dpi=100)
        for method, trials in results.items():
            _plot_convergence(model, step, method, trials, prior_count).savefig(
                directory / f"{method}.png", dpi=90
            )


def plot_comparison(step: float, results: Mapping[str, Sequence[Trial]]) -> Figure:
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    over_time, against_cost = figure.subplots(1, 2, sharey=True)
    for method, trials in results.items():
        relative = np.array(
            [(trial.stds / np.where(trial.truths, abs(trial.truths), 1)).max(axis=1) for trial in trials]
        )
        median = np.median(np.nan_to_num(100 * relative, nan=np.inf), axis=0)
        (line,) = over_time.plot(
            step * np.arange(len(median)), median, label=method, lw=2.5 if method == "replanning" else 1.2
        )
        against_cost.plot(
            compute_metrics(trials)["task_cost"],
            median[-1],
            "o",
            color=line.get_color(),
            label=method,
            alpha=0.8,
        )
    over_time.set(xlabel="time (s)", ylabel="worst parameter's std (%), median", yscale="log")
    against_cost.set(xlabel="task cost: lower left is better", xscale="log")
    figure.legend(*over_time.get_legend_handles_labels(), loc="outside right center")
    for axes in (over_time, against_cost):
        _use_plain_ticks(axes)
    return figure


def _plot_convergence(
    model: Model, step: float, method: str, trials: Sequence[Trial], prior_count: int
) -> Figure:
    """Like the paper's Figs. 3 to 5: a colour for each first guess."""
    count = len(model.parameters)
    figure = Figure(figsize=(10, 0.8 + 2.4 * count))
    figure.subplots_adjust(
        wspace=0.3,
        left=0.09,
        right=0.98,
        bottom=0.5 / figure.get_figheight(),
        top=1 - 0.5 / figure.get_figheight(),
    )
    figure.suptitle(
        f"{method}: median, and the band that holds 98 % of runs", y=1 - 0.1 / figure.get_figheight()
    )
    values, stds, truths = (np.array([trial[field] for trial in trials]) for field in range(3))
    times = step * np.arange(values.shape[1])
    for i, (left, right) in enumerate(figure.subplots(count, 2, sharex=True, squeeze=False)):
        name, unit, truth = model.parameters[i].name, model.parameters[i].unit, truths[0, 0, i]
        shared_truth = bool((truths[:, 0, i] == truth).all())
        plotted = values[..., i] - (0 if shared_truth else truths[..., i])
        for guess, (estimates, deviations) in enumerate(
            zip(np.split(plotted, prior_count), np.split(stds[..., i], prior_count), strict=True)
        ):
            _plot_band(left, times, estimates, f"C{guess}")
            _plot_band(right, times, deviations, f"C{guess}")
        center = truth if shared_truth else 0
        left.axhline(center, color="black", lw=0.8, ls="--")
        half_range = 1.2 * np.nanpercentile(np.abs(plotted[:, [0, -1]] - center), 90) or 1.0
        suffix = f" ({unit})" if unit else ""
        left.set(
            ylabel=f"{name}{'' if shared_truth else ' - truth'}{suffix}",
            ylim=(center - half_range, center + half_range),
        )
        right.set(ylabel=f"std{suffix}", yscale="log")
        _use_plain_ticks(right)
    for axes in figure.axes[-2:]:
        axes.set_xlabel("time (s)")
    return figure


def _plot_band(axes: Axes, times: np.ndarray, runs: np.ndarray, color: str) -> None:
    finite = runs[(np.abs(runs) < 1e12).all(axis=1)]
    if len(finite):
        low, median, high = np.percentile(finite, _BAND_98, axis=0)
        axes.fill_between(times, low, high, color=color, alpha=0.18, lw=0)
        axes.plot(times, median, color=color)


def _use_plain_ticks(axes: Axes) -> None:
    """Log ticks are mathtext by default, which is off so that users' names stay text."""
    axes.grid(alpha=0.3)
    for axis in (axes.xaxis, axes.yaxis):
        if axis.get_scale() == "log":
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter("")
