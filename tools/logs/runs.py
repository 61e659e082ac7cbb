"""Combines the files of one run into signals on one clock."""

from collections.abc import Collection, Sequence
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...config import InputError
from ...config.schema import Config
from ...solver import Model
from .columns import TIME, ColumnRequest
from .streams import Signal, Stream, read_stream


class Run(NamedTuple):
    streams: list[Stream]
    """The first one holds a control, and its clock is the run's."""

    @property
    def label(self) -> str:
        return " + ".join(stream.path.name for stream in self.streams)

    @property
    def start(self) -> float:
        return min(stream.start for stream in self.streams)

    def get_signal(self, name: str) -> Signal:
        parts = [stream.signals[name] for stream in self.streams if name in stream.signals]
        parts.sort(key=lambda part: part.times[0])
        return Signal(*map(np.concatenate, zip(Signal(np.empty(0), np.empty(0)), *parts, strict=True)))


def read_runs(paths: Sequence[Path], config: Config, model: Model, *, separate: bool) -> list[Run]:
    request = ColumnRequest(
        {TIME: "s"} | {stream.name: stream.unit for stream in (*model.controls, *model.outputs)},
        config.fit.columns,
        config.fit.scales,
        config.mocap.body if "body" in config.mocap.model_fields_set else None,
        up=config.mocap.up if "up" in config.mocap.model_fields_set else None,
        period=config.fit.period,
        sheet=config.fit.sheet,
        topics=config.fit.topics,
        controls=model.control_names,
        quaternions={name: model.output_names[part] for name, part in model.output_quaternions.items()},
    )
    optional = [name for name, section in config.outputs.items() if section.optional]
    streams = [read_stream(path, request) for path in paths]
    runs = []
    for group in [[stream] for stream in streams] if separate else [streams]:
        _reject_overlap(group)
        _require_columns(group, model, request, optional)
        runs.append(
            Run(sorted(group, key=lambda stream: stream.signals.keys().isdisjoint(model.control_names)))
        )
    return runs


def _reject_overlap(streams: Sequence[Stream]) -> None:
    for first, second in combinations(streams, 2):
        shared_names = [name for name in first.signals if name in second.signals]
        if shared_names and first.start < second.end and second.start < first.end:
            raise InputError(
                f"{first.path} and {second.path} both hold {', '.join(shared_names)} for the same times. "
                "If they are separate runs of one robot, give --runs"
            )


def _require_columns(
    streams: Sequence[Stream], model: Model, request: ColumnRequest, optional: Collection[str]
) -> None:
    logged_names = {name for stream in streams for name in stream.signals}
    for name in (*model.control_names, *model.output_names):
        if name not in logged_names and (name not in optional or logged_names.isdisjoint(model.output_names)):
            for stream in streams:
                if name in stream.hints:
                    raise InputError(f"{stream.path}: {stream.hints[name]}")
            hint = f"Name its column with --column {name}=HEADER"
            if name in model.output_names and not logged_names.isdisjoint(model.output_names):
                hint += f", or go without it: --set outputs.{name}.optional=true"
            raise InputError(
                f"{', '.join(str(stream.path) for stream in streams)}: no column "
                f"{request.headers.get(name, name)} with numbers in it. {hint}"
            )
