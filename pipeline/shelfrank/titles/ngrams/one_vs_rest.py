"""One linear classifier for each class, trained against the rows that resemble the class.

Most rows are too far from a class to change its weights. Subsampling them makes the training time
linear in the rows, instead of in rows times classes.
"""

import numpy as np
from joblib import delayed
from scipy import sparse

from shelfrank.core.hardware import count_usable_cores
from shelfrank.core.processes import create_worker_pool
from shelfrank.titles.linear_head import ABSENT_CLASS_BIAS
from shelfrank.titles.ngrams.profiles import compute_truncated_centroids
from shelfrank.titles.ngrams.solvers import BinarySolver
from shelfrank.titles.ngrams.sparse_linear import SparseLinear
from shelfrank.titles.ngrams.sparse_ops import (
    MAX_EXACT_CLASS_COUNT,
    drop_empty_columns,
    map_row_chunks,
    select_row_maxima,
)

MIN_RANDOM_NEGATIVES = 100  # they are weighted to represent all the remaining rows
MIN_RELATIVE_WEIGHT = 0.015  # smaller weights, relative to the class's largest, are pruned
MIN_VALUES_FOR_PROCESSES = 100_000_000
MAX_CLASSES_PER_FEATURE = 32  # in the approximate search for the nearest centroids


def find_hard_negative_classes(
    features: sparse.csr_array, labels: np.ndarray, class_count: int, neighbor_count: int
) -> np.ndarray:
    """Return [rows, at most `neighbor_count`]: the classes with the nearest centroids, or -1."""
    if class_count <= neighbor_count:
        return np.tile(np.arange(class_count), (len(labels), 1))
    centroids = compute_truncated_centroids(features, labels, class_count)
    if class_count > MAX_EXACT_CLASS_COUNT:
        return _search_pruned_centroids(features, centroids, neighbor_count)
    compute_cosines = SparseLinear(centroids)

    def select_nearest(chunk: sparse.csr_array) -> np.ndarray:
        return np.argpartition(-compute_cosines(chunk), neighbor_count)[:, :neighbor_count].copy()

    return map_row_chunks(select_nearest, features, class_count)


def _search_pruned_centroids(
    features: sparse.csr_array, centroids: sparse.csr_array, neighbor_count: int
) -> np.ndarray:
    """Search an inverted index of bounded lists, so that a row's cost has a constant bound."""
    inverted_index = select_row_maxima(centroids, MAX_CLASSES_PER_FEATURE)

    def select_nearest(chunk: sparse.csr_array) -> np.ndarray:
        cosines = select_row_maxima(chunk @ inverted_index, neighbor_count)
        classes = np.full((chunk.shape[0], neighbor_count), -1)
        classes[np.arange(neighbor_count) < np.diff(cosines.indptr)[:, None]] = cosines.indices
        return classes

    return map_row_chunks(select_nearest, features, neighbor_count)


def fit_one_vs_rest(
    solver: BinarySolver,
    features: sparse.csr_array,
    labels: np.ndarray,
    class_count: int,
    hard_negative_classes: np.ndarray,
) -> SparseLinear:
    """With two classes, only the second has weights."""
    row_classes = np.c_[labels, hard_negative_classes]
    row_classes = np.where(row_classes < 0, labels[:, None], row_classes)
    row_indices = np.repeat(np.arange(len(labels)), row_classes.shape[1])
    rows_by_class = sparse.csr_array(
        (np.ones(len(row_indices)), (row_classes.ravel(), row_indices)), (class_count, len(labels))
    )
    class_indices = [1] if class_count == 2 else np.unique(labels).tolist()
    # Processes, because threads would share the global random generator of `LinearSVC`.
    is_large = features.nnz * row_classes.shape[1] > MIN_VALUES_FOR_PROCESSES
    process_count = count_usable_cores() if is_large and len(class_indices) > 1 else 1
    partitions = [class_indices[start::process_count] for start in range(process_count)]
    results = create_worker_pool(process_count)(
        delayed(_fit_classes)(solver, features, labels, rows_by_class, partition)
        for partition in partitions
    )
    weights = [sparse.csr_array((1, features.shape[1]), dtype=np.float32)] * class_count
    bias = np.full(class_count, 0 if class_count == 2 else ABSENT_CLASS_BIAS, np.float32)
    for result in results:
        for class_index, (weight, intercept) in result.items():
            weights[class_index], bias[class_index] = weight, intercept
    return SparseLinear(sparse.vstack(weights, format="csr").T.tocsr(), bias)


def _fit_classes(
    solver: BinarySolver,
    features: sparse.csr_array,
    labels: np.ndarray,
    rows_by_class: sparse.csr_array,
    class_indices: list[int],
) -> dict[int, tuple[sparse.csr_array, float]]:
    """Return each class's weight [1, features] and intercept."""
    results = {}
    for class_index in class_indices:
        start, end = rows_by_class.indptr[class_index : class_index + 2]
        near_rows = rows_by_class.indices[start:end]
        far_count = len(labels) - len(near_rows)
        sample_size = min(far_count, max(MIN_RANDOM_NEGATIVES, len(near_rows) // 4))
        # Map ranks among the far rows to row indices, without listing the far rows.
        sample = np.random.default_rng(class_index).choice(far_count, sample_size, replace=False)
        sample += np.searchsorted(near_rows - np.arange(len(near_rows)), sample, side="right")
        rows, sample_weight = np.r_[near_rows, sample], far_count / max(1, sample_size)
        sample_weights = np.r_[np.ones(len(near_rows)), np.full(sample_size, sample_weight)]
        inputs, columns = drop_empty_columns(features[rows])
        values, intercept = solver(inputs, labels[rows] == class_index, sample_weights)
        limit = MIN_RELATIVE_WEIGHT * np.abs(values).max(initial=0) if far_count else 0
        is_large = np.abs(values) > limit
        values, columns = values[is_large].astype(np.float32), columns[is_large].astype(np.int32)
        arrays = values, columns, [0, len(columns)]
        results[class_index] = sparse.csr_array(arrays, (1, features.shape[1])), intercept
    return results
