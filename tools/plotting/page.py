"""A self-contained HTML page with no script. Jinja escapes all text."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Literal, NamedTuple

import jinja2

from .chart import STYLES, Chart
from .drawing import list_legend_layers, render_svg

type Level = Literal["", "good", "warning", "bad"]

_CHART_WIDTH, _WIDE_CHART_WIDTH = 4.0, 6.0  # inches


class Cell(NamedTuple):
    text: str
    level: Level = ""


class Table(NamedTuple):
    headings: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]


@dataclass(frozen=True)
class PageSection:
    heading: str
    paragraphs: Sequence[str] = ()
    table: Table | None = None
    charts: Sequence[Chart] = ()
    has_wide_charts: bool = False
    code: str = ""


def render_page(title: str, subtitle: str, verdict: Cell, sections: Sequence[PageSection]) -> str:
    def encode_chart(chart: Chart, is_wide: bool) -> str:
        return base64.b64encode(render_svg(chart, _WIDE_CHART_WIDTH if is_wide else _CHART_WIDTH)).decode()

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    template = environment.from_string(files(__package__).joinpath("page.html").read_text())
    page = template.render(
        title=title,
        subtitle=subtitle,
        verdict=verdict,
        sections=sections,
        styles=STYLES,
        encode_chart=encode_chart,
        list_legend_layers=list_legend_layers,
    )
    return page.encode(errors="replace").decode()  # a path that is not UTF-8 holds surrogates
