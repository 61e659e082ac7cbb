"""Plots of evaluated controllers, after Figs. 1 and 2 of Petrik and Kyrki."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from ...solver.training import Evaluation, ModelTask

_CASE_COUNT, _PATH_COUNT, _ARROW_COUNT, _BIN_COUNT = 3, 8, 250, 14
_DPI = 80


def plot_paths(task: ModelTask, evaluations: Mapping[str, Evaluation]) -> Figure:
    """A column of paths for each controller, in a few cases; below them, the return of every case."""
    label, values = _get_case_values(task, next(iter(evaluations.values())))
    order = np.argsort(values)
    plotted_cases = [part[len(part) // 2] for part in np.array_split(order, min(_CASE_COUNT, len(order)))]
    figure = Figure(
        (max(6, 2.5 * len(evaluations)), 2.2 * len(plotted_cases) + 2.8), _DPI, layout="constrained"
    )
    rows = figure.add_gridspec(2, height_ratios=[2.2 * len(plotted_cases), 2.8])
    top, bottom = figure.add_subfigure(rows[0]), figure.add_subfigure(rows[1])
    grid = top.subplots(len(plotted_cases), len(evaluations), sharex="col", sharey="col", squeeze=False)
    returns = bottom.subplots()
    for column, (name, evaluation) in enumerate(evaluations.items()):
        offsets, color = evaluation.runs.offsets, f"C{column}"
        by_case = offsets.reshape(evaluation.cases, -1, *offsets.shape[1:])
        for axes, case in zip(grid[:, column], plotted_cases, strict=True):
            _draw_paths(axes, task, by_case[case, :_PATH_COUNT], color)
            axes.set_title(f"{name}, {label.split()[0]} = {values[case]:.2g}", fontsize="medium")
        returns.plot(values[order], -evaluation.case_returns[order], ".-", color=color, label=name)
    states = _select_plotted_states(task)
    top.supxlabel(_format_label(task, states[0]) if len(states) == 2 else "time (s)", fontsize="medium")
    top.supylabel(_format_label(task, states[-1]), fontsize="medium")
    returns.set(xlabel=label, ylabel="cost (minus the return)", yscale="log")
    returns.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    returns.yaxis.set_major_formatter("{x:g}")
    returns.yaxis.set_minor_formatter("")
    returns.grid(alpha=0.3)
    returns.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


def plot_first_actions(task: ModelTask, evaluations: Mapping[str, Evaluation]) -> Figure:
    """What a controller does at the first step, before it has a history."""
    figure = Figure((10, 4), _DPI, layout="constrained")
    field, sizes = figure.subplots(1, 2)
    name = "history" if "history" in evaluations else next(iter(evaluations))
    runs = evaluations[name].runs
    starts, actions = runs.offsets[:_ARROW_COUNT, 0], runs.actions[:_ARROW_COUNT, 0]
    color = f"C{list(evaluations).index(name)}"
    states, controls = _select_plotted_states(task), list(task.model.control_names)
    if len(states) == 2 and actions.shape[1] > 1:
        field.quiver(*starts[:, states].T, *actions[:, :2].T, color=color, angles="xy")
        field.set(
            title=f"{name}: first ({controls[0]}, {controls[1]})", ylabel=_format_label(task, states[1])
        )
    else:
        field.plot(starts[:, states[0]], actions[:, 0], ".", color=color)
        field.set(title=f"{name}: first action", ylabel=controls[0])
    field.set_xlabel(_format_label(task, states[0]))
    for name, evaluation in evaluations.items():
        sizes.plot(*compute_first_action_sizes(task, evaluation), ".-", label=name)
    sizes.set(xlabel="distance from the goal", ylabel="mean size of the first action")
    sizes.set(xlim=(0, None), ylim=(0, None))
    sizes.grid(alpha=0.3)
    sizes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


def compute_first_action_sizes(task: ModelTask, evaluation: Evaluation) -> tuple[np.ndarray, np.ndarray]:
    """In equal bins of the start's distance from the goal: its mean, and the first action's mean size."""
    distances = task.compute_distance(evaluation.runs.offsets[:, 0])
    sizes = np.linalg.norm(evaluation.runs.actions[:, 0], axis=1)
    counts, *sums = (
        np.histogram(distances, _BIN_COUNT, weights=weights)[0] for weights in (None, distances, sizes)
    )
    return sums[0][counts > 0] / counts[counts > 0], sums[1][counts > 0] / counts[counts > 0]


def _draw_paths(axes: Axes, task: ModelTask, paths: np.ndarray, color: str) -> None:
    states = _select_plotted_states(task)
    vertical = paths[..., states[-1]].T
    if len(states) == 2:
        horizontal = paths[..., states[0]].T
        axes.plot(0, 0, "k+", markersize=10, zorder=3)
    else:
        horizontal = np.broadcast_to(task.step * np.arange(task.steps + 1)[:, None], vertical.shape)
    axes.plot(horizontal, vertical, color=color, linewidth=0.9)
    axes.plot(horizontal[0], vertical[0], "o", color=color, markersize=4)


def _select_plotted_states(task: ModelTask) -> list[int]:
    """The one or two states with the largest weights in the reward."""
    return sorted(np.argsort(-task.weights, kind="stable")[:2].tolist())


def _format_label(task: ModelTask, index: int) -> str:
    state = task.model.states[index]
    return f"{state.name} from goal" + f" ({state.unit})" * bool(state.unit)


def _get_case_values(task: ModelTask, evaluation: Evaluation) -> tuple[str, np.ndarray]:
    """A name for the cases and its value in each: the first circle's angle, else the first parameter."""
    coordinates = evaluation.runs.parameters.reshape(evaluation.cases, -1, task.parameters)[:, 0]
    if task.spec.circles:
        cosine, sine = (task.model.parameter_names.index(name) for name in task.spec.circles[0])
        return "angle (rad)", np.arctan2(coordinates[:, sine], coordinates[:, cosine])
    first = task.model.parameters[0]
    return first.name + f" ({first.unit})" * bool(first.unit), first.from_coordinate(coordinates[:, 0])
