"""The ids that identify test rows in submissions and TREC files."""

import numpy as np
import pandas as pd

from shelfrank.core.errors import InputError, format_sample_values
from shelfrank.datasets.pairs import hash_rows
from shelfrank.datasets.parts import DatasetPart
from shelfrank.datasets.queries import has_reused_id, normalize_queries
from shelfrank.tables.columns import PRODUCT_TEXT_COLUMNS, Table

ID_COLUMNS = ("example_id", "query_id", "product_id")


def generate_ids(rows: pd.DataFrame, parts: list[DatasetPart]) -> pd.DataFrame:
    """Return ID_COLUMNS for the concatenated judgments of `parts`, with every gap filled.

    Example ids are generated from row positions, and the others from content. A query id that
    several queries have is replaced, and so are all example ids if they collide between parts.
    `rows` needs PRODUCT_TEXT_COLUMNS only where `product_id` is empty.
    """
    part_indices = np.repeat(np.arange(len(parts)), [len(part.table) for part in parts])
    tasks = np.array([part.task for part in parts])[part_indices]
    ids = rows[list(ID_COLUMNS)].copy()
    for task in dict.fromkeys(part.task for part in parts):
        in_task = tasks == task
        task_rows = rows if in_task.all() else rows[in_task]
        ids.loc[in_task, "example_id"] = _fill_example_ids(task_rows, part_indices[in_task])
        ids.loc[in_task, "query_id"] = _fill_query_ids(task_rows)
    if (is_missing := ids["product_id"] == "").any():
        hashes = hash_rows(rows[is_missing], ("locale", *PRODUCT_TEXT_COLUMNS))
        ids.loc[is_missing, "product_id"] = _format_hashes("p", hashes)
    return ids


def _fill_example_ids(rows: pd.DataFrame, part_indices: np.ndarray) -> pd.Series:
    ids = rows["example_id"]
    is_missing = (ids == "").to_numpy()
    distinct_ids = rows[["example_id"]].assign(part=part_indices)[~is_missing].drop_duplicates()
    if distinct_ids["example_id"].duplicated().any():
        is_missing = np.ones(len(ids), bool)
    if not is_missing.any():
        return ids
    return ids.mask(is_missing, pd.Series([f"e{index}" for index in range(len(ids))], ids.index))


def _fill_query_ids(rows: pd.DataFrame) -> pd.Series:
    ids = rows["query_id"].copy()
    if (is_missing := (ids == "").to_numpy()).any():
        queries = rows.loc[is_missing, ["locale", "query"]].reset_index(drop=True)
        queries["query"] = normalize_queries(queries["query"])
        ids[is_missing] = _format_hashes("q", hash_rows(queries, ("locale", "query")))
    if (is_reused := has_reused_id(rows)).any():
        ids[is_reused] = _format_hashes("q", hash_rows(rows[is_reused], ("query_key",)))
    return ids


def _format_hashes(prefix: str, hashes: np.ndarray) -> list[str]:
    return [f"{prefix}{value:016x}" for value in hashes.tolist()]


def check_example_ids(pairs: pd.DataFrame, table: Table) -> None:
    """Raise InputError if different pairs of `table` have the same `example_id`."""
    ids = pairs["example_id"]
    if (is_repeated := ids.duplicated(keep=False) & (ids != "")).any():
        repeats = pd.DataFrame({"id": ids[is_repeated], "pair": hash_rows(pairs[is_repeated])})
        distinct_pair_ids = repeats.drop_duplicates()["id"]
        if len(conflicts := distinct_pair_ids[distinct_pair_ids.duplicated()].unique()):
            raise InputError(
                f"{table.origin}: test rows repeat {table.describe_column('example_id')} "
                f"{format_sample_values(conflicts)} ({table.format_rows(ids.isin(conflicts))})"
            )
