"""Inputs that the stacking tests share."""

import numpy as np
import pandas as pd

from shelfrank.config.stacking import StackSettings
from shelfrank.core.numerics import softmax
from shelfrank.stacking.features.base import FeatureContext
from shelfrank.stacking.pair_text import PairText
from shelfrank.stacking.text_model import TextModel
from shelfrank.tables.columns import PRODUCT_TEXT_COLUMNS

SETTINGS = StackSettings(min_leaf_rows=10, max_rounds=60, learning_rate=0.2)


def generate_probabilities(row_count, seed=0):
    return softmax(np.random.default_rng(seed).normal(scale=0.3, size=(row_count, 4)))


def build_frame(**columns):
    """Return pairs with the given text columns; the other columns are empty."""
    frame = pd.DataFrame(columns, dtype="str")
    return frame.reindex(columns=["query", "locale", *PRODUCT_TEXT_COLUMNS], fill_value="")


def build_context(pairs, group_ids=None, probabilities=None, text_model=None):
    """By default, lists are the queries and the term statistics come from `pairs`."""
    return FeatureContext(
        PairText(pairs, text_model or TextModel.fit(pairs["product_title"], "py3langid")),
        {"a": generate_probabilities(len(pairs)) if probabilities is None else probabilities},
        pairs["query"].factorize()[0] if group_ids is None else np.asarray(group_ids),
    )
