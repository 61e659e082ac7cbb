"""The HTML report of a recorded run."""

import math
import time

import numpy as np

from ...solver import Estimate
from ..plotting.assessment import (
    build_correlation_section,
    build_estimate_table,
    build_prediction_charts,
    build_residual_section,
)
from ..plotting.page import Cell, Level, PageSection, Table, render_page
from .recorded_run import RecordedRun
from .robot_chart import build_robot_chart
from .run_charts import RunCharts

_POINT_COUNT, _MAX_LISTED_EVENTS = 1000, 200
_LEVEL_BY_EVENT_KIND: dict[str, Level] = {
    "fault": "bad",
    "mismatch": "warning",
    "change": "warning",
    "calibrated": "good",
}


def render_run_page(run: RecordedRun) -> str:
    history = run.history
    charts = RunCharts(history, history.end_time, math.inf, _POINT_COUNT)
    parameters, values = charts.description.parameters, charts.values
    estimates = {
        name: Estimate(values["parameters", name], values["std", name], variable.unit)
        for name, variable in parameters.items()
    }
    table = build_estimate_table(
        estimates, {name: variable.tolerance for name, variable in parameters.items()}
    )
    nuisance_lines = [
        f"{kind.replace('_', ' ')}: " + ", ".join(f"{name} {value:.3g}" for name, value in terms.items())
        for kind, terms in run.nuisance.items()
    ]
    mismatch = history.find_last_event("mismatch", math.inf)
    sections = [
        PageSection(
            "Parameters",
            [],
            table,
            charts.build_parameter_charts(),
        ),
        build_correlation_section(list(parameters), run.covariance),
        _build_prediction_section(charts),
        build_residual_section(run.residuals, mismatch and f"at {mismatch.time:.1f} s, {mismatch.message}"),
        PageSection("Nuisance terms", ["In SI units.", *nuisance_lines] if nuisance_lines else ["None."]),
        PageSection(
            "Robot", charts=[build_robot_chart(charts), charts.build_probing_chart()], has_wide_charts=True
        ),
        PageSection("States", charts=charts.build_state_charts()),
        PageSection(
            "Controls",
            ["dualctl only observed: these are the controls that the robot reported."] * run.is_observing,
            charts=charts.build_control_charts(),
        ),
        _build_event_section(run),
        PageSection(
            "Timing", [charts.describe_timing()], charts=[charts.build_timing_chart()], has_wide_charts=True
        ),
        PageSection(
            "Config", ["At the start of the recording. Events list later changes."], code=run.config_text
        ),
    ]
    date = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(run.unix_start_time))
    subtitle = (
        f"Run of {date} ({run.plant}), from {history.start_time:.1f} to {history.end_time:.1f} s. "
        f"Recorded in {', '.join(path.name for path in run.paths)}."
        + " The recording is unfinished."
        * (not run.is_finished)
    )
    return render_page(f"{run.name}: calibration report", subtitle, _describe_verdict(charts), sections)


def _describe_verdict(charts: RunCharts) -> Cell:
    history, values = charts.history, charts.values
    mismatch, fault = (history.find_last_event(kind, math.inf) for kind in ("mismatch", "fault"))
    unmet_names = [
        name
        for name, variable in charts.description.parameters.items()
        if not values["std", name] <= (variable.tolerance or math.inf)
    ]
    if values["loop", "mismatch"] == 1:
        verdict = Cell(
            f"The model does not match the robot{f': {mismatch.message}' if mismatch else ''}.", "bad"
        )
    elif values["loop", "calibrated"] == 1:
        verdict = Cell("Calibrated: every tolerance is met.", "good")
    elif unmet_names:
        verdict = Cell(f"Not calibrated: the tolerance is not met for {', '.join(unmet_names)}.", "warning")
    else:
        verdict = Cell("Not calibrated: no validated estimate has met every tolerance.", "warning")
    if fault:
        text = f"{verdict.text} A fault stopped the robot at {fault.time:.1f} s: {fault.message}."
        verdict = Cell(text, "bad" if verdict.level == "bad" else "warning")
    return verdict


def _build_prediction_section(charts: RunCharts) -> PageSection:
    window, pairs, has_predictions = charts.window, [], False
    for name, variable in charts.description.outputs.items():
        measured, predicted = (window[key, name].last for key in ("measurement", "prediction"))
        is_measured, has_predictions = np.isfinite(measured), has_predictions or np.isfinite(predicted).any()
        signals = window.times[is_measured], measured[is_measured], predicted[is_measured]
        pairs += build_prediction_charts(name, variable.unit, *signals)
    text = "Each sample against the filter's one-step prediction. `dualctl fit` predicts further ahead."
    if not has_predictions:
        text, pairs[1::2] = (
            "This recording has no predictions. The right column shows their errors, in standard deviations.",
            charts.build_innovation_charts(),
        )
    return PageSection("Prediction against measurement", [text], charts=pairs, has_wide_charts=True)


def _build_event_section(run: RecordedRun) -> PageSection:
    events, total_count = run.history.select_events(_MAX_LISTED_EVENTS), len(run.history.events)
    rows = [
        [f"{event.time:.2f}", Cell(event.kind, _LEVEL_BY_EVENT_KIND.get(event.kind, "")), event.message]
        for event in events
    ]
    paragraphs = [f"{len(events)} of {total_count:,} are listed."] * (len(events) < total_count)
    return PageSection("Events", paragraphs, Table(["time (s)", "kind", "message"], rows))
