"""List statistics of the similarity of a query's embedding and a title's embedding."""

from shelfrank.stacking.features import query_embedding
from shelfrank.stacking.features.base import Columns, FeatureContext, FeatureGroup
from shelfrank.stacking.features.list_statistics import compute_statistics, define_statistics


def compute_query_similarity_statistics(context: FeatureContext) -> Columns:
    return compute_statistics(context.compute_features(query_embedding.GROUP), context.group_ids)


GROUP = FeatureGroup(
    "List statistics of the query embedding",
    define_statistics(*query_embedding.GROUP.definitions),
    compute_query_similarity_statistics,
    depends_on_list=True,
)
