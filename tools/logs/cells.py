"""The rows of a delimited text file, and the numbers in them."""

import csv
import re
from collections.abc import Collection
from pathlib import Path

import numpy as np
import polars as pl

from ...config import InputError

SEPARATORS = ",;\t| "
_MISSING_VALUES = ["", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "-"]
_DECIMAL_COMMA = r"^[-+]?\d*,\d+([eE][-+]?\d+)?$"
_THOUSANDS_COMMA = r"^[-+]?[1-9]\d{0,2},\d{3}$"
_SPREADSHEET_ERROR = r"^#(N/A|[A-Z/0]+[!?])$"  # not a comment
_ISO_TIME = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d"


def is_numeric_cell(text: str) -> bool:
    """Whether `text` is a number, a time stamp or a missing value."""
    is_number = re.fullmatch(r"[-+\u2212]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?", text) or re.match(
        _ISO_TIME, text
    )
    return bool(is_number) or text.lower() in _MISSING_VALUES


def split_cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        return line.split()
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


class Cells:
    """Selected columns of the rows below a header, as text."""

    def __init__(
        self,
        path: Path,
        body: str,
        separator: str,
        first_line: int,
        column_count: int,
        column_indices: Collection[int],
        *,
        is_untimed: bool = False,
    ) -> None:
        """`body` starts at line `first_line` of the file, whose header has `column_count` columns.

        In a file that `is_untimed` a row is a sample period, so it is kept if any of its cells is filled.
        """
        self._path = path
        last_row = body[body.rfind("\n") + 1 :]
        if last_row.count(separator) < column_count - 1:  # the logger was stopped in the middle of a row
            body = body.removesuffix(last_row)
        # The synthetic header has a spare column, which detects rows with too many cells.
        header = separator.join(map(str, range(column_count + 1)))
        try:
            frame = pl.read_csv(
                f"{header}\n{body}".encode(),
                separator=separator,
                columns=sorted({0, *(range(column_count) if is_untimed else column_indices), column_count}),
                infer_schema=False,
                truncate_ragged_lines=True,
            )
        except pl.exceptions.PolarsError:
            raise InputError(f'{path}: a quotation mark (") is not closed; close or remove it') from None
        self._frame = (
            frame.with_columns(pl.all().str.strip_chars().fill_null(""))
            .with_row_index("line", first_line)
            .filter(~pl.col("0").str.starts_with("#") | pl.col("0").str.contains(_SPREADSHEET_ERROR))
            .filter(pl.any_horizontal(pl.exclude("line") != ""))
        )
        overlong_rows = self._frame.filter(pl.col(str(column_count)) != "")
        if len(overlong_rows):
            raise InputError(
                f"{path}, line {overlong_rows['line'][0]}: more cells than the header's {column_count}. "
                "If the numbers have decimal commas, save with semicolons between the cells"
            )
        text = pl.concat([self._frame[str(index)] for index in column_indices])
        commas = text.filter(text.str.contains(",", literal=True))
        # 1,234 is ambiguous; 0,5 or 1,2345 anywhere in the file identifies a decimal comma.
        self._decimal_comma = (
            commas.str.contains(_DECIMAL_COMMA) & ~commas.str.contains(_THOUSANDS_COMMA)
        ).any()

    @property
    def line_numbers(self) -> np.ndarray:
        return self._frame["line"].to_numpy()

    def drop_rows_with(self, column: int, text: str) -> None:
        self._frame = self._frame.filter(pl.col(str(column)) != text)

    def has_dates(self, column: int) -> bool:
        return self._frame[str(column)].head(10).str.contains(_ISO_TIME).any()

    def parse_dates(self, column: int, header: str) -> np.ndarray:
        """Unix seconds from ISO 8601 text."""
        text = self._frame[str(column)].str.replace(" ", "T").str.replace("Z$", "+00:00")
        local, zoned = (
            text.str.to_datetime(f"%Y-%m-%dT%H:%M:%S%.f{zone}", strict=False).dt.epoch("us")
            for zone in ("", "%:z")
        )
        return self._require_parsed(
            column, header, local.fill_null(zoned) / 1e6, "Write it as 2024-05-31T14:30:00.25"
        )

    def parse_numbers(self, column: int, header: str) -> np.ndarray:
        text = self._frame[str(column)].str.replace("\u2212", "-", literal=True)
        if self._decimal_comma and text.str.contains(",", literal=True).any():
            # With decimal commas, a point is a thousands separator, which is rejected below.
            text = text.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
        hint = "Write plain numbers with a decimal point and no thousands separator, or leave the cell empty"
        return self._require_parsed(column, header, text.cast(pl.Float64, strict=False), hint)

    def _require_parsed(self, column: int, header: str, values: pl.Series, hint: str) -> np.ndarray:
        numbers = values.to_numpy()
        unparsed_rows = self._frame.filter(~np.isfinite(numbers))
        invalid_rows = unparsed_rows.filter(~pl.col(str(column)).str.to_lowercase().is_in(_MISSING_VALUES))
        if len(invalid_rows):
            line, cell = invalid_rows["line"][0], invalid_rows[str(column)][0]
            raise InputError(
                f"{self._path}, line {line}: cannot read {cell[:40]!r} in column {header}. {hint}"
            )
        return numbers
