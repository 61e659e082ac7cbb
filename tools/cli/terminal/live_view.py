"""A live terminal display of a daemon's status."""

import contextlib
import math
from collections import deque

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from ....daemon.text import sanitize_text
from ...intervals import format_interval
from .status_text import Report, format_goal, format_mode, format_timing_rows, format_values

_MODE_COLORS = {
    "running": "green",
    "observing": "cyan",
    "fault": "red",
    "starting": "yellow",
    "stopping": "yellow",
}
_SPARKLINE_LEVELS = "▁▂▃▄▅▆▇█"
_BAR_WIDTH, _SPARKLINE_WIDTH = 21, 14  # characters


class LiveView:
    def __init__(self, *, on_stderr: bool) -> None:
        self._live = Live(
            console=Console(stderr=on_stderr), auto_refresh=False, transient=True, redirect_stdout=False
        )
        self._histories: dict[str, _EstimateHistory] = {}
        self._pid = 0

    def show_status(self, status: Report | str) -> None:
        """A string is shown in place of the status of an unreachable daemon."""
        self._live.start()
        renderable = (
            Text(sanitize_text(status), "yellow") if isinstance(status, str) else self.render_status(status)
        )
        self._live.update(renderable, refresh=True)

    def close(self) -> None:
        with contextlib.suppress(OSError):  # the terminal may have closed
            self._live.stop()

    def render_status(self, status: Report) -> RenderableType:
        if status["pid"] != self._pid:
            self._pid, self._histories = status["pid"], {}
        heading = Text.assemble(
            (f"{status['name']} ({status['plant']})", "bold"),
            f"  {status['time']:.1f} s  ",
            (format_mode(status), f"bold {_MODE_COLORS.get(status['mode'], '')}"),
            ("  waiting for `dualctl start`" if status["mode"] == "idle" else "", "dim"),
        )
        summary = Table.grid(padding=(0, 2))
        summary.add_column(style="dim", no_wrap=True)
        rows = [
            ("state", format_values(status["state"])),
            ("control", format_values(status["control"]) or "off"),
            ("goal", format_goal(status)),
            *format_timing_rows(status["timing"]),
        ]
        for label, text in rows:
            summary.add_row(label, Text(sanitize_text(text), no_wrap=True, overflow="ellipsis"))
        fault = [Text(sanitize_text(status["fault"]), "red")] if status["fault"] else []
        return Group(heading, *fault, "", self._render_estimates(status), "", summary)

    def _render_estimates(self, status: Report) -> Table:
        table = Table(box=None, pad_edge=False, header_style="dim")
        for title in ("parameter", "estimate (95 %)", "within widest interval", "std, log scale"):
            table.add_column(title, no_wrap=True)
        for name, estimate in (status["parameters"] | status.get("expressions", {})).items():
            row: list[str] = [name, format_interval(estimate)]
            value, std, tolerance = estimate["value"], estimate["std"], estimate["tolerance"] or math.inf
            if value is not None and std and math.isfinite(value + std):
                history = self._histories.setdefault(name, _EstimateHistory())
                history.add_estimate(value, std)
                row += [history.format_interval_bar(value, std), history.format_sparkline(tolerance)]
            meets_tolerance = status["calibrated"] or (std or 0) <= tolerance
            style = "" if tolerance == math.inf else "green" if meets_tolerance else "yellow"
            table.add_row(*(Text(sanitize_text(cell)) for cell in row), style=style)
        return table


class _EstimateHistory:
    def __init__(self) -> None:
        self._low, self._high, self._max_std = math.inf, -math.inf, 0.0
        self._stds: deque[float] = deque(maxlen=2 * _SPARKLINE_WIDTH)

    def add_estimate(self, value: float, std: float) -> None:
        self._low, self._high = min(self._low, value - 2 * std), max(self._high, value + 2 * std)
        self._max_std = max(self._max_std, std)
        self._stds.append(std)

    def format_interval_bar(self, value: float, std: float) -> str:
        span = (self._high - self._low) or 1.0
        low, middle, high = (
            round((value + multiple * std - self._low) / span * (_BAR_WIDTH - 1)) for multiple in (-2, 0, 2)
        )
        return "".join(
            "●" if index == middle else "━" if low <= index <= high else "·" for index in range(_BAR_WIDTH)
        )

    def format_sparkline(self, tolerance: float) -> str:
        """On a log scale from the largest std so far down to `tolerance`."""
        floor = min(tolerance if tolerance < math.inf else self._max_std / 50, self._max_std / 2)
        fractions = [math.log(max(std / floor, 1)) / math.log(self._max_std / floor) for std in self._stds]
        return "".join(
            _SPARKLINE_LEVELS[math.ceil(fraction * (len(_SPARKLINE_LEVELS) - 1))]
            for fraction in fractions[::-2][::-1]
        )
