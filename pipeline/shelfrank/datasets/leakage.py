"""Detecting a feature that determines the label, by cross-validating a one-feature classifier."""

import numpy as np
import pandas as pd

from shelfrank.datasets.labels import LABEL_CODES
from shelfrank.datasets.user_features import FEATURE_PREFIX, get_feature_kinds

MIN_ERROR_REDUCTION = 0.8
MIN_BASELINE_ERRORS = 10  # with fewer errors to remove, any feature may remove them by chance


def find_leaking_features(train: pd.DataFrame) -> dict[str, float]:
    """Return the error reduction of each feature for which it is at least MIN_ERROR_REDUCTION.

    The error reduction is the larger of those for the four classes and for E against the rest.
    """
    is_judged = train["has_label"].to_numpy() if "has_label" in train else np.ones(len(train), bool)
    labels, folds = (train[name].to_numpy()[is_judged] for name in ("label", "fold"))
    reductions = {}
    for name, kind in get_feature_kinds(train).items():
        column = train[FEATURE_PREFIX + name][is_judged]
        reductions[name] = max(
            compute_error_reduction(column, classes, folds, is_numeric=kind == "numeric")
            for classes in (labels, np.minimum(labels, 1))
        )
    return {name: value for name, value in reductions.items() if value >= MIN_ERROR_REDUCTION}


def compute_error_reduction(
    values: pd.Series, classes: np.ndarray, folds: np.ndarray, is_numeric: bool
) -> float:
    """Return the fraction of the majority class's errors that a lookup of `values` removes.

    A row is predicted as the most frequent class of the rows in other folds that have its value,
    or for a number the nearest value. A missing value is a value of its own.
    """
    baseline_errors = len(classes) - np.bincount(classes, minlength=1).max()
    if baseline_errors < MIN_BASELINE_ERRORS:
        return 0.0
    codes, distinct_values = values.factorize(sort=True, use_na_sentinel=False)
    shape = (len(distinct_values), len(LABEL_CODES))
    cells = codes * shape[1] + classes
    total_counts = np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)
    error_count = 0
    for fold in np.unique(folds):
        in_fold = folds == fold
        counts = total_counts - np.bincount(cells[in_fold], minlength=total_counts.size).reshape(
            shape
        )
        is_seen = counts.any(axis=1)
        predictions = np.where(is_seen, counts.argmax(axis=1), counts.sum(axis=0).argmax())
        if is_numeric:
            numbers = distinct_values.to_numpy()
            is_number = ~np.isnan(numbers)
            if (is_reference := is_seen & is_number).any():
                references = numbers[is_reference]
                nearest = np.searchsorted(
                    references[:-1] / 2 + references[1:] / 2, numbers[is_number]
                )
                predictions[is_number] = predictions[is_reference][nearest]
        error_count += (predictions[codes[in_fold]] != classes[in_fold]).sum()
    return float(1 - error_count / baseline_errors)
