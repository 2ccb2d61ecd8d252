"""Operations on the stored values of CSR matrices."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
from scipy import sparse

from shelfrank.core.hardware import count_usable_cores

MAX_CHUNK_ROWS, MAX_CHUNK_LOGITS = 512, 2**20
# With more classes, training approximates the steps whose cost is rows times classes.
MAX_EXACT_CLASS_COUNT = 2048


def replace_values(matrix: sparse.csr_array, values: np.ndarray) -> sparse.csr_array:
    """Return a float32 matrix with the sparsity pattern of `matrix` and the data `values`."""
    values = values.astype(np.float32)
    return sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def filter_values(matrix: sparse.csr_array, mask: np.ndarray) -> sparse.csr_array:
    """Return `matrix` with only the stored values where `mask` is true."""
    indptr = np.r_[0, mask.cumsum()][matrix.indptr].astype(matrix.indices.dtype)
    return sparse.csr_array((matrix.data[mask], matrix.indices[mask], indptr), matrix.shape)


def select_row_maxima(matrix: sparse.csr_array, count: int) -> sparse.csr_array:
    """Return `matrix` with only the `count` largest stored values of each row."""
    mask = np.ones(matrix.nnz, bool)
    for row in np.flatnonzero(np.diff(matrix.indptr) > count):
        start, end = matrix.indptr[row : row + 2]
        mask[start + np.argpartition(-matrix.data[start:end], count)[count:]] = False
    return filter_values(matrix, mask)


def drop_empty_columns(matrix: sparse.csr_array) -> tuple[sparse.csr_array, np.ndarray]:
    """Return the columns that have a stored value, and their indices in `matrix`."""
    indices, used_columns = pd.factorize(matrix.indices)
    arrays = matrix.data, indices.astype(np.int32), matrix.indptr
    return sparse.csr_array(arrays, (matrix.shape[0], len(used_columns))), used_columns


def normalize_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    """Scale each row to an L2 norm of 1, in place."""
    squares = sparse.csr_array((matrix.data**2, matrix.indices, matrix.indptr), matrix.shape)
    matrix.data /= np.repeat(np.sqrt(squares.sum(axis=1)), np.diff(matrix.indptr))
    return matrix


def sum_by_class(
    features: sparse.csr_array, labels: np.ndarray, class_count: int
) -> sparse.csr_array:
    """Return [classes, features]."""
    coordinates = labels.astype(np.int32), np.arange(len(labels), dtype=np.int32)
    ones = np.ones(len(labels), np.float32)
    membership = sparse.csr_array((ones, coordinates), (class_count, len(labels)))
    return (membership @ features).sorted_indices()


def map_row_chunks(
    function: Callable[[sparse.csr_array], np.ndarray], matrix: sparse.csr_array, class_count: int
) -> np.ndarray:
    """Apply `function` to chunks of rows in threads: scipy's products release the GIL.

    A chunk has fewer rows for a higher `class_count`, which bounds the size of its logits.
    """
    chunk_size = min(MAX_CHUNK_ROWS, MAX_CHUNK_LOGITS // class_count)
    starts = range(0, matrix.shape[0], chunk_size)
    if len(starts) == 1:
        return function(matrix)
    with ThreadPoolExecutor(count_usable_cores()) as pool:
        results = pool.map(lambda start: function(matrix[start : start + chunk_size]), starts)
        return np.concatenate(list(results))
