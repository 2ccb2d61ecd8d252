import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from shelfrank.titles.ngrams.sparse_ops import select_row_maxima


@given(st.floats(0, 1), st.integers(1, 9), st.integers(0, 99))
def test_row_maxima_match_dense_sort(density, count, seed):
    matrix = sparse.random_array((6, 9), density=density, format="csr", rng=seed)
    values = matrix.toarray()
    expected = values * (values >= np.sort(values)[:, [-count]])
    np.testing.assert_array_equal(select_row_maxima(matrix, count).toarray(), expected)
