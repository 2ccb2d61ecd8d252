"""A linear layer with sparse weights, for sparse features."""

import numpy as np
from scipy import sparse

from shelfrank.titles.ngrams.sparse_ops import filter_values

# A feature with weights for a larger fraction of the classes is faster as a dense row.
DENSE_ROW_FRACTION = 0.15


class SparseLinear:
    def __init__(self, weight: sparse.csr_array, bias: np.ndarray | None = None) -> None:
        """`weight` is [features, classes]."""
        self.weight = weight
        self.bias = np.zeros(weight.shape[1], np.float32) if bias is None else bias
        nonzero_counts = np.diff(weight.indptr)
        self._is_dense = nonzero_counts > DENSE_ROW_FRACTION * len(self.bias)
        self._dense_indices = (self._is_dense.cumsum() - 1).astype(np.int32)
        self._dense_weight = weight[np.flatnonzero(self._is_dense)].toarray()
        self._sparse_weight = filter_values(weight, ~np.repeat(self._is_dense, nonzero_counts))

    def __call__(self, features: sparse.csr_array) -> np.ndarray:
        """Return logits [rows, classes]."""
        frequent = filter_values(features, self._is_dense[features.indices])
        arrays = frequent.data, self._dense_indices[frequent.indices], frequent.indptr
        frequent = sparse.csr_array(arrays, (features.shape[0], len(self._dense_weight)))
        logits = frequent @ self._dense_weight
        return logits + (features @ self._sparse_weight).toarray() + self.bias
