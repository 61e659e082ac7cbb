"""Maps a log's columns to a model's variables, and converts their units."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from ...config import InputError
from ...config.loading import suggest_name

TIME = "time"
MAX_ROWS = 2_000_000
ARBITRARY_UNIT = "a.u."
"""A variable in this unit takes a column's numbers as they are."""
_TIME_HEADERS = ("time", "t", "timestamp")
_UNIT_PATTERN = re.compile(r"(.*?)\s*[(\[]([^()\[\]]*)[)\]]")
_UNIT_FACTORS = {
    "s": {
        "s": 1,
        "sec": 1,
        "second": 1,
        "ms": 1e-3,
        "us": 1e-6,
        "\u03bcs": 1e-6,
        "ns": 1e-9,
        "min": 60,
        "h": 3600,
    },
    "m": {"m": 1, "meter": 1, "metre": 1, "cm": 1e-2, "centimeter": 1e-2, "mm": 1e-3, "millimeter": 1e-3},
    "rad": {"rad": 1, "radian": 1, "rev": math.tau} | dict.fromkeys(("deg", "degree", "°"), math.pi / 180),
    "rad/s": {"rad/s": 1, "deg/s": math.pi / 180, "°/s": math.pi / 180, "rpm": math.tau / 60},
    "m/s": {"m/s": 1, "cm/s": 1e-2, "mm/s": 1e-3},
    "a": {"a": 1, "ma": 1e-3},
}
_UNITS = {unit: (base, factor) for base, factors in _UNIT_FACTORS.items() for unit, factor in factors.items()}


class MissingColumnError(InputError):
    """A file, or a sheet, lacks the columns of a log."""


class Table(NamedTuple):
    """A reader's result: columns by variable name, in the model's units, with NaN for an empty cell."""

    columns: dict[str, np.ndarray]
    line_numbers: np.ndarray
    """Each row's line number in the file, for error messages."""
    notes: Sequence[str] = ()
    """What the reader chose or left out, for the user."""
    dropout_count: int = 0
    """Rows left out because a tracker had lost its target."""
    row_name: str = "line"
    origin: str = ""
    """In a bag, the topic."""


@dataclass(frozen=True)
class ColumnRequest:
    """The columns to read from each log."""

    units: Mapping[str, str]
    """The model's unit by name, `time` included."""
    headers: Mapping[str, str]
    scales: Mapping[str, float | str]
    body: str | None = None
    """The rigid body to take from a motion-capture export."""
    up: Literal["y", "z"] | None = None
    """That export's vertical axis. None infers it."""
    period: float | None = None
    """Seconds between the rows of a file with no time column."""
    sheet: str | None = None
    topics: Sequence[str] = ()
    """Of a bag: those to prefer."""
    controls: Collection[str] = ()
    """The names that are controls. The others, `time` apart, are outputs."""
    quaternions: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By quaternion: the names of its outputs, w first."""

    def __post_init__(self) -> None:
        for option, names in (("--column", self.headers), ("--scale", self.scales)):
            for name in names:
                if name not in self.units:
                    raise InputError(
                        f"{option} {name}: not time, a control or an output; {suggest_name(name, self.units)}"
                    )
        for name, scale in self.scales.items():
            factor = _get_conversion_factor(scale, self.units[name]) if isinstance(scale, str) else scale
            if not factor:
                raise InputError(
                    f"--scale {name}={scale}: give the non-zero factor that turns the log's numbers into "
                    f"{self.units[name] or 'the unit of the model'}, or a unit such as deg, mm or ms"
                )

    @property
    def has_indices(self) -> bool:
        return any(map(str.isdecimal, self.headers.values()))

    def without_indices(self) -> ColumnRequest:
        """For a file whose columns are derived. The indices are meant for the other files of the run."""
        return replace(
            self, headers={name: text for name, text in self.headers.items() if not text.isdecimal()}
        )

    def get_standard_name(self, name: str) -> str:
        """`name` as a pose calls it. The model's only quaternion is the pose's orientation."""
        if len(self.quaternions) == 1 and name in next(iter(self.quaternions.values())):
            return f"orientation{name[-2:]}"
        return name

    def find_named_columns(self, name: str, headers: Sequence[str]) -> list[int]:
        """The columns that match best: exactly, else apart from letter case and a unit in brackets."""
        default = _TIME_HEADERS if name == TIME else (name, self.get_standard_name(name))
        # Files of one run may have different time headers.
        accepted_headers = (
            (self.headers[name], *(default if name == TIME else ())) if name in self.headers else default
        )
        for target in accepted_headers:
            for normalize in (
                str.strip,
                _normalize_header,
                lambda header: _normalize_header(split_unit(header)[0]),
            ):
                matches = [
                    index for index, header in enumerate(headers) if normalize(header) == normalize(target)
                ]
                # If the model has both q and Q, neither matches the other's column.
                matches = [
                    index
                    for index in matches
                    if headers[index] == target or not self._names_other_variable(headers[index], name)
                ]
                if matches:
                    return matches
        return []

    def locate_columns(self, path: Path, headers: Sequence[str]) -> dict[str, int]:
        indices = {}
        for name in self.units:
            matches, target = self.find_named_columns(name, headers), self.headers.get(name, "")
            if target.isdecimal() and target not in headers:
                matches = [int(target) - 1] * (0 < int(target) <= len(headers))
            if len(matches) > 1:
                raise InputError(
                    f"{path}: columns {matches[0] + 1} and {matches[1] + 1} could both be {name}; rename one"
                )
            indices |= dict.fromkeys([name] * len(matches), *matches[:1])
        if not indices.keys() - {TIME}:
            raise MissingColumnError(
                f"{path}: no column is named {', '.join(name for name in self.units if name != TIME)}; "
                f"it has {', '.join(headers[:30])[:400]}. Say which is which with --column NAME=HEADER"
            )
        if TIME not in indices and (self.period is None or TIME in self.headers):
            raise MissingColumnError(
                f"{path}: no column {self.headers.get(TIME, 't or time')}; it has "
                f"{', '.join(headers[:30])[:400]}. "
                "Give --column time=HEADER, or the sample period with --period"
            )
        return indices

    def get_scale_factor(self, path: Path, name: str, header: str) -> float:
        """The factor that converts the column to the model's unit."""
        scale = self.scales.get(name, split_unit(header)[1])
        if not isinstance(scale, str):
            return scale
        factor = _get_conversion_factor(scale, self.units[name]) if scale else 1.0
        if self.units[name] == ARBITRARY_UNIT:
            return 1.0
        if factor is None:
            raise InputError(
                f"{path}: the column {header} is in {scale}, but the model has {name} in "
                f"{self.units[name] or 'no stated unit'}. Give --scale {name}=FACTOR (1 if they agree)"
            )
        return factor

    def get_si_factor(self, name: str) -> float:
        """The factor that converts a value in SI units to the model's unit."""
        return 1 / _parse_unit(self.units[name])[1]

    def _names_other_variable(self, header: str, name: str) -> bool:
        return header != name and header in self.units and header not in self.headers


def split_unit(header: str) -> tuple[str, str]:
    """("angle", "deg") from "angle (deg)" or "angle [deg]". A number in brackets is an index, not a unit."""
    match = _UNIT_PATTERN.fullmatch(header.strip()) if len(header) < 200 else None
    return (match[1], match[2]) if match and not match[2].isdigit() else (header, "")


def _normalize_header(header: str) -> str:
    return "_".join(header.casefold().replace("-", " ").split())


def _parse_unit(unit: str) -> tuple[str, float]:
    """The SI unit, and the factor that converts to it. An unknown unit stands for itself."""
    symbol = re.sub(r"[\s*.·^-]", "", unit)
    return _UNITS.get(symbol.casefold()) or _UNITS.get(symbol.casefold().removesuffix("s"), (symbol, 1))


def _get_conversion_factor(source: str, target: str) -> float | None:
    (source_base, source_factor), (target_base, target_factor) = _parse_unit(source), _parse_unit(target)
    return source_factor / target_factor if source_base.casefold() == target_base.casefold() else None
