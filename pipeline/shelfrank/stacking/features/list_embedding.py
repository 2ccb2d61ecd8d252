"""The similarity of a title's embedding to those of the other titles in its list."""

import numpy as np
from scipy import sparse

from shelfrank.stacking.features.base import Columns, FeatureContext, FeatureGroup
from shelfrank.stacking.features.list_statistics import compute_statistics, define_statistics
from shelfrank.stacking.pair_text import divide_or_nan


def compute_list_similarity(context: FeatureContext) -> Columns:
    embeddings, group_ids = context.text.title_embeddings, context.group_ids
    pair_count = len(group_ids)
    membership = sparse.csc_array((np.ones(pair_count), group_ids, np.arange(pair_count + 1)))
    # Embeddings are quantized, so these sums are exact in any order.
    totals = np.vecdot((membership @ embeddings)[group_ids] - embeddings, embeddings)
    columns = {"near_others": divide_or_nan(totals, context.list_sizes - 1)}
    return columns | compute_statistics(columns, group_ids)


GROUP = FeatureGroup(
    "List embedding",
    {
        "near_others": "Mean embedding cosine similarity of the title to the list's other titles.",
        **define_statistics("near_others"),
    },
    compute_list_similarity,
    depends_on_list=True,
)
