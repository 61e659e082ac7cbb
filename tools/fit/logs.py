"""The logs of one fit, read and cut into segments."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...config import InputError
from ...config.schema import Config
from ...solver import Model
from ..logs.clocks import Clock, apply_clocks, find_clocks
from ..logs.runs import read_runs
from .presets.hooks import repair_segments
from .segments import cut_segments

_RESIDUAL_FIELD_COUNT = 3
MAX_RESIDUALS = 100_000_000
"""Maximum element count of one pass's residual array, which bounds memory use."""


class Logs:
    def __init__(self, config: Config, model: Model, paths: Sequence[Path], *, separate_runs: bool) -> None:
        if config.fit.align and separate_runs:
            raise InputError(
                "--align joins the files of one run, and --runs makes each its own; give only one"
            )
        self._config = config
        self._model, self._runs = model, read_runs(paths, config, model, separate=separate_runs)
        streams = [stream for run in self._runs for stream in run.streams]
        self.dropout_count = sum(stream.dropout_count for stream in streams)
        self.reader_notes = [note for stream in streams for note in stream.notes]
        if config.fit.align and not model.controls:
            raise InputError("--align matches motion to the controls, and the model has none; leave it out")
        self.clocks = find_clocks(self._runs[0], model) if config.fit.align else {}
        output_streams = [
            stream for stream in self._runs[0].streams if stream.signals.keys() & set(model.output_names)
        ]
        self.is_clock_free = len(output_streams) == len(self.clocks)
        """No output shares the controls' clock, so the clock offset and rate can be estimated."""
        self._cut_segments()
        row_count = sum(len(segment.samples) for segment in self.segments)
        max_row_count = MAX_RESIDUALS // (
            len(model.outputs) * (_RESIDUAL_FIELD_COUNT + len(model.parameters))
        )
        if max(row_count, *(len(segment.commands) for segment in self.segments)) > max_row_count:
            raise InputError(
                f"{paths[0]}: with this model the logs may hold {max_row_count:,} rows; fit a part of them"
            )

    def correct_clocks(self, delay: float, stretch: float) -> None:
        """Absorb `delay` (s) and `stretch` into the measurement clocks, which leaves the controls none."""
        middle_time = self.segments[0].origin + self.segments[0].middle_time
        self.clocks = {
            path: Clock(
                middle_time + (start - middle_time - delay) / (1 + stretch),
                rate / (1 + stretch),
            )
            for path, (start, rate) in self.clocks.items()
        }
        self._cut_segments()

    def describe_issues(self) -> list[str]:
        notes = self.reader_notes + self._repair_notes
        if self.dropout_count:
            notes.append(f"Left out {self.dropout_count:,} rows in which the tracker had lost its target.")
        for control in self._model.controls:
            values = np.concatenate([run.get_signal(control.name).values for run in self._runs])
            low, high = control.limits
            if values.min() < low - 0.1 * (high - low) or values.max() > high + 0.1 * (high - low):
                notes.append(
                    f"{control.name} runs from {values.min():.4g} to {values.max():.4g}, past its limits. "
                    "Check its unit, and that the log holds what was applied."
                )
        if (gap_count := len(self.segments) - len(self._runs)) > 0:
            notes.append(f"The state was re-estimated after {gap_count} gap{'s' * (gap_count > 1)}.")
        if self.clocks and not self.is_clock_free:
            notes.append(
                "The clocks are matched only roughly. For a close match, log the controls on their own."
            )
        return notes

    def _cut_segments(self) -> None:
        runs = [apply_clocks(run, self.clocks) for run in self._runs]
        segments, self.spike_count = cut_segments(runs, self._model)
        pose_origin = " ".join(stream.origins.get("x", "") for stream in runs[0].streams)
        self.segments, self._repair_notes, self.misfits = repair_segments(
            self._config, self._model, segments, pose_origin
        )
