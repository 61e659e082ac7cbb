"""Reads a log saved as CSV, or with another separator."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...config import InputError
from .cells import SEPARATORS, Cells, is_numeric_cell, split_cells
from .columns import TIME, ColumnRequest, MissingColumnError, Table, split_unit
from .motive import is_motive_export, read_motive

MAX_PREAMBLE_LINES = 100
_MAX_HEADER_CHARACTERS = 100_000


class _Header(NamedTuple):
    line_index: int
    """-1 if the numbers start on the first line."""
    separator: str
    names: list[str]


def read_delimited(path: Path, request: ColumnRequest) -> Table:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as CSV in UTF-8") from None
    return parse_delimited(path, text, request)


def parse_delimited(path: Path, text: str, request: ColumnRequest) -> Table:
    if is_motive_export(text):
        return read_motive(path, text, request)
    first_lines = [
        line[:_MAX_HEADER_CHARACTERS] for line in text.split("\n", MAX_PREAMBLE_LINES)[:MAX_PREAMBLE_LINES]
    ]
    header = _find_named_header(first_lines, request) or _find_header_above_numbers(first_lines, request)
    if header is None:
        raise MissingColumnError(_explain_missing_header(path, first_lines, request))
    header_index, separator, headers = header
    indices, labels = request.locate_columns(path, headers), list(headers)
    next_row = split_cells("".join(first_lines[header_index + 1 : header_index + 2]), separator)
    if _is_row_of_units(next_row, indices):
        header_index += 1
        for column, unit in enumerate(next_row[: len(headers)]):
            if unit.strip("-") and not split_unit(headers[column])[1]:
                labels[column] += f" ({unit.strip('()[]')})"
    body = "".join(text.split("\n", header_index + 1)[header_index + 1 :])
    if separator == " ":
        body = re.sub(r"[ \t]+", " ", re.sub(r"(?m)^[ \t]+", "", body))
    cells = Cells(
        path,
        body,
        separator,
        header_index + 2,
        len(headers),
        indices.values(),
        is_untimed=TIME not in indices,
    )
    if not is_numeric_cell(headers[first_index := next(iter(indices.values()))]):
        cells.drop_rows_with(first_index, headers[first_index])  # the header again, after a logger's restart
    columns = {}
    for name, index in indices.items():
        if name == TIME and cells.has_dates(index):
            columns[name] = cells.parse_dates(index, headers[index])
        else:
            values = cells.parse_numbers(index, headers[index])
            columns[name] = values * request.get_scale_factor(path, name, labels[index])
    notes = []
    if TIME not in indices and (skipped_count := int((np.diff(cells.line_numbers) - 1).sum())):
        notes.append(
            f"{path.name}: skipped {skipped_count:,} empty or comment rows without advancing the time. "
            "If they are lost samples, write NaN in them."
        )
    return Table(columns, cells.line_numbers, notes)


def _find_named_header(first_lines: list[str], request: ColumnRequest) -> _Header | None:
    """The line and separator whose cells name the most variables."""
    best_header, best_score = None, 0
    # "3" in a row of numbers is a reading. Only a header that counts from 0 has it as a name.
    named_request = request if "0" in request.headers.values() else request.without_indices()
    for index, line in enumerate(first_lines):
        next_line = next((text for text in first_lines[index + 1 :] if text.strip(SEPARATORS)), "")
        for separator in [separator for separator in SEPARATORS if separator in line] + [","]:
            names = split_cells(line.lstrip("#% "), separator)
            if match_count := sum(
                bool(named_request.find_named_columns(name, names)) for name in request.units
            ):
                # A title may hold the same words, but a header has numbers or units right below.
                next_cells = split_cells(next_line, separator)
                is_aligned = len(next_cells) == len(names)
                score = 2 * match_count + is_aligned
                is_title = match_count < 3 and not is_aligned and request.has_indices
                if score > best_score and not is_title:
                    best_header, best_score = _Header(index, separator, names), score
    return best_header


def _find_header_above_numbers(first_lines: list[str], request: ColumnRequest) -> _Header | None:
    """For columns given by index. A file without a header gets the indices as names."""
    for index, line in enumerate(first_lines if request.has_indices else ()):
        # A comma may be a decimal one, so it is tried after the separators that go with those.
        for separator in [separator for separator in ";\t|, " if separator in line.strip()] or [","]:
            cells = split_cells(line, separator)
            filled_cells = list(filter(None, cells))
            if 2 * sum(map(is_numeric_cell, filled_cells)) <= len(filled_cells):
                continue
            above = [
                _Header(row, separator, split_cells(text.lstrip("#% "), separator))
                for row, text in enumerate(first_lines[:index])
                if text.strip(SEPARATORS)
            ]
            if above[1:] and any(map(_is_time_unit, above[-1].names)):
                above.pop()
            if above and len(above[-1].names) == len(cells):
                return above[-1]
            return _Header(index - 1, separator, [str(column + 1) for column in range(len(cells))])
    return None


def _explain_missing_header(path: Path, first_lines: list[str], request: ColumnRequest) -> str:
    first_line = next((line for line in first_lines if line.strip()), None)
    if first_line is None:
        return f"{path}: the file is empty"
    names = ", ".join(request.headers.get(name, name) for name in request.units)
    return (
        f"{path}: none of the first {MAX_PREAMBLE_LINES} lines is a header with {names}; the file starts "
        f"{first_line[:80]!r}. Give --column time=HEADER and so on, or an index from 1 in place of a header"
    )


def _is_row_of_units(cells: list[str], indices: dict[str, int]) -> bool:
    if TIME in indices:
        return _is_time_unit("".join(cells[indices[TIME] : indices[TIME] + 1]))
    selected = [cell for index, cell in enumerate(cells) if index in indices.values() and cell]
    has_number = any(cell != "-" and is_numeric_cell(cell) for cell in selected)
    return bool(selected) and not has_number and not cells[0].startswith("#")


def _is_time_unit(cell: str) -> bool:
    return bool(re.fullmatch(r"[(\[]?(s|secs?|seconds?|[mun\u00b5]s|min|h)[)\]]?", cell, re.IGNORECASE))
