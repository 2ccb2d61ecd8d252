"""The TF-IDF similarity of a title to the other titles in its list."""

import numpy as np
from scipy import sparse

from shelfrank.datasets.labels import LABEL_CODES
from shelfrank.stacking.features.base import Columns, FeatureContext, FeatureGroup
from shelfrank.stacking.pair_text import PairText
from shelfrank.stacking.terms import expand_segments

MIN_TOTAL_WEIGHT = 1e-6
# Subtracting a row from its list's sum leaves rounding noise, which tree splits would amplify.
DECIMALS = 6


def _compute_tfidf(text: PairText) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the distinct titles' unit vectors, as segment sizes, term ids and weights."""
    term_sets = text.terms.title
    # A title without terms gets the empty term, which has id 0.
    empty_offsets = term_sets.sizes.cumsum()[term_sets.sizes == 0]
    term_ids, sizes = np.insert(term_sets.term_ids, empty_offsets, 0), term_sets.sizes.clip(1)
    weights = text.idf[term_ids]
    norms = np.sqrt(np.add.reduceat(weights**2, sizes.cumsum() - sizes))
    return sizes, term_ids, weights / np.repeat(norms, sizes)


def compute_title_similarity(context: FeatureContext) -> Columns:
    """Compute weighted means over the other rows of each list, in time linear in the rows.

    Each (list, term) has its own column of a sparse matrix. The product of a row with the
    weighted column sums is then the weighted sum of its cosine similarities within its list.
    """
    text = context.text
    # A canonical row order makes the sums bit-identical for any input order.
    title_ranks = np.argsort(np.argsort(text.title.distinct, kind="stable"))
    order = np.lexsort((title_ranks[text.title.codes], *context.encoder_mean.T, context.group_ids))
    group_ids, title_codes = context.group_ids[order], text.title.codes[order]
    exact, irrelevant = (context.encoder_mean[order, LABEL_CODES.index(code)] for code in "EI")

    sizes, term_ids, weights = _compute_tfidf(text)
    rows, indices = expand_segments(sizes, title_codes)
    keys = group_ids[rows] * len(text.idf) + term_ids[indices]
    distinct_keys, columns = np.unique(keys, return_inverse=True)
    vectors = sparse.csr_array(
        (weights[indices], columns, np.append(0, sizes[title_codes].cumsum())),
        (len(order), len(distinct_keys)),
    )

    def sum_others(values: np.ndarray) -> np.ndarray:
        return np.bincount(group_ids, values)[group_ids] - values

    def compute_mean(total: np.ndarray, weight: np.ndarray) -> np.ndarray:
        mean = total / np.where(weight > MIN_TOTAL_WEIGHT, weight, np.nan)
        return mean.round(DECIMALS)

    ones, top_weights = np.ones(len(order)), exact**3
    row_values = np.stack([ones, top_weights, exact, irrelevant], axis=1)
    cosine_sum, top_sum, exact_sum, irrelevant_sum = (
        vectors @ (vectors.T @ row_values) - row_values
    ).T
    mean_similarity = compute_mean(cosine_sum, sum_others(ones))
    top_similarity = compute_mean(top_sum, sum_others(top_weights))
    neighbor_exact = compute_mean(exact_sum, cosine_sum)
    features = {
        "like_others": mean_similarity,
        "like_top": top_similarity,
        "more_like_top": top_similarity - mean_similarity,
        "similar_p_exact": neighbor_exact,
        "similar_p_exact_gap": neighbor_exact - exact,
        "similar_p_irrelevant": compute_mean(irrelevant_sum, cosine_sum),
    }
    inverse_order = np.argsort(order)
    return {name: values[inverse_order] for name, values in features.items()}


GROUP = FeatureGroup(
    "Title similarity",
    {
        "like_others": "Mean TF-IDF cosine similarity of the title to the list's other titles.",
        "like_top": "The same mean, with each other title weighted by its `p_exact` cubed.",
        "more_like_top": "`like_top` minus `like_others`.",
        "similar_p_exact": "Mean `p_exact` of the list's other pairs, weighted by that similarity.",
        "similar_p_exact_gap": "`similar_p_exact` minus `p_exact`.",
        "similar_p_irrelevant": "Mean `p_irrelevant` of the other pairs, with the same weights.",
    },
    compute_title_similarity,
    depends_on_list=True,
)
