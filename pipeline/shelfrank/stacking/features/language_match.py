"""Whether a query and a title are in the same language."""

import numpy as np

from shelfrank.stacking.features.base import Columns, FeatureContext, FeatureGroup


def compute_language_match(context: FeatureContext) -> Columns:
    return {"same_language": np.equal(*context.text.languages)}


GROUP = FeatureGroup(
    "Language match",
    {"same_language": "1 if `query_language` equals `product_language`."},
    compute_language_match,
)
