"""Reads a Parquet file."""

from pathlib import Path

import numpy as np
import polars as pl

from ...config import InputError
from .columns import MAX_ROWS, TIME, ColumnRequest, Table


def read_parquet(path: Path, request: ColumnRequest) -> Table:
    """Only the requested columns are loaded. A struct's fields are the columns `STRUCT.FIELD`."""
    try:
        with path.open("rb") as file:
            frame = pl.scan_parquet(file)
            while structs := [name for name, kind in frame.collect_schema().items() if kind == pl.Struct]:
                frame = frame.unnest(structs, separator=".")
            headers = frame.collect_schema().names()
            indices = request.locate_columns(path, headers)
            table = frame.select(pl.nth(sorted(set(indices.values())))).head(MAX_ROWS + 1).collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(
            f"{path}: not a readable Parquet file ({str(error)[:200]}); write it again"
        ) from None
    columns = {}
    for name, index in indices.items():
        series = table[headers[index]]
        if name == TIME and series.dtype.is_temporal():
            is_time_of_day = series.dtype == pl.Time
            nanoseconds = series if is_time_of_day else series.dt.cast_time_unit("ns")
            columns[name] = nanoseconds.cast(pl.Int64).cast(pl.Float64).to_numpy() / 1e9
        elif series.dtype.is_numeric() or series.dtype in (pl.Boolean, pl.Null):
            values = series.cast(pl.Float64).to_numpy()
            columns[name] = values * request.get_scale_factor(path, name, series.name)
        else:
            raise InputError(f"{path}: the column {series.name} holds {series.dtype}; write it as numbers")
    return Table(columns, np.arange(1, len(table) + 1), row_name="row")
