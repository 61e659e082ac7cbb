"""Draws charts with matplotlib."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, BinaryIO

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from ...daemon.text import sanitize_text
from .chart import STYLES, Chart, project_points

_POINTS_PER_PIXEL = 0.75
_ROW_HEIGHT, _LINE_HEIGHT = 2.1, 0.17  # inches
_SETTINGS: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-4, 6),
    "axes.grid": True,
    "grid.color": "#eceef1",
    "axes.axisbelow": True,
}


def draw_sheet(
    file: BinaryIO,
    image_format: str,
    title: str,
    sections: Mapping[str, Sequence[Chart]],
    column_count: int,
    footer_lines: Sequence[str] = (),
) -> None:
    """One image, 14 inches wide, with a grid of charts for each section."""
    sections = {heading: charts for heading, charts in sections.items() if charts}
    title = textwrap.fill(textwrap.shorten(sanitize_text(title), 280), 140)
    row_counts = [math.ceil(len(charts) / column_count) for charts in sections.values()]
    heights = [0.4 + _ROW_HEIGHT * count for count in row_counts] + [0.1 + _LINE_HEIGHT * len(footer_lines)]
    with matplotlib.rc_context(_SETTINGS):
        figure = Figure(figsize=(14, 0.5 + sum(heights)), layout="constrained")
        figure.suptitle(title, fontsize=12)
        *panels, footer = figure.subfigures(len(heights), height_ratios=heights, squeeze=False).ravel()
        for panel, row_count, (heading, charts) in zip(panels, row_counts, sections.items(), strict=True):
            labels = ", ".join(STYLES[layer].label for layer in list_legend_layers(charts))
            panel.suptitle(sanitize_text(heading), x=0.005, ha="left", fontweight="bold")
            grid, handles = (
                panel.subplots(row_count, min(column_count, len(charts)), squeeze=False).ravel(),
                {},
            )
            for axes, chart in zip(grid, charts, strict=False):
                handles |= _draw_chart(axes, chart)
                lines = f"{chart.title}: {chart.caption}".removesuffix(": "), chart.note
                text = "\n".join(textwrap.shorten(line, 190 // column_count) for line in lines if line)
                axes.set_title(sanitize_text(text), loc="left", fontsize=9)
            for axes in grid[len(charts) :]:
                axes.remove()
            if labels:
                panel.legend(
                    handles.values(), handles, loc="upper right", ncols=8, frameon=False, borderpad=0
                )
        footer.text(0.01, 1, sanitize_text("\n".join(footer_lines)), va="top", family="monospace")
        _save_figure(figure, file, format=image_format, dpi=100)


def render_svg(chart: Chart, width: float) -> bytes:
    """Without the title, caption and legend. `width` is in inches."""
    height, content = 3.6 if chart.projection in ("plane", "space") else 2.0, io.BytesIO()
    with matplotlib.rc_context(_SETTINGS | {"svg.fonttype": "none"}):
        figure = Figure(figsize=(width, height), layout="constrained")
        _draw_chart(figure.subplots(), chart)
        _save_figure(
            figure, content, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    return content.getvalue()


def list_legend_layers(charts: Iterable[Chart]) -> list[str]:
    """The labelled layers that hold a point, one for each label."""
    used_layers = {
        layer for chart in charts for layer, points in chart.layers.items() if np.isfinite(points[1]).any()
    }
    return list(
        {
            style.label: layer for layer, style in STYLES.items() if style.label and layer in used_layers
        }.values()
    )


def _save_figure(figure: Figure, file: BinaryIO, **options: Any) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(file, **options)


def _draw_chart(axes: Any, chart: Chart) -> dict[str, Any]:
    """Returns the legend's artists by label."""
    handles = {}
    for layer, style in STYLES.items():
        if layer not in chart.layers or not np.isfinite(chart.layers[layer][1]).any():
            continue
        points = project_points(chart.layers[layer]) if chart.projection == "space" else chart.layers[layer]
        options, width = {"color": style.color, "alpha": style.alpha}, _POINTS_PER_PIXEL * style.width
        if style.kind == "area":
            polygons = np.split(points, np.flatnonzero(np.isnan(points[0])), axis=1)
            artists = [
                axes.fill(*part[:, np.isfinite(part[0])], linewidth=0, **options)[0] for part in polygons
            ]
        elif style.kind == "points":
            artists = axes.plot(*points, "o", markersize=width, **options)
        else:
            linestyle = (0, style.dash) if style.dash else "-"
            artists = axes.plot(*points, linewidth=width, linestyle=linestyle, **options)
        handles[style.label] = artists[0]
    axes.set(xlabel=sanitize_text(chart.x_label), ylabel=sanitize_text(chart.y_label))
    if chart.projection == "log":
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
    if chart.projection in ("plane", "space"):
        axes.ignore_existing_data_limits = True
        axes.update_datalim(np.transpose([chart.x_range, chart.y_range]))
        axes.set_aspect("equal", adjustable="datalim")
        axes.margins(0)
        axes.axis(chart.projection == "plane")
    else:
        axes.set(xlim=chart.x_range, ylim=chart.y_range)
    return {label: artist for label, artist in handles.items() if label}
