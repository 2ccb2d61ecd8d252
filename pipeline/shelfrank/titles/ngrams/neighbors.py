"""Nearest-neighbor votes of the training titles that have words in common with a title."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from shelfrank.titles.ngrams.sparse_ops import filter_values, replace_values, sum_by_class

# More frequent words are ignored, so that the cost does not grow with the training rows.
MAX_DOCUMENT_FREQUENCY = 1000
PRIOR_VOTE_COUNT = 0.02
VOTE_NAMES = ("vote share", "near", "nearest")  # as `metrics.json` reports them


@dataclass(frozen=True)
class NeighborIndex:
    inverted_index: sparse.csr_array  # [features, training titles]
    labels: np.ndarray
    class_count: int

    @classmethod
    def build(
        cls,
        features: sparse.csr_array,
        column_mask: np.ndarray,
        labels: np.ndarray,
        class_count: int,
    ) -> Self:
        frequencies = np.bincount(features.indices, minlength=len(column_mask))
        is_indexed = column_mask & (frequencies <= MAX_DOCUMENT_FREQUENCY)
        inverted_index = filter_values(features, is_indexed[features.indices]).T.tocsr()
        # Dividing by the view's squared weight makes a title's similarity to itself 1.
        view_features = filter_values(features, column_mask[features.indices])
        squared_norm = view_features.power(2).sum(axis=1).max()
        return cls(inverted_index / np.float32(squared_norm or 1), labels, class_count)

    def compute_votes(self, features: sparse.csr_array) -> list[np.ndarray]:
        """Return [rows, classes] for each of `VOTE_NAMES`.

        They are the log ratio of a class's summed similarities**4 to its prior, and the 4-norm and
        16-norm of its similarities. High powers let the nearest titles dominate.
        """
        similarities = features @ self.inverted_index
        powers_4 = np.square(np.square(similarities.data))
        sums_4, sums_16 = (
            (replace_values(similarities, powers) @ self._one_hot_labels).toarray()
            for powers in (powers_4, np.square(np.square(powers_4.clip(1e-8))))
        )
        priors = (np.bincount(self.labels, minlength=self.class_count) + 0.5) / len(self.labels)
        log_ratios = np.log1p(sums_4 / (PRIOR_VOTE_COUNT * priors).astype(np.float32))
        return [log_ratios, np.sqrt(np.sqrt(sums_4)), sums_16 ** (1 / 16)]

    @cached_property
    def _one_hot_labels(self) -> sparse.csr_array:
        identity = sparse.eye_array(len(self.labels), dtype=np.float32, format="csr")
        return sum_by_class(identity, self.labels, self.class_count).T.tocsr()
