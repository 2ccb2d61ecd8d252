"""Ranking judgments by how likely they are to be wrong.

A model errs in the same way on the similar products of one query, whereas a wrong judgment differs
from theirs. So out-of-fold probabilities are first adjusted to the query's other judgments.
"""

import numpy as np
import pandas as pd
from pyarrow import compute
from scipy import sparse

from shelfrank.datasets.corrections import CORRECTED_LABEL_COLUMN
from shelfrank.datasets.judgments import SOURCE_COLUMNS
from shelfrank.datasets.labels import LABEL_CODES, PROBABILITY_COLUMNS
from shelfrank.datasets.pairs import get_group_ids
from shelfrank.text.arrays import convert_to_array

ID_COLUMNS = ("example_id", "query_id", "locale", "product_id")  # written if not empty
PSEUDOCOUNT = 0.5  # added to both counts, so that a row without similar products is not adjusted
SMOOTHING = 0.02  # added to each probability, since the smallest ones are not calibrated


def list_suspect_judgments(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows whose most probable label is not the judged one, by ascending `p_judged`.

    `rows` are judged pairs with their out-of-fold PROBABILITY_COLUMNS.
    """
    probabilities, labels = adjust_probabilities(rows), rows["label"].to_numpy()
    suggested_labels, codes = probabilities.argmax(axis=1), np.array(LABEL_CODES)
    ids = [name for name in ID_COLUMNS if (rows[name] != "").any()]
    table = rows[["query", "product_title"]].assign(
        judged_label=codes[labels],
        suggested_label=codes[suggested_labels],
        **{CORRECTED_LABEL_COLUMN: ""},
        p_judged=probabilities[np.arange(len(rows)), labels],
        **dict(zip(PROBABILITY_COLUMNS, probabilities.T, strict=True)),
    )
    table = table.join(rows.filter([*ids, *SOURCE_COLUMNS]))[suggested_labels != labels]
    return table.sort_values("p_judged", kind="stable").round(4)


def adjust_probabilities(rows: pd.DataFrame) -> np.ndarray:
    """Return each row's probabilities given its query's other labels, but not its own.

    A class's probability is multiplied by the ratio of its observed to its predicted count among
    the other rows, which are weighted by the cosine similarity of their titles to its title.
    """
    observed = np.eye(len(LABEL_CODES))[rows["label"].to_numpy()]
    predicted = rows[list(PROBABILITY_COLUMNS)].to_numpy() + SMOOTHING * observed.any(axis=0)
    predicted /= predicted.sum(axis=1, keepdims=True)
    vectors = _build_title_vectors(rows["product_title"], get_group_ids(rows))
    self_similarities = vectors.power(2).sum(axis=1)[:, None]

    def count_neighbors(values: np.ndarray) -> np.ndarray:
        # This order of multiplication never forms the similarities [rows, rows].
        return vectors @ (vectors.T @ values) - self_similarities * values + PSEUDOCOUNT

    adjusted = predicted * count_neighbors(observed) / count_neighbors(predicted)
    return adjusted / adjusted.sum(axis=1, keepdims=True)


def _build_title_vectors(titles: pd.Series, group_ids: np.ndarray) -> sparse.csr_array:
    """Return normalized TF-IDF vectors in which each query has its own dimensions."""
    word_lists = compute.utf8_split_whitespace(compute.utf8_lower(convert_to_array(titles)))
    words = word_lists.flatten().dictionary_encode()
    row_indices = compute.list_parent_indices(word_lists).to_numpy()
    word_ids = words.indices.to_numpy()
    dimensions, keys = pd.factorize(group_ids[row_indices] * len(words.dictionary) + word_ids)
    idf = np.log1p(len(titles) / np.bincount(word_ids))
    vectors = sparse.csr_array((idf[word_ids], (row_indices, dimensions)), (len(titles), len(keys)))
    norms = np.sqrt(vectors.power(2).sum(axis=1))
    return sparse.diags_array(1 / np.where(norms > 0, norms, 1)) @ vectors
