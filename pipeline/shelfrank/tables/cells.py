"""Converting cells and columns to text."""

import enum
import uuid
from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow

# How databases, pandas, R and spreadsheets export a missing value, in lower case.
NULL_SPELLINGS = frozenset({"", "null", "\\n", "nan", "na", "n/a", "#n/a", "<na>"})


class CellTypeError(TypeError):
    """A cell holds an object that has no text form besides its `repr`."""


def _refuse_object(cell: object) -> str:
    raise CellTypeError(f"expected text, a number or a list of them, got {type(cell).__name__}")


def format_cell(cell: object, format_object: Callable[[object], str] = _refuse_object) -> str:
    """Return a cell as text. A missing value is the empty string, never "nan".

    Args:
        cell: A scalar, or a list of scalars, which are joined by spaces.
        format_object: Formats any other object. The default raises CellTypeError.
    """
    if type(cell) is str and cell.isascii():
        return cell
    if isinstance(cell, enum.Enum):
        return format_cell(cell.value, format_object)
    if isinstance(cell, str):  # a lone surrogate (half of an emoji) has no UTF-8 encoding
        return cell.encode(errors="ignore").decode()
    if isinstance(cell, np.ndarray) and cell.ndim == 0:
        return format_cell(cell[()], format_object)
    if isinstance(cell, list | tuple | np.ndarray):  # bullet points are often a list
        return " ".join(format_cell(item, format_object) for item in cell)
    if not (pd.api.types.is_scalar(cell) or isinstance(cell, uuid.UUID)):
        return format_object(cell)
    if cell is None or cell is pd.NA or cell != cell:
        return ""
    if isinstance(cell, float) and cell.is_integer():  # one missing value makes integer ids floats
        return str(int(cell))
    if isinstance(cell, bytes):  # some parquet writers store text as binary
        return cell.decode(errors="backslashreplace")
    return str(cell)


def is_string_view(dtype: object) -> bool:
    """Return whether `dtype` is Arrow's `string_view`, which most pandas operations reject."""
    return isinstance(dtype, pd.ArrowDtype) and pyarrow.types.is_string_view(dtype.pyarrow_dtype)


def convert_to_text(
    column: pd.Series, format_object: Callable[[object], str] = _refuse_object
) -> pd.Series:
    """Return `format_cell` of each cell, as a column of dtype `str`."""
    if is_string_view(column.dtype):
        column = pd.Series(pyarrow.array(column).cast(pyarrow.large_string()), column.index, "str")
    if column.dtype.type is str or column.dtype.kind in "iu":
        texts = column if column.dtype == "str" else column.astype("str")
        return texts.fillna("") if texts.hasnans else texts
    cells = [format_cell(cell, format_object) for cell in column.tolist()]
    return pd.Series(cells, column.index, dtype="str")
