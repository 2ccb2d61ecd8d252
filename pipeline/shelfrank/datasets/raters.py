"""Merging the judgments of a pair that has several, so that a product takes one rank per query.

The pair's target is the mean of its ratings' class distributions, and its label is the target's
median class (see `compute_median_labels`).
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from shelfrank.config.data import DataSettings
from shelfrank.core.logging import logger
from shelfrank.datasets.judgments import SOURCE_COLUMNS
from shelfrank.datasets.labels import (
    LABEL_CODES,
    UNLABELED,
    Gains,
    compute_median_labels,
    encode_one_hot,
    get_label_gains,
    read_label_distributions,
)
from shelfrank.datasets.pairs import hash_rows
from shelfrank.datasets.parts import TASKS, DatasetPart, format_origins
from shelfrank.datasets.targets import TARGET_COLUMNS, TEACHER_COLUMNS, assign_targets
from shelfrank.datasets.user_columns import RATING_COLUMN
from shelfrank.tables.columns import PRODUCT_TEXT_COLUMNS
from shelfrank.text.arrays import clean_column

_ID_COLUMNS = ("query_key", "locale", "product_id", *TASKS)
_DECIMALS = 12  # the rounding error of a mean depends on the order of the rows


@dataclass(frozen=True)
class MergedJudgments:
    rows: pd.DataFrame  # one row of each pair has the merged judgment; its copies are UNLABELED
    is_copy: np.ndarray
    class_counts: np.ndarray  # [pairs with several labels, 4]

    def log_counts(self, split_name: str, origin: str) -> None:
        if len(self.class_counts):
            conflict_count = ((self.class_counts > 0).sum(axis=1) > 1).sum()
            logger.warning(
                "%s: %d %s pairs are judged more than once, %d of them with different labels; "
                "each gets its median label",
                *(origin, len(self.class_counts), split_name, conflict_count),
            )


def merge_judgments(rows: pd.DataFrame, gains: Gains) -> MergedJudgments:
    """Merge the rows of each pair into one of them, which does not depend on the row order.

    Args:
        rows: Pairs with `label`, `gain`, task flags and TARGET_COLUMNS, under a default index.
        gains: The value of `data.gains`.
    """
    # Without product ids, only `example_id` distinguishes two products that have the same text.
    keys = rows.assign(example_id=rows["example_id"].where(rows["product_id"] == "", ""))
    hashes = pd.Series(hash_rows(keys, (*_ID_COLUMNS, "example_id", *PRODUCT_TEXT_COLUMNS)))
    is_copy = np.zeros(len(rows), bool)
    hashes = hashes[hashes.duplicated(keep=False)]
    if hashes.empty:
        return MergedJudgments(rows, is_copy, np.empty((0, len(LABEL_CODES))))
    repeats = rows.loc[hashes.index].drop(columns=list(PRODUCT_TEXT_COLUMNS))
    order = _order_by_completeness(repeats)
    repeats, hashes = repeats.iloc[order], hashes.iloc[order]
    is_repeat = hashes.duplicated().to_numpy()
    is_copy[hashes.index[is_repeat]] = True
    first_rows, groups = hashes.index[~is_repeat], hashes.to_numpy()

    one_hot = pd.DataFrame(encode_one_hot(repeats["label"].to_numpy()))
    class_counts = one_hot.groupby(groups, sort=False).sum().to_numpy()
    names = [name for name in (*TARGET_COLUMNS, *TEACHER_COLUMNS, RATING_COLUMN) if name in rows]
    values = repeats[names].copy()
    values.loc[repeats["label"] == UNLABELED, list(TARGET_COLUMNS)] = np.nan
    means = values.groupby(groups, sort=False).mean().round(_DECIMALS)
    means = means.fillna(dict.fromkeys(TARGET_COLUMNS, 0.0))
    labels = np.where(is_copy, UNLABELED, rows["label"])
    labels[first_rows] = compute_median_labels(means[list(TARGET_COLUMNS)].to_numpy())
    merged = rows.assign(label=labels, gain=get_label_gains(labels, gains))
    merged.loc[first_rows, names] = means.to_numpy()
    return MergedJudgments(merged, is_copy, class_counts[class_counts.sum(axis=1) > 1])


def _order_by_completeness(rows: pd.DataFrame) -> np.ndarray:
    """Order labeled rows first, then by their number of missing values, then by their content."""
    values = rows.drop(columns=list(SOURCE_COLUMNS), errors="ignore")
    missing_counts = (values.isna() | (values == "")).sum(axis=1)
    return np.lexsort(
        (hash_rows(values, tuple(values)), missing_counts, rows["label"] == UNLABELED)
    )


def merge_evaluation_rows(
    rows: pd.DataFrame, parts: list[DatasetPart], settings: DataSettings
) -> pd.DataFrame:
    """Return `merge_judgments` of rows that have no product text or targets.

    Args:
        rows: The results of `add_judgments` for `parts`, concatenated under a default index.
        parts: The tables, from which text and grades are read if a pair's ids are repeated.
        settings: The grades and gains.
    """
    if not rows.duplicated(list(_ID_COLUMNS)).any():
        return rows
    tables = [part.table for part in parts]
    texts = {
        name: pd.concat([clean_column(table.get_text(name)) for table in tables], ignore_index=True)
        for name in PRODUCT_TEXT_COLUMNS
    }
    targets = [read_label_distributions(table, "esci_label", settings.labels) for table in tables]
    pairs = assign_targets(rows.assign(**texts), np.concatenate(targets))
    merged = merge_judgments(pairs, settings.gains)
    merged.log_counts("test", format_origins(parts))
    return merged.rows[rows.columns]
