"""Per-class statistics of the features, as weights that take one pass over the rows."""

import numpy as np
from scipy import sparse

from shelfrank.titles.ngrams.sparse_ops import (
    filter_values,
    normalize_rows,
    replace_values,
    sum_by_class,
)

CENTROID_FEATURE_COUNT = 400


def compute_truncated_centroids(
    features: sparse.csr_array, labels: np.ndarray, class_count: int
) -> sparse.csr_array:
    """Return [features, classes]: the largest values of each class's mean, L2-normalized."""
    sums = sum_by_class(features, labels, class_count)
    for values in np.split(sums.data, sums.indptr[1:-1]):
        values[np.argsort(-values, kind="stable")[CENTROID_FEATURE_COUNT:]] = 0
    return normalize_rows(filter_values(sums, sums.data > 0)).T.tocsr()


def compute_class_profiles(
    features: sparse.csr_array, labels: np.ndarray, class_count: int
) -> dict[str, sparse.csr_array]:
    """Return weights [features, classes] under the names that `metrics.json` reports.

    `mean` gives the cosine with the class's centroid. `core` does the same with each feature
    weighted by its document frequency in the class. `cover`, on squared features, gives the
    fraction of a title's n-grams that occur in the class.
    """
    sums = sum_by_class(features, labels, class_count)
    frequencies = _count_documents(features, labels, class_count).data
    profiles = {
        "mean": normalize_rows(replace_values(sums, sums.data)),
        "core": normalize_rows(replace_values(sums, sums.data * frequencies)),
        "cover": replace_values(sums, frequencies / (frequencies + 0.5)),
    }
    return {name: weight.T.tocsr() for name, weight in profiles.items()}


def compute_feature_weights(
    features: sparse.csr_array, labels: np.ndarray, class_count: int
) -> np.ndarray:
    """Return a scale for each feature that grows with its information about the class."""
    counts = _count_documents(features, labels, class_count)
    if class_count == 2:  # the naive Bayes log-count ratio (Wang and Manning 2012)
        smoothed = counts.toarray() + 1
        first, second = smoothed / smoothed.sum(axis=1, keepdims=True)
        return np.sqrt(np.abs(np.log(second / first)) + 1e-3)
    columns, feature_count = counts.indices, counts.shape[1]
    posteriors = counts.data / (np.bincount(columns, counts.data, feature_count)[columns] + 2)
    class_priors = np.bincount(labels, minlength=class_count) / len(labels)
    priors = np.repeat(class_priors, np.diff(counts.indptr))
    terms = posteriors * np.log(np.maximum(posteriors / priors, 1))
    scales = np.sqrt(np.bincount(columns, terms, feature_count) + 0.1).astype(np.float32)
    # Preserve the matrix's norm, so that a penalty has the same effect with and without scaling.
    scaled_norm = np.linalg.norm(features.data * scales[features.indices])
    return scales * np.linalg.norm(features.data) / scaled_norm


def _count_documents(
    features: sparse.csr_array, labels: np.ndarray, class_count: int
) -> sparse.csr_array:
    return sum_by_class(replace_values(features, features.data > 0), labels, class_count)
