"""Reading and checking the label column of a titles table."""

import re
import unicodedata
from collections.abc import Callable

import numpy as np
import pandas as pd

from shelfrank.core.errors import InputError, SettingsError, format_sample_values
from shelfrank.core.logging import logger
from shelfrank.tables.columns import Table

MAX_CLASS_COUNT = 20_000
OUTLIER_CLASS_FRACTION = 0.01
AFFIRMATIVE_LABELS = ("1", "true", "yes")
# Zero-width space, word joiner, byte order mark, soft hyphen and direction marks.
_REMOVE_INVISIBLE = str.maketrans("", "", "\u200b\u2060\ufeff\u00ad\u200e\u200f")
_ZERO_DECIMALS = re.compile(r"(?<=\d)\.0+$")


def read_labels(table: Table, label_column: str, label_case: str) -> pd.Series:
    """Return the labels as text, "" if missing. `label_case` is the setting `data.label_case`."""
    labels = _merge_spellings(table.get_column(label_column), _normalize_label)
    if label_case == "keep":
        return labels
    merged = _merge_spellings(labels, _fold_label)
    if label_case == "check" and (is_variant := merged != labels).any():
        variant = labels[is_variant].iloc[0]
        raise InputError(
            f"{table.origin}: in column '{label_column}', the labels "
            f"'{merged[is_variant].iloc[0]}' and '{variant}' differ only in case or decimals "
            f"({table.format_rows(labels == variant)}); set data.label_case to ignore to merge "
            "them, or to keep"
        )
    return merged


def _normalize_label(label: str) -> str:
    """Return a key that is equal for labels that are displayed identically."""
    return " ".join(unicodedata.normalize("NFC", label.translate(_REMOVE_INVISIBLE)).split())


def _fold_label(label: str) -> str:
    return _ZERO_DECIMALS.sub("", _normalize_label(label).casefold())


def _merge_spellings(labels: pd.Series, compute_key: Callable[[str], str]) -> pd.Series:
    """Replace each label with the most frequent spelling that has the same key."""
    counts = labels.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    canonical = {"": ""}
    replacements = {
        label: canonical.setdefault(compute_key(label), label) for label in counts.index
    }
    return labels.map(replacements).astype("str")


def check_classes(
    train_labels: pd.Series, class_counts: pd.Series, origin: str, label_column: str
) -> None:
    """Raise InputError unless there are from two to `MAX_CLASS_COUNT` classes to train on."""
    if train_labels.empty:
        raise InputError(f"{origin}: no training row has a label in column '{label_column}'")
    if train_labels.nunique() < 2:
        raise InputError(
            f"{origin}: column '{label_column}' has a single class in the training rows, "
            f"{format_sample_values(train_labels[:1])}"
        )
    if len(class_counts) > MAX_CLASS_COUNT:
        raise InputError(
            f"{origin}: column '{label_column}' has {len(class_counts)} classes; "
            f"the limit is {MAX_CLASS_COUNT}"
        )
    if len(class_counts) == 3 and class_counts.min() < OUTLIER_CLASS_FRACTION * class_counts.sum():
        logger.warning(
            "%s: column '%s' has a third class, '%s', in only %d rows; "
            "empty those cells for a binary task",
            *(origin, label_column, class_counts.idxmin(), class_counts.min()),
        )


def select_positive_index(
    class_counts: pd.Series, positive_label: str | None, label_column: str
) -> int | None:
    """Return the index of `positive_label`, by default the rarer class; None unless binary."""
    classes = class_counts.index.tolist()
    if positive_label is None:
        if len(classes) > 2:
            return None
        counts = np.asarray(class_counts)
        return min((1, 0), key=lambda i: (counts[i], classes[i].lower() not in AFFIRMATIVE_LABELS))
    if len(classes) > 2:
        raise SettingsError(
            f"`positive` needs two classes, and column '{label_column}' has {len(classes)}"
        )
    keys, positive_key = [*map(_normalize_label, classes)], _normalize_label(str(positive_label))
    if positive_key not in keys:
        raise SettingsError(
            f"`positive` is '{positive_label}', and column '{label_column}' has "
            f"{format_sample_values(classes)}"
        )
    return keys.index(positive_key)
