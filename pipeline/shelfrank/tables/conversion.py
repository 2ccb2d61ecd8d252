"""Converting the in-memory tables that the Python API accepts to a pandas DataFrame."""

import dataclasses
import os
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd
import pyarrow

from shelfrank.core.errors import InputError
from shelfrank.tables.cells import CellTypeError, format_cell
from shelfrank.tables.columns import PRODUCT_TEXT_COLUMNS, Table
from shelfrank.tables.names import Headers, normalize_header

# Other columns may hold any object: they are passed through, and `Table` checks those it reads.
SCORED_COLUMNS = frozenset({"query", "title", *PRODUCT_TEXT_COLUMNS})
POLARS_OBJECT_TYPE = pyarrow.binary(8)  # polars exports the objects' memory addresses


def convert_to_frame(
    data: object, name: str, text_column: str | None = None, headers: Headers | None = None
) -> pd.DataFrame:
    """Convert a table or an iterable of rows to a DataFrame.

    Args:
        data: A pandas DataFrame, which is returned unchanged; a polars or Arrow table; or an
            iterable of dicts, dataclasses, named tuples or pandas rows. With `text_column`, the
            rows may also be strings. A pandas Series keeps its index.
        name: The caller's parameter name, for error messages.
        text_column: The standard name of the column for rows that are strings. If other rows have
            a key for that column, the strings go under the same key.
        headers: Preferred headers by standard name, such as a saved model's, to find that key.

    Returns:
        One row for each row of `data`, in the same order.

    Raises:
        InputError: `data`, one of its rows, or a cell of a text column has an unsupported type.
    """
    if isinstance(data, pd.DataFrame):
        return data
    if not isinstance(data, pd.Series) and (
        hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__")
    ):
        is_stream = hasattr(data, "__arrow_c_stream__")
        try:
            values = pyarrow.chunked_array(data if is_stream else [pyarrow.array(data)])
        except pyarrow.ArrowException as error:
            raise InputError(f"`{name}` has a column of an unsupported type: {error}") from None
        _check_arrow_type(values.type, name)
        if pyarrow.types.is_struct(values.type):
            return _convert_arrow_table(pyarrow.Table.from_struct_array(values))
        data = values.to_pylist()
    row_types = "str, dict or dataclass" if text_column else "dict or dataclass"
    if isinstance(data, str | bytes | os.PathLike | Mapping) or not isinstance(data, Iterable):
        raise InputError(
            f"`{name}` must be a DataFrame or an iterable of {row_types}, got {type(data).__name__}"
        )
    if isinstance(data, pd.Series) and text_column and text_column in data.index:
        raise InputError(f"`{name}` is one row, with the key {text_column!r}; put it in a list")
    rows = [_convert_row(row) for row in data]
    records = [row for row in rows if isinstance(row, Mapping)]
    keys = list({key: None for record in records for key in record})
    text_key = _find_text_key(keys, name, text_column or "product_title", headers or {})
    if text_column and (len(records) < len(rows) or not rows):
        keys = list(dict.fromkeys([*keys, text_key]))
        rows = [{text_key: row} if _is_text(row) else row for row in rows]
    for index, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise InputError(f"`{name}[{index}]` must be a {row_types}, got {type(row).__name__}")
        if text_key in keys and text_key not in row:
            raise InputError(f"`{name}[{index}]` has no key {text_key!r}, which other rows have")
    for key in keys:
        if normalize_header(key) in SCORED_COLUMNS:
            _check_cell_types(rows, key, name)
    labels = data.index if isinstance(data, pd.Series) else None
    cells = [[row.get(key) for key in keys] for row in rows]
    return pd.DataFrame(cells, labels, keys, dtype=object)


def _check_arrow_type(data_type: pyarrow.DataType, name: str) -> None:
    is_table = pyarrow.types.is_struct(data_type)
    for field in data_type if is_table else [pyarrow.field("values", data_type)]:
        if field.type == POLARS_OBJECT_TYPE:
            raise InputError(
                f"`{name}`: column {field.name!r} has the polars type Object or the Arrow type "
                f"{field.type}; convert it to text or drop it"
            )


def _convert_arrow_table(table: pyarrow.Table) -> pd.DataFrame:
    columns = {index: _convert_arrow_column(column) for index, column in enumerate(table.columns)}
    return pd.DataFrame(columns).set_axis(table.column_names, axis=1)


def _convert_arrow_column(column: pyarrow.ChunkedArray) -> pd.Series:
    # `to_pandas` does not support the string views that polars has inside these types.
    if pyarrow.types.is_nested(column.type) or pyarrow.types.is_dictionary(column.type):
        return pd.Series(column.to_pylist(), dtype=object)
    # float64 would round the 64-bit ids of an integer column that has nulls.
    return column.to_pandas(integer_object_nulls=True)


def _convert_row(row: Any) -> Any:
    """Return a record type as a mapping, and any other value unchanged."""
    if isinstance(row, str | dict):
        return row
    if isinstance(row, pd.Series):
        return row.to_dict()
    if dataclasses.is_dataclass(row) and not isinstance(row, type):
        return {field.name: getattr(row, field.name) for field in dataclasses.fields(row)}
    if isinstance(row, tuple) and hasattr(row, "_asdict"):  # the public API of named tuples
        return row._asdict()
    return row


def _is_text(row: object) -> bool:
    """Return whether `row` is a string, or the missing value of a column of strings."""
    return (
        isinstance(row, str) or row is None or row is pd.NA or (type(row) is float and row != row)
    )


def _find_text_key(keys: list[Any], name: str, text_column: str, headers: Headers) -> str:
    if not keys:
        return text_column
    table = Table(pd.DataFrame(columns=keys), name).with_header_preferences(headers)
    return table.get_header(text_column) or text_column


def _check_cell_types(rows: list[Any], key: object, name: str) -> None:
    for index, row in enumerate(rows):
        if type(cell := row.get(key)) is not str:
            try:
                format_cell(cell)
            except CellTypeError as error:
                raise InputError(f"`{name}[{index}]`, key {key!r}: {error}") from None
