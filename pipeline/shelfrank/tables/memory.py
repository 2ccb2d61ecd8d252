"""Limiting the memory of large Arrow string columns."""

import pandas as pd
import pyarrow

LARGE_COLUMN_BYTES = 10**7


def combine_chunks(texts: pd.Series) -> pd.Series:
    """Return `texts` in one buffer: Arrow copies a whole chunked column on every `take`."""
    values = pyarrow.array(texts)
    if isinstance(values, pyarrow.ChunkedArray):
        values = values.combine_chunks()
    release_arrow_memory(values)
    return pd.Series(pd.array(values, "str"), texts.index, copy=False)


def release_arrow_memory(new_column: pyarrow.Array) -> None:
    """Release Arrow's unused memory if `new_column` is large. Its pool can retain gigabytes."""
    if new_column.nbytes > LARGE_COLUMN_BYTES:
        pyarrow.default_memory_pool().release_unused()
