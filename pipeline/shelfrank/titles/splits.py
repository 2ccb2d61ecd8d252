"""Assigning titles to the training, validation and test splits.

The table's `split` column has priority. A split that it lacks is taken from the training rows, by
time if that gives a usable holdout, and otherwise by a hash of the title. Both methods assign all
copies of a title to one split.
"""

import hashlib

import numpy as np
import pandas as pd

from shelfrank.core.errors import InputError, ShelfrankError
from shelfrank.core.logging import logger
from shelfrank.datasets.splits import read_split
from shelfrank.tables.columns import Table
from shelfrank.tables.timestamps import read_times
from shelfrank.titles.normalization import compute_title_key
from shelfrank.titles.settings import TitleSettings

# A holdout by time is usable from a third of the requested fraction up to half of the rows.
MIN_RELATIVE_HOLDOUT_SIZE, MAX_HOLDOUT_FRACTION = 1 / 3, 0.5
# A class that should have this many holdout rows has none by chance with a probability under 1%.
MIN_EXPECTED_HOLDOUT_ROWS = 5


def read_marked_splits(table: Table, is_labeled: np.ndarray) -> pd.Series:
    """Return each row's split according to the table; "train" if it has no `split` column."""
    splits = pd.Series("train", table.frame.index)
    if "split" in table:
        needs_split = is_labeled | (table.get_keywords("split") != "").to_numpy()
        splits[needs_split] = read_split(table.filter_rows(needs_split)).to_numpy()
    return splits


def assign_missing_splits(
    marked_splits: pd.Series,
    table: Table,
    titles: pd.DataFrame,
    labels: pd.Series,
    settings: TitleSettings,
    needs_test: bool,
) -> pd.Series:
    """Return `marked_splits` with labeled training rows moved into each split that has none."""
    fractions = {"test": settings.data.test_share} if needs_test else {}
    fractions["validation"] = settings.data.validation_share
    splits, is_labeled = marked_splits.copy(), labels != ""
    keys = [compute_title_key(title) for title in titles["normalized"].tolist()]
    rows = pd.DataFrame({"key": pd.array(keys, "str"), "label": labels})
    is_marked = {name: (is_labeled & (splits == name)).any() for name in fractions}
    if all(is_marked.values()):
        reason = f"{table.origin} marks its own splits"
        settings.refuse_overrides("data.split_by_time", reason=reason)
    for name, fraction in fractions.items():
        if is_marked[name]:
            reason = f"{table.origin} marks its own {name} rows"
            settings.refuse_overrides(f"data.{name}_share", reason=reason)
        elif len(indices := np.flatnonzero(is_labeled & (splits == "train"))):
            candidates = rows.iloc[indices]
            is_holdout = _select_holdout(table.take(indices), candidates, name, fraction, settings)
            splits.iloc[indices[is_holdout]] = name
    for name in ("validation", "test"):
        is_copy = is_labeled & (splits == name) & rows["key"].isin(_list_train_keys(rows, splits))
        if is_copy.any():
            logger.warning(
                "%s: column '%s' puts %d titles in both train and %s (%s), which raises that score",
                *(table.origin, table.describe_column("split"), is_copy.sum(), name),
                table.format_rows(is_copy),
            )
    return splits


def _list_train_keys(rows: pd.DataFrame, splits: pd.Series) -> pd.Series:
    return rows["key"][(rows["label"] != "") & (splits == "train")]


def _select_holdout(
    table: Table, rows: pd.DataFrame, split_name: str, fraction: float, settings: TitleSettings
) -> np.ndarray:
    """Return a mask of about `fraction` of `rows`, which have the columns `key` and `label`."""
    rows = rows.assign(hash=_hash_keys(rows["key"], f"{split_name} {settings.seed}"))
    if settings.data.split_by_time and (table.get_identifiers("time") != "").any():
        try:
            times = read_times(table, "time", settings.data.day_first, order_only=True)
        except ShelfrankError as error:
            raise InputError(f"{error}; or set data.split_by_time to false") from None
        is_holdout = _select_by_time(rows.assign(time=times), fraction)
        if _is_usable_holdout(is_holdout, rows["label"], fraction):
            return is_holdout
        logger.info(
            "%s: the newest titles by column '%s' are too few, too many or of too few classes; "
            "selecting the %s rows by a hash of the title",
            *(table.origin, table.describe_column("time"), split_name),
        )
    return _select_by_hash(rows, fraction)


def _hash_keys(keys: pd.Series, salt: str) -> np.ndarray:
    """Return a value in [0, 1] for each key that depends only on the key and `salt`."""
    digests = b"".join(hashlib.sha256(f"{salt}\t{k}".encode()).digest()[:8] for k in keys.tolist())
    return np.frombuffer(digests, ">u8") / 2.0**64


def _select_by_hash(rows: pd.DataFrame, fraction: float) -> np.ndarray:
    """Compare each hash with a fixed threshold, so that other rows do not affect the result.

    The exception is a class that would have no training row: it retains one title.
    """
    highest = rows.sort_values("hash", ascending=False).drop_duplicates("label")
    return ((rows["hash"] < fraction) & ~rows["key"].isin(highest["key"])).to_numpy()


def _select_by_time(rows: pd.DataFrame, fraction: float) -> np.ndarray:
    """Select the titles that first occur after a cutoff time.

    A class that would lose over half of its rows, such as a recently added category, retains its
    oldest `1 - fraction` of them: most models never train on holdout rows.
    """
    rows = rows.assign(time=rows.groupby("key")["time"].transform("min"))
    times, counts = np.unique(rows["time"], return_counts=True)
    if len(times) == 1:
        return np.zeros(len(rows), bool)
    later_row_counts = len(rows) - counts.cumsum()[:-1]
    is_late = rows["time"] > times[np.abs(later_row_counts - fraction * len(rows)).argmin()]
    by_class = rows.assign(is_late=is_late).sort_values(["time", "hash"]).groupby("label")
    is_oldest = by_class.cumcount() < (1 - fraction) * by_class["time"].transform("size")
    is_retained = is_oldest & (by_class["is_late"].transform("mean") > 0.5)
    return (is_late & ~rows["key"].isin(rows["key"][is_retained.sort_index()])).to_numpy()


def _is_usable_holdout(is_holdout: np.ndarray, labels: pd.Series, fraction: float) -> bool:
    """Return False if its size is far from `fraction`, or if the times are grouped by class."""
    holdout_labels, class_counts = labels[is_holdout].unique(), labels.value_counts()
    absent_counts = class_counts.drop(holdout_labels)
    unexpectedly_absent = absent_counts[absent_counts * fraction >= MIN_EXPECTED_HOLDOUT_ROWS]
    return bool(
        MIN_RELATIVE_HOLDOUT_SIZE * fraction <= is_holdout.mean() <= MAX_HOLDOUT_FRACTION
        and len(holdout_labels) > 1
        and unexpectedly_absent.sum() <= len(labels) / 2
    )
