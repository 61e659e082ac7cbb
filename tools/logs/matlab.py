"""Reads a MATLAB .mat file, up to version 7."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io.matlab import MatReadError, loadmat

from ...config import InputError
from .columns import TIME, ColumnRequest, Table

_MAX_MATRIX_COLUMNS = 1000


def read_matlab(path: Path, request: ColumnRequest) -> Table:
    """Headers are `NAME` for a vector, `STRUCT.FIELD`, and `MATRIX[1]` and so on for a matrix's columns."""
    with path.open("rb") as file:
        try:
            variables = loadmat(file, simplify_cells=True)
        except NotImplementedError:
            raise InputError(f"{path}: version 7.3 is not read; in MATLAB, save it with -v7") from None
        except (MatReadError, ValueError, TypeError, IndexError, OSError, zlib.error) as error:
            raise InputError(f"{path}: not a readable .mat file ({error}); save it again with -v7") from None
    vectors = dict(_flatten_variable("", {key: variables[key] for key in variables if key[:2] != "__"}))
    if not vectors:
        raise InputError(
            f"{path}: no numeric vector or matrix. Save a table or timeseries as a struct of vectors"
        )
    # The fields of the only struct need no prefix.
    prefixes = {header.partition(".")[0] + "." for header in vectors}
    if len(prefixes) == 1 and not any(header in vectors for header in request.headers.values()):
        vectors = {header.removeprefix(*prefixes): vector for header, vector in vectors.items()}
    headers = list(vectors)
    indices = request.locate_columns(path, headers)
    lengths = {headers[index]: len(vectors[headers[index]]) for index in indices.values()}
    if len(set(lengths.values())) > 1:
        details = ", ".join(f"{header} has {length:,}" for header, length in lengths.items())
        raise InputError(f"{path}: the variables differ in length ({details}); save one file per {TIME} base")
    columns = {
        name: vectors[headers[index]] * request.get_scale_factor(path, name, headers[index])
        for name, index in indices.items()
    }
    return Table(columns, np.arange(1, max(lengths.values()) + 1), row_name="element")


def _flatten_variable(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(value, dict):
        for key, field in value.items():
            yield from _flatten_variable(f"{name}.{key}".removeprefix("."), field)
    elif isinstance(value, np.ndarray) and value.dtype.kind in "fiub" and value.size > 1:
        if value.ndim == 1:
            yield name, value.astype(float)
        elif value.ndim == 2 and min(value.shape) <= _MAX_MATRIX_COLUMNS:
            # Time runs along the longer axis. Simulink's "To File" block writes one signal per row.
            for index, vector in enumerate(value if len(value) < value.shape[1] else value.T, 1):
                yield f"{name}[{index}]", vector.astype(float)
