"""`dualctl report`: plots a recorded run and summarizes it."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...config import InputError
from ..new_files import find_unused_path, require_image_path, write_new_file
from .recorded_run import RecordedRun
lazy from .plot import draw_report
lazy from .run_page import render_run_page

_PAGE_SUFFIX = ".html"


def write_report(paths: Sequence[Path], output_path: Path, *, with_page: bool = False) -> dict[str, Any]:
    """Writes an image or a page to `output_path`, or to the next unused name. Returns a summary.

    `with_page` adds the page beside an image.
    """
    require_image_path(output_path)
    if not paths:
        raise InputError(f"{output_path}: nothing was recorded, so there is nothing to draw")
    run, output_path = RecordedRun(paths), find_unused_path(output_path, *[_PAGE_SUFFIX] * with_page)
    page_path = output_path.with_suffix(_PAGE_SUFFIX) if with_page else None
    if output_path.suffix.lower() == _PAGE_SUFFIX:
        page_path = output_path
    else:
        draw_report(run, content := io.BytesIO(), output_path.suffix[1:].lower())
        write_new_file(output_path, content.getvalue())
    if page_path:
        write_new_file(page_path, render_run_page(run))
    history = run.history
    values, parameters = history.get_values(history.end_time), history.get_description(0.0).parameters
    return {
        "name": run.name,
        "parameters": {
            name: {"value": values["parameters", name], "std": values["std", name], "unit": variable.unit}
            for name, variable in parameters.items()
        },
        "ticks": int(values["loop", "ticks"]),
        "missed": int(values["loop", "missed"]),
        "from": history.start_time,
        "to": history.end_time,
        "finished": run.is_finished,
        "events": [event._asdict() for event in history.events],
        "plot": str(output_path),
        "page": page_path and str(page_path),
    }
