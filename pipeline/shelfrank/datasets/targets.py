"""Soft training targets: class distributions from graded ratings, raters and a teacher."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from shelfrank.core.errors import InputError
from shelfrank.datasets.labels import (
    LABEL_CODES,
    LABEL_NAMES,
    UNLABELED,
    Gains,
    encode_one_hot,
    get_label_gains,
)
from shelfrank.tables.columns import Table
from shelfrank.tables.numbers import read_numbers

TARGET_COLUMNS = tuple(f"target_{name}" for name in LABEL_NAMES)
TEACHER_COLUMNS = tuple(f"teacher_{name}" for name in LABEL_NAMES)
PROBABILITY_SUM_TOLERANCE = 0.05  # allows for probabilities that are rounded to two decimals


def get_targets(pairs: pd.DataFrame) -> np.ndarray:
    """Return the class distributions [rows, 4]: TARGET_COLUMNS, or else the one-hot `label`."""
    if TARGET_COLUMNS[0] in pairs:
        return pairs[list(TARGET_COLUMNS)].to_numpy(np.float64, copy=True)
    return encode_one_hot(pairs["label"].to_numpy())


def finalize_targets(pairs: pd.DataFrame, gains: Gains) -> pd.DataFrame:
    """Return training pairs with their `gain`, and a `label` and a target in every row.

    A row without a label takes its teacher's most probable class. TARGET_COLUMNS are dropped if
    every target is the one-hot label.
    """
    labels, targets = pairs["label"].to_numpy(copy=True), get_targets(pairs)
    pairs = pairs.assign(gain=get_label_gains(labels, gains))
    if TEACHER_COLUMNS[0] in pairs:
        pairs["has_label"] = has_label = labels != UNLABELED
        labels[~has_label] = pairs[list(TEACHER_COLUMNS)].to_numpy()[~has_label].argmax(axis=1)
        targets[~has_label] = encode_one_hot(labels[~has_label])
        pairs["label"] = labels
    if (targets == encode_one_hot(labels)).all():
        return pairs.drop(columns=list(TARGET_COLUMNS))
    return assign_targets(pairs, targets)


def assign_targets(pairs: pd.DataFrame, targets: np.ndarray) -> pd.DataFrame:
    """Return `pairs` with `targets` [rows, 4] as TARGET_COLUMNS."""
    return pairs.assign(**dict(zip(TARGET_COLUMNS, targets.T, strict=True)))


def has_teacher_columns(table: Table, headers: Sequence[str] | None) -> bool:
    """Return whether `table` has any of the columns `data.soft_labels`."""
    return any(table.select_column(header) is not None for header in headers or ())


def read_teacher_probabilities(table: Table, headers: Sequence[str] | None) -> np.ndarray:
    """Return the columns `data.soft_labels` as normalized probabilities [rows, 4].

    A row whose four cells are empty is NaN, as is every row of a table without the columns.

    Raises:
        InputError: Only some columns are present, or a row is not a probability distribution.
    """
    if not headers or not has_teacher_columns(table, headers):
        return np.full((len(table), len(LABEL_CODES)), np.nan)
    return read_probabilities(table, headers, "data.soft_labels")


def read_probabilities(table: Table, headers: Sequence[str], setting: str) -> np.ndarray:
    """Return the columns `headers` as normalized probabilities, NaN where all four are empty."""
    values = np.column_stack([read_numbers(table.require_column(h, setting), h) for h in headers])
    totals = values.sum(axis=1)
    is_valid = (values >= 0).all(axis=1) & (np.abs(totals - 1) <= PROBABILITY_SUM_TOLERANCE)
    if (is_invalid := ~is_valid & ~np.isnan(values).all(axis=1)).any():
        raise InputError(
            f"{table.origin}: {setting}: expected four probabilities that sum to 1, or four "
            f"empty cells, in {', '.join(headers)}; got {values[is_invalid][0].tolist()} "
            f"({table.format_rows(is_invalid)})"
        )
    return values / totals[:, None]


def interpolate_ratings(ratings: np.ndarray, labels: np.ndarray, header: str) -> np.ndarray:
    """Return targets [rows, 4] between the two classes whose mean ratings enclose each rating.

    A rating beyond the lowest or highest mean is that class. A row that lacks a rating or a label
    is NaN.

    Raises:
        InputError: Fewer than two classes have ratings, or two classes have the same mean.
    """
    is_rated = ~np.isnan(ratings) & (labels != UNLABELED)
    means = pd.Series(ratings[is_rated]).groupby(labels[is_rated]).mean().sort_values()
    means = means.round(9)  # the rounding error of a mean depends on the order of the rows
    if len(means) < 2 or not means.is_unique:
        description = ", ".join(f"{LABEL_CODES[label]} {mean:g}" for label, mean in means.items())
        raise InputError(
            f"data.ratings: expected a different mean of column '{header}' for each of at least "
            f"two classes of the training rows, got {description or 'no rating'}"
        )
    targets = np.column_stack(
        [np.interp(ratings, means, means.index == label) for label in range(len(LABEL_CODES))]
    )
    return np.where(is_rated[:, None], targets, np.nan)
