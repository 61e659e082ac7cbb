"""The time charts of a run as of one time, for the view and the report."""

import math

import numpy as np

from ..intervals import STDS_FOR_95, format_interval
from ..plotting.chart import Chart, Range, compute_range, format_label
from .description import Variable
from .history import RunHistory
from .timeline import Signal, Window

_LAYER_BY_EVENT_KIND = {
    "calibrated": "calibrated",
    "change": "change",
    "reopen": "change",
    "mismatch": "mismatch",
    "fault": "fault",
}
_MAX_MARKED_EVENTS = 40
_ZOOM_FACTOR = 4.0  # times the current interval


class RunCharts:
    def __init__(self, history: RunHistory, time: float, window_seconds: float, point_count: int) -> None:
        """The charts show the `window_seconds` before `time`, in at most about `point_count` points."""
        self.history, self.time, self._point_count = history, time, point_count
        self.description, self.values = history.get_description(time), history.get_values(time)
        self.plan = history.get_plan(time) if math.isfinite(window_seconds) else None
        self.start_time = start_time = max(history.start_time, time - window_seconds)
        self.window = history.select_window(start_time, time, point_count)
        self._past_range = start_time, max(time, start_time + 1e-3)
        # The knots lie on a fixed grid, so the plan's end moves in steps. Its length does not.
        lookahead = float(np.diff(self.plan.times).max() * (len(self.plan.times) - 1)) if self.plan else 0.0
        self._x_range = start_time, self._past_range[1] + lookahead
        marked_events = [event for event in history.list_events(time) if event.kind in _LAYER_BY_EVENT_KIND]
        self._marked_events = marked_events[-_MAX_MARKED_EVENTS:]

    def build_parameter_charts(self, window_seconds: float = math.inf) -> list[Chart]:
        """They have a window of their own, which leaves out the wait before the first start."""
        history, time = self.history, self.time
        first_time = history.first_active_time if history.first_active_time < time else history.start_time
        start_time = max(first_time, time - window_seconds)
        window, x_range = (
            history.select_window(start_time, time, self._point_count),
            (start_time, max(time, start_time + 1e-3)),
        )
        return [
            self._build_parameter_chart(*item, window, x_range)
            for item in self.description.parameters.items()
        ]

    def build_state_charts(self) -> list[Chart]:
        """Those of the expressions follow."""
        charts, plan = [], self.plan
        for index, (name, variable) in enumerate(self.description.states.items()):
            chart = self._start_signal_chart("state", name, variable)
            if plan:
                states, half_widths = plan.states[index], STDS_FOR_95 * plan.stds[index]
                chart.add_line("plan", plan.times, states)
                chart.add_band("plan_interval", plan.times, states - half_widths, states + half_widths)
                chart.add_line("goal", plan.times, plan.targets[index])
            charts.append(self._finish_signal_chart(chart, variable))
        for name, variable in self.description.expressions.items():
            chart = self._start_signal_chart("expressions", name, variable)
            values, stds = (self.window[key, name].last for key in ("expressions", "expression_std"))
            chart.add_band(
                "interval", self.window.times, values - STDS_FOR_95 * stds, values + STDS_FOR_95 * stds
            )
            charts.append(self._finish_signal_chart(chart, variable))
        return charts

    def build_control_charts(self) -> list[Chart]:
        charts, plan = [], self.plan
        for index, (name, variable) in enumerate(self.description.controls.items()):
            chart = self._start_signal_chart("control", name, variable)
            if plan:
                chart.add_line("plan", plan.times.repeat(2)[1:-1], plan.controls[index].repeat(2))
            charts.append(self._finish_signal_chart(chart, variable))
        return charts

    def build_innovation_charts(self) -> list[Chart]:
        charts = []
        for name in self.description.outputs:
            chart = Chart(name, x_range=self._past_range)
            self._add_signal(chart, self.window["surprise", name], skip_gaps=True)
            chart.y_range = compute_range(*(points[1] for points in chart.layers.values()), (-3, 3))
            charts.append(self._mark_events(chart))
        return charts

    def build_probing_chart(self) -> Chart:
        chart = Chart("Probing", x_range=self._past_range, y_range=(-5, 105), y_label="% of effort")
        chart.add_line("value", self.window.times, 100 * self.window["loop", "probing_share"].last)
        return self._mark_events(chart)

    def build_timing_chart(self) -> Chart:
        times, lateness = self.window.times, np.fmax(self.window["loop", "late_us"].high, 1)
        has_missed, worst = self.window["loop", "new_missed"].high > 0, float(lateness.max(initial=1))
        chart = Chart("Wake-up lateness", f"at most {worst:,.0f} us", x_range=self._past_range, y_label="us")
        chart.y_range, chart.projection = (0.7, max(150, 2 * min(worst, 1e12))), "log"
        chart.add_line("error", times, lateness)
        chart.add_line("missed", times[has_missed], lateness[has_missed])
        return chart

    def describe_timing(self) -> str:
        ticks, missed, fallbacks = (self.values["loop", name] for name in ("ticks", "missed", "fallbacks"))
        missed_text = f"{missed:,.0f} missed ({missed / (ticks + missed):.2%})"
        return f"{ticks:,.0f} ticks, {missed_text}, {fallbacks:,.0f} fallbacks."

    def _build_parameter_chart(self, name: str, variable: Variable, window: Window, x_range: Range) -> Chart:
        value, std, tolerance = self.values["parameters", name], self.values["std", name], variable.tolerance
        times, values = window.times, window["parameters", name].last
        half_widths = STDS_FOR_95 * window["std", name].last
        caption = format_interval({"value": value, "std": std, "unit": variable.unit})
        chart = Chart(name, caption, x_range=x_range)
        chart.add_band("interval", times, values - half_widths, values + half_widths)
        chart.add_line("value", times, values)
        tolerance = tolerance if tolerance and math.isfinite(tolerance) else 0.0
        if tolerance:
            chart.level = "good" if std <= tolerance else "warning"
            chart.note = (
                f"std {std:.2g} {'meets' if std <= tolerance else 'exceeds'} tolerance {tolerance:.2g}"
            )
        # On the scale of the first interval, the last would be thinner than a line.
        is_narrow = half_widths <= _ZOOM_FACTOR * STDS_FOR_95 * std
        zoom = np.fmin(_ZOOM_FACTOR * STDS_FOR_95 * std, np.fmax.reduce(half_widths, initial=0))
        half_range = np.fmax(zoom, 1.2 * STDS_FOR_95 * tolerance)
        chart.y_range = compute_range(values[is_narrow], (value - half_range, value + half_range))
        if tolerance:
            chart.add_horizontal_lines("tolerance", value + STDS_FOR_95 * tolerance * np.array([-1, 1]))
        chart.add_horizontal_lines("truth", [self.history.truths.get(name, math.nan)])
        return self._mark_events(chart)

    def _start_signal_chart(self, group: str, name: str, variable: Variable) -> Chart:
        value, goal, notes = self.values[group, name], math.nan, []
        caption = f"{value:z.4g}" if math.isfinite(value) else "no value"
        chart = Chart(format_label(name, variable.unit), caption, x_range=self._x_range)
        self._add_signal(chart, self.window[group, name])
        if group != "control":
            chart.add_line("goal", self.window.times, self.window["goal", name].last)
            goal = self.values["goal", name]
        if math.isfinite(goal):
            notes.append(f"goal {goal:z.4g}")
        if variable.finite_limits:
            low, high = (
                default if limit is None else limit
                for limit, default in zip(variable.limits, (-math.inf, math.inf), strict=True)
            )
            notes.append(f"limits {low:.4g} to {high:.4g}")
        if variable.tolerance:
            notes.append(f"tolerance {variable.tolerance:.2g}")
        chart.note = ", ".join(notes)
        return chart

    def _finish_signal_chart(self, chart: Chart, variable: Variable) -> Chart:
        layers = "value", "envelope", "goal", "plan", "plan_interval"
        chart.fit_y_range(*layers, limits=variable.finite_limits)
        chart.add_horizontal_lines("limit", variable.finite_limits)
        if self.plan:
            chart.add_vertical_line("now", self.time)
        return self._mark_events(chart)

    def _add_signal(self, chart: Chart, signal: Signal, *, skip_gaps: bool = False) -> None:
        times, selection = self.window.times, np.isfinite(signal.last) if skip_gaps else slice(None)
        chart.add_line("error" if skip_gaps else "value", times[selection], signal.last[selection])
        if (signal.low < signal.high).any():
            chart.add_band("envelope", times, signal.low, signal.high)

    def _mark_events(self, chart: Chart) -> Chart:
        for event in self._marked_events:
            chart.add_vertical_line(_LAYER_BY_EVENT_KIND[event.kind], event.time)
        return chart
