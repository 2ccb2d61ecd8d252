"""Building DataFrames from the text cells below a header, for delimited text and sheets."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import compute

from shelfrank.tables import limits

ROW_NUMBER = "row_number"


def build_block(cells: pyarrow.Array, width: int, row_numbers: np.ndarray) -> pyarrow.Table:
    """Return the non-blank rows: a string column for each header cell, then `ROW_NUMBER`.

    Args:
        cells: The cells in row-major order. The cells of an empty line are null.
        width: The number of cells in a row.
        row_numbers: The 1-based number of each row.
    """
    # In a table of one column, an empty cell was written as "" and is a row.
    is_blank = _is_blank(cells) if width > 1 else cells.is_null().to_numpy(zero_copy_only=False)
    row_indices = np.flatnonzero(~is_blank.reshape(-1, width).all(axis=1))
    columns = {str(index): cells.take(row_indices * width + index) for index in range(width)}
    return pyarrow.table(columns | {ROW_NUMBER: row_numbers[row_indices]})


def build_frames(
    header: Sequence[str], read_blocks: Callable[[], Iterator[pyarrow.Table]], chunk_rows: int
) -> Iterator[pd.DataFrame]:
    """Yield at least one frame, indexed by row number, without entirely blank columns.

    Args:
        header: The name of each column.
        read_blocks: Yields results of `build_block`. It runs twice if a column has no name and the
            table is read in chunks, since all chunks must have the same columns.
        chunk_rows: The maximum number of rows in a frame.
    """
    tables: Iterable[pyarrow.Table] = read_blocks()
    lookahead: Iterable[pyarrow.Table] = read_blocks()
    if chunk_rows == limits.ALL_ROWS:
        tables = lookahead = list(tables)
    blank_indices = _find_blank_columns(header, lookahead)
    del lookahead  # closes the file
    indices = [index for index in range(len(header)) if index not in blank_indices]
    names = [header[index] for index in indices]
    is_empty = True
    for chunk in _rechunk_tables(tables, chunk_rows):
        is_empty = False
        columns = {index: pd.array(chunk[index], "str") for index in indices}
        frame = pd.DataFrame(columns, chunk[ROW_NUMBER].to_numpy(), copy=False)
        yield frame.set_axis(names, axis=1)
    if is_empty:
        yield pd.DataFrame(columns=names, dtype="str")


def _is_blank(cells: pyarrow.Array | pyarrow.ChunkedArray) -> np.ndarray:
    is_empty = compute.equal(compute.binary_length(cells), 0)
    is_blank = compute.or_(is_empty, compute.utf8_is_space(cells))
    return is_blank.fill_null(True).to_numpy(zero_copy_only=False)


def _find_blank_columns(header: Sequence[str], tables: Iterable[pyarrow.Table]) -> set[int]:
    """Return the indices of the columns that have neither a name nor a value."""
    indices = {index for index, name in enumerate(header) if not name.strip()}
    remaining_tables = iter(tables)
    while indices and (table := next(remaining_tables, None)) is not None:
        indices = {index for index in indices if _is_blank(table[index]).all()}
    return indices


def _rechunk_tables(tables: Iterable[pyarrow.Table], chunk_rows: int) -> Iterator[pyarrow.Table]:
    """Yield non-empty tables of at most `chunk_rows` rows and about `limits.CHUNK_BYTES`."""
    pending: list[pyarrow.Table] = []
    row_count = byte_count = 0
    for table in filter(len, tables):
        pending.append(table)
        row_count, byte_count = row_count + len(table), byte_count + table.nbytes
        max_rows = limits.limit_chunk_rows(chunk_rows, byte_count / row_count)
        if row_count >= max_rows:
            combined = pyarrow.concat_tables(pending)
            while len(combined) >= max_rows:
                yield combined[:max_rows].combine_chunks()
                combined = combined[max_rows:]
            pending, row_count, byte_count = [combined], len(combined), combined.nbytes
    if row_count:
        yield pyarrow.concat_tables(pending)
