"""Reads a spreadsheet. A sheet is parsed like a CSV file, so titles and units work alike in both."""

import csv
import datetime
import io
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook

from ...config import InputError
from .columns import ColumnRequest, MissingColumnError, Table
from .delimited import parse_delimited


def read_spreadsheet(path: Path, request: ColumnRequest) -> Table:
    """The sheet that `request` names, or else the only one that has the columns."""
    tables, errors = {}, []
    try:
        with (
            path.open("rb") as file,
            CalamineWorkbook.from_filelike(file) as workbook,
        ):
            if request.sheet is not None and request.sheet not in workbook.sheet_names:
                raise InputError(
                    f"{path}: no sheet {request.sheet}; give --sheet with one of "
                    f"{', '.join(workbook.sheet_names)}"
                )
            for name in workbook.sheet_names if request.sheet is None else [request.sheet]:
                text = io.StringIO()
                rows = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(
                    skip_empty_area=False
                )
                csv.writer(text, lineterminator="\n").writerows(map(_format_cell, row) for row in rows)
                try:
                    tables[name] = parse_delimited(path, text.getvalue(), request)
                except MissingColumnError as error:
                    errors.append((-len(rows), f"{error} (sheet {name})"))
    except CalamineError as error:
        raise InputError(f"{path}: not a readable spreadsheet ({error}); save it again as .xlsx") from None
    if len(tables) > 1:
        raise InputError(f"{path}: the sheets {', '.join(tables)} all have the columns; choose with --sheet")
    if not tables:
        raise InputError(min(errors)[1] if errors else f"{path}: the workbook has no sheet")
    return next(iter(tables.values()))


def _format_cell(value: object) -> object:
    match value:
        case str():
            return " ".join(value.split())
        case bool():
            return int(value)
        case float() if value.is_integer():  # so that it agrees with text that has decimal commas
            return int(value)
        case datetime.datetime():
            return value.isoformat()
        case datetime.date():  # a date and time that falls on midnight
            return f"{value.isoformat()}T00:00:00"
        case datetime.time():
            return f"1970-01-01T{value.isoformat()}"
        case datetime.timedelta():
            return (datetime.datetime(1970, 1, 1) + value).isoformat()
    return value
