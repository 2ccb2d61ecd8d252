"""Query identity, for folds, features and metrics.

Rows have the same `query_key` if their normalized text is equal, and either their query ids are
equal, or they have none and their locales are equal. The key is a function of one row, so it does
not depend on how a file is chunked. Folds and splits group by the normalized text alone, and
therefore never divide a query.
"""

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import compute

from shelfrank.core.errors import format_sample_values
from shelfrank.core.logging import logger
from shelfrank.tables.cells import NULL_SPELLINGS
from shelfrank.tables.columns import Table
from shelfrank.text.arrays import (
    EMPTY_STRING,
    STRING_TYPE,
    clean_column,
    convert_to_array,
    convert_to_series,
    map_distinct_texts,
)
from shelfrank.text.cleaning import normalize_query

_NULL_IDS = NULL_SPELLINGS | {"none", "nil", "undefined"}
_SEPARATOR = pyarrow.scalar("\t", STRING_TYPE)  # cleaned text has no tabs


def read_query_ids(table: Table) -> pyarrow.Array:
    """Return the `query_id` column, in which a null spelling such as `NULL` becomes empty."""

    def parse_id(text: str) -> str:
        return "" if text.strip().lower() in _NULL_IDS else text.strip()

    return map_distinct_texts(parse_id, table.get_array("query_id"))


def build_query_keys(
    query_ids: pyarrow.Array, locales: pyarrow.Array, queries: pyarrow.Array
) -> pyarrow.Array:
    """Return each row's `query_key`, from `read_query_ids`, its locale and its cleaned query."""
    has_id = compute.binary_length(query_ids).cast(pyarrow.bool_())
    key_locales = compute.if_else(has_id, EMPTY_STRING, locales)
    texts = map_distinct_texts(normalize_query, queries)
    return compute.binary_join_element_wise(query_ids, key_locales, texts, _SEPARATOR)


def normalize_queries(queries: pd.Series) -> pd.Series:
    """Return `normalize_query` of each cleaned query, under a default index."""
    return convert_to_series(map_distinct_texts(normalize_query, convert_to_array(queries)))


def read_normalized_queries(table: Table) -> pd.Series:
    """Return the cleaned and normalized `query` column."""
    return normalize_queries(clean_column(table.get_text("query")))


def has_reused_id(rows: pd.DataFrame) -> np.ndarray:
    """Return whether each row's `query_id` belongs to more than one `query_key`."""
    key_counts = rows.groupby("query_id")["query_key"].transform("nunique")
    return ((key_counts > 1) & (rows["query_id"] != "")).to_numpy()


def warn_reused_ids(rows: pd.DataFrame, table: Table) -> None:
    """Log the query ids that have several texts. `rows` are aligned with `table`."""
    if (is_reused := has_reused_id(rows)).any():
        ids = rows["query_id"][is_reused].unique()
        has_first_id = rows["query_id"] == ids[0]
        logger.warning(
            "%s: %s %s has more than one query text (%s in %s); each text is a separate query",
            table.origin,
            table.describe_column("query_id"),
            format_sample_values(ids),
            format_sample_values(rows["query"][has_first_id].unique()),
            table.format_rows(has_first_id & ~rows["query_key"].duplicated()),
        )
