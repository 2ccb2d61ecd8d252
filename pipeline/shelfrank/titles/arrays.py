"""Named arrays in `.npz` files. Pickled objects are never loaded."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse


def read_arrays(path: Path, *names: str) -> list[np.ndarray]:
    with np.load(path, allow_pickle=False) as stored:
        return [stored[name] for name in names]


def write_sparse_matrix(path: Path, matrix: sparse.csr_array, **other_arrays: Any) -> None:
    np.savez(
        path,
        shape=matrix.shape,
        data=matrix.data,
        indices=matrix.indices,
        indptr=matrix.indptr,
        **other_arrays,
    )


def read_sparse_matrix(path: Path) -> sparse.csr_array:
    data, indices, indptr, shape = read_arrays(path, "data", "indices", "indptr", "shape")
    matrix = sparse.csr_array((data, indices, indptr), tuple(shape))
    matrix.check_format()  # scipy's products do not check the bounds of the indices
    return matrix
