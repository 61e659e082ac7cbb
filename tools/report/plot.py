"""Draws a recorded run as one image."""

import math
import textwrap
from typing import BinaryIO

from ..plotting.drawing import draw_sheet
from .recorded_run import RecordedRun
from .robot_chart import build_robot_chart
from .run_charts import RunCharts

_COLUMN_COUNT, _POINT_COUNT = 3, 1500
_MAX_CHART_COUNT, _MAX_LISTED_EVENTS = 18, 12


def draw_report(run: RecordedRun, file: BinaryIO, image_format: str) -> None:
    charts = RunCharts(run.history, run.history.end_time, math.inf, _POINT_COUNT)
    sections = {
        "Parameters": charts.build_parameter_charts(),
        "States": charts.build_state_charts(),
        "Controls": charts.build_control_charts(),
        "Innovations, in standard deviations": charts.build_innovation_charts(),
        "Run": [build_robot_chart(charts), charts.build_probing_chart(), charts.build_timing_chart()],
    }
    shown_sections = {
        heading + f" (the first {_MAX_CHART_COUNT})" * (len(group) > _MAX_CHART_COUNT): group[
            :_MAX_CHART_COUNT
        ]
        for heading, group in sections.items()
    }
    lines = [
        f"{event.time:9.2f} s  {textwrap.shorten(f'{event.kind}: {event.message}', 160)}"
        for event in run.history.select_events(_MAX_LISTED_EVENTS)
    ]
    title = f"{run.name} ({run.plant}): estimates with their 95 % intervals"
    draw_sheet(file, image_format, title, shown_sections, _COLUMN_COUNT, lines)
