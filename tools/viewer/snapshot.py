"""What the page shows at one time: text, and the charts of each section."""

import base64
import dataclasses
import math
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from ..plotting.chart import Chart
from ..report.history import RunHistory
from ..report.recorded_run import RecordedRun
from ..report.robot_chart import build_robot_chart
from ..report.run_charts import RunCharts
from .live_source import LiveSource

_POINT_COUNT, _MAX_EVENT_COUNT = 400, 40
_MIN_PROBING_SHARE = 0.01
_DEFAULT_REMEDY = "Correct the cause, then press Reset and Start."
_REMEDY_BY_CAUSE = {
    "limit": "Move the robot back inside, or widen the state's limits. Then press Reset and Start.",
    "fence": "Move the robot back, or raise task.fence. Reset and Start then center the fence on the robot.",
}


class TimeWindows(NamedTuple):
    """Seconds of the past that the charts show."""

    signals: float
    parameters: float


class Snapshot(NamedTuple):
    fields: dict[str, Any]
    sections: dict[str, list[Chart]]

    def encode(self, visible_keys: Collection[str]) -> dict[str, Any]:
        """Only the charts in `visible_keys` get their points, so a large model costs no more bandwidth."""
        sections = {
            section: [
                _encode_chart(chart, f"{section}-{index}", visible_keys) for index, chart in enumerate(charts)
            ]
            for section, charts in self.sections.items()
        }
        return self.fields | {"sections": sections}


def build_live_snapshot(source: LiveSource, windows: TimeWindows) -> Snapshot:
    with source.lock:
        history, status = source.history, source.status
        fields = {"is_live": True, "stale": source.explain_staleness(), "revision": source.revision}
        if status is None or history is None:
            return Snapshot(fields, {})
        fields |= {"name": status["name"], "plant": status["plant"], "pid": status["pid"]}
        if not history.has_ticks:
            return Snapshot(fields, {})
        snapshot = _build_snapshot(history, history.end_time, windows, dict(status))
    timing = status["timing"]
    scheduler = f"SCHED_FIFO {timing['fifo_priority']}" if timing["fifo_priority"] else "no SCHED_FIFO"
    fields["timing"] = (
        f"{1 / status['period']:.4g} Hz, {scheduler}. "
        f"{timing['ticks']:,} ticks, {timing['missed']:,} missed, "
        f"{timing['fallbacks']:,} fallbacks. 99 % woke within {timing['late_us']['p99']:,.0f} us, "
        f"and sent their controls {timing['response_us']['p99']:,.0f} us later."
    )
    return snapshot._replace(fields=snapshot.fields | fields)


def build_recorded_snapshot(run: RecordedRun, time: float, windows: TimeWindows) -> Snapshot:
    history = run.history
    snapshot = _build_snapshot(history, min(max(time, history.start_time), history.end_time), windows, {})
    fields = {
        "is_live": False,
        "name": run.name,
        "plant": run.plant,
        "range": [history.start_time, history.end_time],
    }
    return snapshot._replace(fields=snapshot.fields | fields)


def _build_snapshot(
    history: RunHistory, time: float, windows: TimeWindows, status: dict[str, Any]
) -> Snapshot:
    """`status` supplies the fault and the mismatch if they began before the view did."""
    charts, mode = RunCharts(history, time, windows.signals, _POINT_COUNT), history.get_mode(time)

    def get_reason(kind: str) -> str:
        event = history.find_last_event(kind, time)
        return event.message if event else status.get(kind) or "the reason precedes this data"

    fault = get_reason("fault") if mode == "fault" else None
    fields = {
        "time": time,
        "mode": mode,
        "calibrated": charts.values["loop", "calibrated"] == 1,
        "fault": fault
        and {"text": fault, "remedy": _REMEDY_BY_CAUSE.get(fault.partition(":")[0], _DEFAULT_REMEDY)},
        "mismatch": get_reason("mismatch") if charts.values["loop", "mismatch"] == 1 else None,
        "timing": charts.describe_timing(),
        "probing": _describe_probing(charts, mode),
        "events": [event._asdict() for event in reversed(history.list_events(time)[-_MAX_EVENT_COUNT:])],
    }
    parameter_charts = charts.build_parameter_charts(windows.parameters)
    main_charts = [chart for chart in parameter_charts if chart.level]  # those with a tolerance
    sections = {
        "robot": [build_robot_chart(charts)],
        "parameters": main_charts or parameter_charts,
        "others": [chart for chart in parameter_charts if main_charts and not chart.level],
        "states": charts.build_state_charts(),
        "controls": charts.build_control_charts(),
        "loop": [charts.build_probing_chart(), charts.build_timing_chart()],
    }
    return Snapshot(fields, sections)


def _describe_probing(charts: RunCharts, mode: str) -> dict[str, Any]:
    if charts.plan is None:
        return {
            "text": "No plan is available." if mode == "running" else "The robot is not running.",
            "shares": [],
        }
    total_share = charts.plan.probing_share
    share_text = f"{100 * total_share:.0f} %" if total_share >= _MIN_PROBING_SHARE else "Under 1 %"
    shares = sorted(charts.plan.probing_for.items(), key=lambda item: -item[1])
    if not any(share for _, share in shares):
        return {"text": "Not probing: the plan serves the task alone.", "shares": []}
    return {
        "text": f"{share_text} of the planned effort is probing, for:",
        "shares": [item for item in shares if item[1] >= _MIN_PROBING_SHARE][:6],
    }


def _encode_chart(chart: Chart, key: str, visible_keys: Collection[str]) -> dict[str, Any]:
    fields = {field.name: getattr(chart, field.name) for field in dataclasses.fields(chart)}
    layers = {name: points for name, points in chart.layers.items() if np.isfinite(points[1]).any()}
    is_visible = key in visible_keys and all(map(math.isfinite, (*chart.x_range, *chart.y_range)))
    return fields | {
        "key": key,
        "layer_names": list(layers),
        "layers": {name: list(map(_encode_array, points)) for name, points in layers.items()}
        if is_visible
        else None,
    }


def _encode_array(values: np.ndarray) -> str:
    """Unlike JSON numbers, this keeps NaN."""
    return base64.b64encode(values.astype("<f8").tobytes()).decode()
