"""Self-training on browsing sessions.

A classifier predicts the classes of the sessions' products, and each prediction is reweighted by
those of the product's neighbors in the session graph. The soft labels then give class centroids.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from shelfrank.storage.schemas.titles import ViewRecord
from shelfrank.titles.browsing_sessions import BrowsingSessions
from shelfrank.titles.interfaces import Classifier, split_title_chunks
from shelfrank.titles.linear_head import ABSENT_CLASS_BIAS
from shelfrank.titles.ngrams.ensemble_weights import (
    MAX_TUNING_ROWS,
    gather_candidate_logits,
    select_ensemble_weights,
)
from shelfrank.titles.ngrams.session_classifier import SessionClassifier, compute_log_probabilities
from shelfrank.titles.ngrams.sparse_linear import SparseLinear
from shelfrank.titles.ngrams.sparse_ops import filter_values, normalize_rows, replace_values
from shelfrank.titles.ngrams.vectorizer import NgramVectorizer

MAX_PRODUCT_COUNT = 200_000  # the most viewed ones are used
WINDOW_SIZE = 4  # events on each side that are neighbors
HOP_COUNT = 2
MIN_PROBABILITY = 0.02  # smaller ones are pruned, so that the cost does not grow with the classes
MIN_SOFT_LABEL = 0.1
LIFT_SMOOTHING, LIFT_EXPONENT = 0.1, 0.7
INITIAL_WEIGHTS = {"base": 1.0, "centroid": 0.0, "prior": 0.0}  # keys in `metrics.json`


def smooth_predictions(
    probabilities: sparse.csr_array, adjacency: sparse.csr_array
) -> sparse.csr_array:
    """Reweight `probabilities` [products, classes] by each class's lift among the neighbors.

    The lift is the neighbors' mean probability over that of all products. It is about 1 if the
    sessions are unrelated to the classes. Each row keeps its sum.
    """
    if not probabilities.nnz:
        return probabilities
    degrees = np.repeat(adjacency.sum(axis=1), np.diff(adjacency.indptr))
    transitions, neighbor_means = replace_values(adjacency, adjacency.data / degrees), probabilities
    for _ in range(HOP_COUNT):
        is_large = neighbor_means.data > MIN_PROBABILITY
        neighbor_means = transitions @ filter_values(neighbor_means, is_large)
    rows, columns = probabilities.tocoo().coords
    lifts = neighbor_means.sorted_indices()[rows, columns] / probabilities.mean(axis=0)[columns]
    values = probabilities.data * (lifts + LIFT_SMOOTHING) ** LIFT_EXPONENT
    scales = np.bincount(rows, probabilities.data)[rows] / np.bincount(rows, values)[rows]
    return replace_values(probabilities, values * scales)


class SelfTraining:
    """The centroids that `base`, a classifier of the labeled `titles`, yields on the sessions."""

    def __init__(
        self,
        base: Classifier,
        views: Sequence[ViewRecord],
        titles: pd.DataFrame,
        class_count: int,
        browsing_sessions: BrowsingSessions,
        session_titles: pd.DataFrame,
    ) -> None:
        self.base, self.class_count, self.labels = base, class_count, titles["label"].to_numpy()
        event_counts = np.bincount(browsing_sessions.product_indices)
        indices = np.sort(np.argsort(-event_counts, kind="stable")[:MAX_PRODUCT_COUNT])
        session_titles = session_titles.iloc[indices]
        adjacency = browsing_sessions.build_adjacency(WINDOW_SIZE)[indices][:, indices]
        soft_labels = smooth_predictions(self._predict_sparse(session_titles), adjacency)
        soft_labels = filter_values(soft_labels, soft_labels.data > MIN_SOFT_LABEL)
        one_hot_labels = sparse.eye_array(class_count, dtype=np.float32, format="csr")[self.labels]
        self.vectorizer, features = NgramVectorizer.fit_transform(
            views, pd.concat([session_titles, titles[session_titles.columns]])
        )
        sums = sparse.vstack([soft_labels, one_hot_labels]).T.tocsr() @ features
        self.centroids = normalize_rows(sums).T.tocsr()  # [features, classes]
        self.class_counts = np.bincount(self.labels, minlength=class_count)
        self.log_priors = np.log(self.class_counts + 0.5, dtype=np.float32)

    def _predict_sparse(self, titles: pd.DataFrame) -> sparse.csr_array:
        chunks = map(self.base.predict_probabilities, split_title_chunks(titles, self.class_count))
        blocks = [sparse.csr_array(x * (x > MIN_PROBABILITY), dtype=np.float32) for x in chunks]
        return sparse.vstack(blocks, format="csr")

    def fit_weights(self, validation_titles: pd.DataFrame) -> dict[str, float]:
        titles, parts = validation_titles.head(MAX_TUNING_ROWS), []
        compute_cosines = SparseLinear(self.centroids)
        for chunk in split_title_chunks(titles, self.class_count):
            base_logits = compute_log_probabilities(self.base, chunk)
            logits = {
                "base": base_logits,
                "centroid": compute_cosines(self.vectorizer.transform(chunk)),
                "prior": np.broadcast_to(self.log_priors, base_logits.shape),
            }
            parts.append(gather_candidate_logits(logits, INITIAL_WEIGHTS))
        labels = titles["label"].to_numpy()
        return select_ensemble_weights(
            np.concatenate(parts), labels, np.isin(labels, self.labels), INITIAL_WEIGHTS
        )

    def build_classifier(self, weights: dict[str, float]) -> SessionClassifier:
        bias = np.float32(weights["prior"]) * self.log_priors
        bias[self.class_counts == 0] = ABSENT_CLASS_BIAS
        linear = SparseLinear(np.float32(weights["centroid"]) * self.centroids, bias)
        return SessionClassifier(self.base, weights["base"], self.vectorizer, linear)
