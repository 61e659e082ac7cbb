"""Reads a daemon recording as a log."""

from pathlib import Path

import numpy as np

from ...config import InputError
from .columns import TIME, ColumnRequest, Table
lazy from ...daemon.recording.format import TICK
lazy from ...daemon.recording.reader import Recording, translate_format_errors


def read_recording(path: Path, request: ColumnRequest) -> Table:
    """The measurements at their capture times, and the controls as they were applied."""
    recording = Recording(path)
    with translate_format_errors(path):
        model = recording.header["model"]
        headers = [TIME, *model["controls"], *model["outputs"]]
        ticks = (message for topic, message in recording.messages() if topic == TICK)
        rows = [
            [row.get(name) for name in headers]
            for tick in ticks
            for row in tick["applied"] + tick["measured"]
        ]
        table = np.array(rows, dtype=float)
    if not rows:
        raise InputError(f"{path}: the file holds no measurement; give the run's previous file")
    table = table[np.argsort(table[:, 0], kind="stable")]
    indices = request.without_indices().locate_columns(path, headers)
    columns = {
        name: table[:, index] * request.get_scale_factor(path, name, headers[index])
        for name, index in indices.items()
    }
    return Table(columns, np.arange(1, len(table) + 1))
