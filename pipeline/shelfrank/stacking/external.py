"""Other models' probabilities (`stack.external`), which pairs carry as feature columns."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from shelfrank.datasets.labels import PROBABILITY_COLUMNS
from shelfrank.datasets.user_features import FEATURE_PREFIX, FeatureKinds


def list_external_columns(model_name: str) -> list[str]:
    """Return the columns of pairs that hold the probabilities of `model_name`."""
    return [f"{FEATURE_PREFIX}{model_name}_{column}" for column in PROBABILITY_COLUMNS]


def get_external_features(model_names: Iterable[str]) -> FeatureKinds:
    """Return the input columns that a model stacked with `model_names` requires."""
    return {
        column.removeprefix(FEATURE_PREFIX): "numeric"
        for name in model_names
        for column in list_external_columns(name)
    }


def read_external_probabilities(
    pairs: pd.DataFrame, model_names: Sequence[str]
) -> dict[str, np.ndarray]:
    """Return each model's normalized [pairs, 4]. A row is NaN unless it has four probabilities."""
    probabilities = {}
    for name in model_names:
        values = pairs[list_external_columns(name)].to_numpy(np.float64)
        totals = values.sum(axis=1, keepdims=True)
        is_valid = (values >= 0).all(axis=1, keepdims=True) & (totals > 0)
        probabilities[name] = values / np.where(is_valid, totals, np.nan)
    return probabilities
