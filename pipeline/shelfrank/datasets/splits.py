"""The `split` column, and seeded splits by query text that do not depend on row order."""

import hashlib
import heapq
from contextlib import suppress

import numpy as np
import pandas as pd

from shelfrank.core.errors import InputError, format_sample_values
from shelfrank.datasets.queries import normalize_queries
from shelfrank.tables.columns import Table
from shelfrank.text.cleaning import normalize_query

SPLIT_NAMES = {"train": "train", "training": "train", "test": "test"}
SPLIT_NAMES |= dict.fromkeys(("validation", "valid", "val", "dev"), "validation")


def read_split(table: Table) -> pd.Series:
    """Return the `split` column as "train", "validation" or "test"."""
    values = table.get_keywords("split")
    splits = values.map(SPLIT_NAMES)
    if (is_unknown := splits.isna()).any():
        raise InputError(
            f"{table.origin}: column '{table.describe_column('split')}': unknown split "
            f"{format_sample_values(values[is_unknown].unique())} in {is_unknown.sum()} rows "
            f"({table.format_rows(is_unknown)}); expected train, validation or test"
        )
    return splits


def select_test_rows(queries: pd.Series, fraction: float, seed: int) -> np.ndarray:
    """Return whether each query's hash is in the lowest `fraction` of the hash range.

    The result for a query does not depend on the other queries, so `fraction` is an expectation.
    """
    codes, hashes = _hash_queries(queries, f"test {seed}")
    return (hashes / 2**64 < fraction)[codes]


def select_holdout_rows(queries: pd.Series, fraction: float, seed: int, purpose: str) -> np.ndarray:
    """Return a mask of the rows of `fraction` of the distinct queries, and of at least one.

    `purpose` salts the hash, so that samples for different purposes are independent.
    """
    ranks, query_count = _rank_queries(queries, f"{purpose} {seed}")
    return ranks < (max(1, round(fraction * query_count)) if fraction else 0)


def assign_folds(queries: pd.Series, fold_count: int, seed: int) -> np.ndarray:
    """Return each row's fold. A query has one fold, and the folds have similar row counts."""
    ranks, query_count = _rank_queries(queries, f"folds {seed}")
    if query_count < fold_count:
        raise InputError(
            f"{fold_count} folds need at least {fold_count} distinct training queries, got "
            f"{query_count}; add queries, or lower data.folds or data.test_share"
        )
    fold_heap = [(0, fold) for fold in range(fold_count)]  # (row count, fold)
    query_folds = np.empty(query_count, np.int64)
    for rank, row_count in enumerate(np.bincount(ranks).tolist()):
        fold_size, fold = fold_heap[0]
        heapq.heapreplace(fold_heap, (fold_size + row_count, fold))
        query_folds[rank] = fold
    return query_folds[ranks]


def index_user_folds(pairs: pd.DataFrame, header: str) -> np.ndarray:
    """Return each row's fold index: the rank of its `fold` name, by value if all are numbers.

    Raises:
        InputError: There is only one fold, or a query text is in several folds.
    """
    names = sorted(pairs["fold"].unique())
    with suppress(ValueError):
        names = sorted(names, key=float)
    if len(names) < 2:
        raise InputError(
            f"data.fold_column: expected at least two values in column '{header}' of the training "
            f"rows, got only {format_sample_values(names)}"
        )
    folds = pd.Series(pd.Index(names).get_indexer(pairs["fold"]))
    queries = normalize_queries(pairs["query"])
    if (is_divided := folds.groupby(queries).transform("nunique") > 1).any():
        divided_queries = queries[is_divided].unique()
        rows = pairs[(queries == divided_queries[0]).to_numpy()].drop_duplicates("fold").head(3)
        locations = ", ".join(
            f"{row.fold!r} in {row.source_file} row {row.source_row}" for row in rows.itertuples()
        )
        raise InputError(
            f"data.fold_column: {len(divided_queries)} queries are in more than one fold of column "
            f"'{header}', such as {divided_queries[0]!r} ({locations}); give all rows with the "
            "same query text one fold"
        )
    return folds.to_numpy(np.int64)


def _hash_queries(queries: pd.Series, salt: str) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's index among the distinct queries, and a 64-bit hash of each of those."""
    codes, distinct_queries = queries.factorize()
    digests = [
        hashlib.sha256(f"{salt}\t{normalize_query(query)}".encode()).digest()[:8]
        for query in distinct_queries.tolist()
    ]
    return codes, np.frombuffer(b"".join(digests), ">u8")


def _rank_queries(queries: pd.Series, salt: str) -> tuple[np.ndarray, int]:
    """Return the rank of each row's query hash, and the number of distinct hashes."""
    codes, hashes = _hash_queries(queries, salt)
    distinct_hashes, ranks = np.unique(hashes, return_inverse=True)
    return ranks[codes], len(distinct_hashes)
