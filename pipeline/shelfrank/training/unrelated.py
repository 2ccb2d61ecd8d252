"""Synthetic Irrelevant pairs: a judged query with the product of an unrelated query.

Judgments cover only what an engine returned, so they have almost no plainly unrelated product.
"""

import re

import numpy as np
import pandas as pd

from shelfrank.datasets.labels import IRRELEVANT, encode_one_hot
from shelfrank.tables.columns import PRODUCT_TEXT_COLUMNS
from shelfrank.text.cleaning import UNSPACED_SCRIPTS, normalize_text

_STEM = re.compile(rf"(?<!\w)[^\W\d{UNSPACED_SCRIPTS}]{{3,4}}|[{UNSPACED_SCRIPTS}]{{2}}")
CANDIDATES_PER_PAIR = 3  # most shops reject far fewer than two thirds


def sample_unrelated_pairs(pairs: pd.DataFrame, count: int, seed: int) -> pd.DataFrame:
    """Return up to `count` rows of `pairs` with the product of another row in the same locale.

    The first four letters of no query word occur in that product's title or in the query for
    which it was judged, so a shop with a narrow range gets few rows. The other columns, including
    `fold`, are those of the query's row.
    """
    generator = np.random.default_rng(seed)
    query_rows = generator.integers(len(pairs), size=count * CANDIDATES_PER_PAIR)
    product_rows = np.empty_like(query_rows)
    locales = pairs["locale"].factorize()[0]
    for locale in np.unique(locales):
        is_selected = locales[query_rows] == locale
        candidates = np.flatnonzero(locales == locale)
        product_rows[is_selected] = generator.choice(candidates, is_selected.sum())
    contexts = pairs["query"].iloc[product_rows] + " " + pairs["product_title"].array[product_rows]
    texts = zip(pairs["query"].iloc[query_rows], contexts, strict=True)
    selected = np.flatnonzero([_is_unrelated(query, context) for query, context in texts])[:count]
    products = pairs[["product_id", *PRODUCT_TEXT_COLUMNS]].iloc[product_rows[selected]]
    columns = {name: column.array for name, column in products.items()}
    return pairs.iloc[query_rows[selected]].assign(**columns).reset_index(drop=True)


def _is_unrelated(query: str, context: str) -> bool:
    stems, context = _STEM.findall(normalize_text(query)), normalize_text(context)
    return bool(stems) and not any(stem in context for stem in stems)


def append_unrelated_pairs(
    pairs: pd.DataFrame, targets: np.ndarray, unrelated: pd.DataFrame
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return `pairs` and their class indices or probabilities, followed by Irrelevant rows."""
    if unrelated.empty:
        return pairs, targets
    labels = np.full(len(unrelated), IRRELEVANT)
    added_targets = labels if targets.ndim == 1 else encode_one_hot(labels)
    return pd.concat([pairs, unrelated]), np.concatenate([targets, added_targets])
