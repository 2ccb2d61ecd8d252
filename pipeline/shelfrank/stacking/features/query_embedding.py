"""The similarity of a query's embedding and a title's embedding."""

import numpy as np

from shelfrank.stacking.features.base import Columns, FeatureContext, FeatureGroup


def compute_query_similarity(context: FeatureContext) -> Columns:
    text = context.text
    query_embeddings = text.model.term_vectors.embed_texts(text.terms.query)[text.query.codes]
    return {"near_query": np.vecdot(query_embeddings, text.title_embeddings)}


GROUP = FeatureGroup(
    "Query embedding",
    {"near_query": "Cosine similarity of the embeddings of the query and the title."},
    compute_query_similarity,
)
