"""The robot: an arm in space, a vehicle from above, or else the plane of its first two states."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from ..intervals import STDS_FOR_95
from ..plotting.chart import Chart, compute_range, format_label
from .description import Frame, Obstacle
from .kinematics import compute_origins, get_frames, measure_reaches
from .run_charts import RunCharts
from .timeline import Window

_UNIT_CIRCLE = np.array([function(np.linspace(0, 2 * np.pi, 49)) for function in (np.cos, np.sin)])
_UNIT_SQUARE = np.array([[-1, 1, 1, -1, -1], [-1, -1, 1, 1, -1]]) / 2
_HEADING_NAMES = ("heading", "yaw", "theta")
_ELLIPSE_COUNT, _TRAIL_POINT_COUNT = 6, 1000
_MIN_TRAIL_SECONDS = 60.0
_MIN_PLANE_SPAN = 0.1  # m


def build_robot_chart(run: RunCharts) -> Chart:
    description = run.description
    parameters = {name: run.values["parameters", name] for name in description.parameters}
    if frames := get_frames(description, parameters):
        return _build_arm_chart(run, frames)
    names = description.task.position[:2]
    if all(name in description.states or name in description.expressions for name in names):
        return _build_top_chart(run, names)
    return _build_plane_chart(run, "Phase plane", (list(description.states) * 2)[:2], run.window)


def _build_plane_chart(run: RunCharts, title: str, names: Sequence[str], trail: Window) -> Chart:
    state_names, plan = list(run.description.states), run.plan
    variables = run.description.states | run.description.expressions
    columns = [("state" if name in state_names else "expressions", name) for name in names]
    x_label, y_label = (format_label(name, variables[name].unit) for name in names)
    chart = Chart(title, x_label=x_label, y_label=y_label)
    chart.add_line("path", *(trail[column].last for column in columns))
    chart.add_line("robot", *([run.values[column]] for column in columns))
    goal = [[run.values["goal", name]] for name in names]
    if plan and set(names) <= set(state_names):
        indices = [state_names.index(name) for name in names]
        chart.add_line("plan", *plan.states[indices])
        chart.add_line("goal", *plan.targets[indices])
        goal = plan.targets[indices, -1:]
        for knot in np.linspace(0, len(plan.times) - 1, _ELLIPSE_COUNT + 1).astype(int)[1:]:
            radii = STDS_FOR_95 * plan.stds[indices, knot, None]
            chart.add_line("plan_interval", *(plan.states[indices, knot, None] + radii * _UNIT_CIRCLE))
    chart.add_line("goal_point", *goal)
    _fit_plane_ranges(chart)
    return chart


def _build_top_chart(run: RunCharts, names: Sequence[str]) -> Chart:
    start_time = max(min(run.start_time, run.time - _MIN_TRAIL_SECONDS), run.history.start_time)
    trail = run.history.select_window(start_time, run.time, _TRAIL_POINT_COUNT)
    description, chart = run.description, _build_plane_chart(run, "From above", names, trail)
    chart.projection, task = "plane", description.task
    for obstacle in task.obstacles:
        outline = (
            _UNIT_SQUARE * np.c_[obstacle.size[:2]]
            if obstacle.size
            else _UNIT_CIRCLE * (obstacle.radius or 0)
        )
        chart.add_line("obstacle", *(np.c_[obstacle.center[:2]] + outline))
    position = chart.layers["robot"]
    if task.fence:
        # Before a start, the fence is drawn where that start would put it.
        center = np.array([[description.fence_center.get(name)] for name in names], dtype=float)
        chart.add_line("fence", *(np.where(np.isnan(center), position, center) + task.fence * _UNIT_CIRCLE))
    x_limits, y_limits = (
        (description.states | description.expressions)[name].finite_limits for name in names
    )
    _fit_plane_ranges(chart, x_limits, y_limits, _MIN_PLANE_SPAN)
    span = max(high - low for low, high in (chart.x_range, chart.y_range))
    # Equal scales widen one of the ranges, so the limits extend beyond both.
    for limit in x_limits:
        chart.add_line("limit", (limit, limit), np.add(chart.y_range, (-3 * span, 3 * span)))
    for limit in y_limits:
        chart.add_line("limit", np.add(chart.x_range, (-3 * span, 3 * span)), (limit, limit))
    for name in [name for name in _HEADING_NAMES if name in description.states][:1]:
        heading = run.values["state", name]
        chart.add_line(
            "heading", *(position + np.outer((np.cos(heading), np.sin(heading)), (0, 0.07 * span)))
        )
    return chart


def _fit_plane_ranges(
    chart: Chart, x_limits: Sequence[float] = (), y_limits: Sequence[float] = (), min_span: float = 0.0
) -> None:
    points = np.hstack([*chart.layers.values(), chart.layers["robot"] + (-min_span / 2, min_span / 2)])
    chart.x_range, chart.y_range = (
        compute_range(points[0], limits=x_limits),
        compute_range(points[1], limits=y_limits),
    )


def _build_arm_chart(run: RunCharts, frames: Sequence[Frame]) -> Chart:
    chart, names, plan = Chart("Arm", x_label="", projection="space"), run.description.states, run.plan
    reaches = measure_reaches(frames)
    tip_index, reach = int(reaches.argmax()), float(np.nan_to_num(reaches.max())) or 1.0

    def add_pose(layer: str, origins: np.ndarray) -> None:
        for index, frame in enumerate(frames):
            chart.add_line(layer, *origins[[frame.parent, index]].T)

    states = {name: np.array([run.values["state", name]]) for name in names}
    origins = compute_origins(frames, states)[:, 0]
    add_pose("links", origins)
    chart.add_line("joints", *origins[[index for index, frame in enumerate(frames) if frame.state]].T)
    past_states = {name: run.window["state", name].last for name in names}
    chart.add_line("path", *compute_origins(frames, past_states)[tip_index].T)
    goals = {name: np.array([goal]) for name in names if math.isfinite(goal := run.values["goal", name])}
    if goals:
        add_pose("goal_pose", compute_origins(frames, states | goals)[:, 0])
    if plan:
        planned_origins = compute_origins(frames, dict(zip(names, plan.states, strict=True)))
        add_pose("plan_pose", planned_origins[:, -1])
        chart.add_line("plan", *planned_origins[tip_index].T)
    for obstacle in run.description.task.obstacles:
        _add_wireframe(chart, obstacle)
    spacing = min(
        (factor * 10 ** math.floor(math.log10(reach / 5)) for factor in (1, 2, 5, 10)),
        key=lambda size: abs(size - reach / 5),
    )
    for offset in spacing * np.arange(-3, 4):
        chart.add_line("ground", (offset, offset), (-3 * spacing, 3 * spacing), (0, 0))
        chart.add_line("ground", (-3 * spacing, 3 * spacing), (offset, offset), (0, 0))
    chart.note = f"grid {spacing:g} m, at z = 0"
    heights = np.concatenate([points[2] for points in chart.layers.values()])
    low, high = compute_range(heights, (-0.25 * reach, 0.25 * reach))
    # Rounded outwards, so that the scale does not change with every motion.
    chart.y_range = spacing * math.floor(low / spacing), spacing * math.ceil(high / spacing)
    chart.x_range = -0.85 * reach, 0.85 * reach
    return chart


def _add_wireframe(chart: Chart, obstacle: Obstacle) -> None:
    """Three rings of a sphere, or the edges of a box. A 2D obstacle is not drawn."""
    if len(obstacle.center) == 3 and len(obstacle.size or obstacle.center) == 3:
        outline, sides = (_UNIT_SQUARE, (-0.5, 0.5)) if obstacle.size else (_UNIT_CIRCLE, (0.0,))
        scale = np.c_[obstacle.size or [obstacle.radius or 0] * 3]
        for axis, side in itertools.product(range(3), sides):
            chart.add_line(
                "obstacle_edges", *(np.c_[obstacle.center] + scale * np.insert(outline, axis, side, axis=0))
            )
