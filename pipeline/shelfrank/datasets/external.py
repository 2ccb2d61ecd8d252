"""Aligning another model's out-of-fold and test probabilities with the prepared pairs."""

from pathlib import Path

import numpy as np
import pandas as pd

from shelfrank.core.errors import InputError, format_sample_values
from shelfrank.datasets.labels import PROBABILITY_COLUMNS, UNLABELED
from shelfrank.datasets.queries import normalize_queries
from shelfrank.datasets.targets import read_probabilities
from shelfrank.tables.columns import Table
from shelfrank.text.arrays import clean_texts, convert_to_series

# In order of preference. `example_id` is last, because generated ids depend on the row order.
KEY_CHOICES = (("query", "product_id"), ("query", "product_title"), ("example_id",))
MIN_CHECKED_ROWS = 200  # with fewer labels, a weak model cannot be told from a shuffled one
MIN_Z_SCORE = 2
MAX_ACCURACY = 0.995


def align_external_probabilities(
    tables: list[Table], origin: Path, train: pd.DataFrame, test: pd.DataFrame
) -> tuple[np.ndarray, np.ndarray]:
    """Return the probabilities [rows, 4] in `tables` for `train` and for `test`.

    Rows are matched by key, never by position. A repeated key gets the mean of its rows.

    Raises:
        InputError: A column or a pair is missing, or a row is not a distribution; or the training
            rows' probabilities are unrelated to their labels, or reproduce them.
    """
    names = _select_key_columns(tables, origin, train, test)
    keys = pd.concat([_build_keys(_read_key_columns(t, names), names) for t in tables])
    values = np.vstack(
        [read_probabilities(t, PROBABILITY_COLUMNS, "stack.external") for t in tables]
    )
    by_key = pd.DataFrame(values, keys.array).dropna().groupby(level=0).mean()

    def align_split(pairs: pd.DataFrame, split: str) -> np.ndarray:
        pair_keys = _build_keys(pairs, names)
        rows = by_key.index.get_indexer(pair_keys)
        if (is_missing := rows < 0).any():
            raise InputError(
                f"stack.external: {origin}: has no probabilities for {is_missing.sum()} of the "
                f"{len(pairs)} {split} pairs, matched by {' and '.join(names)}: "
                f"{format_sample_values(pair_keys[is_missing].str.replace(chr(0), ' / '))}"
            )
        return by_key.to_numpy()[rows]

    train_probabilities = align_split(train, "training")
    _check_against_labels(train_probabilities, train["label"].to_numpy(), origin)
    return train_probabilities, align_split(test, "test")


def _select_key_columns(
    tables: list[Table], origin: Path, train: pd.DataFrame, test: pd.DataFrame
) -> list[str]:
    def is_available(name: str) -> bool:
        if name.endswith("_id") and any((pairs[name] == "").any() for pairs in (train, test)):
            return False  # the rows without an id would get one key, and the mean of their values
        return (train[name] != "").any() and all(name in table for table in tables)

    for names in KEY_CHOICES:
        if all(map(is_available, names)):
            has_locales = "query" in names and train["locale"].nunique() > 1
            return [*names, *(["locale"] if has_locales and is_available("locale") else [])]
    raise InputError(
        f"stack.external: {origin}: expected key columns that every pair has too: "
        + ", or ".join(" and ".join(names) for names in KEY_CHOICES)
    )


def _read_key_columns(table: Table, names: list[str]) -> pd.DataFrame:
    return pd.DataFrame({n: convert_to_series(clean_texts(table.get_array(n))) for n in names})


def _build_keys(pairs: pd.DataFrame, names: list[str]) -> pd.Series:
    first, *others = (
        normalize_queries(pairs[name]) if name in ("query", "locale") else pairs[name]
        for name in names
    )
    for column in others:
        first = first + "\0" + column
    return first


def _check_against_labels(probabilities: np.ndarray, labels: np.ndarray, origin: Path) -> None:
    """Compare the probability of each row's label with its value under a random row order."""
    if len(labels) < MIN_CHECKED_ROWS:
        return
    assert (labels != UNLABELED).all()
    excess = (probabilities - probabilities.mean(axis=0))[np.arange(len(labels)), labels]
    if excess.mean() <= MIN_Z_SCORE * excess.std() / np.sqrt(len(labels)):
        raise InputError(
            f"stack.external: {origin}: its probabilities predict the training labels no better "
            "than chance; check that its rows belong to their ids, and the order of its classes"
        )
    if (accuracy := np.mean(probabilities.argmax(axis=1) == labels)) > MAX_ACCURACY:
        raise InputError(
            f"stack.external: {origin}: reproduces {accuracy:.1%} of the training labels; expected "
            "out-of-fold probabilities, from models that did not train on the row's query"
        )
