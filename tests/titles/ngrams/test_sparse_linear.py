import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from shelfrank.titles.ngrams.sparse_linear import SparseLinear


@given(st.floats(0, 1), st.integers(0, 99))
def test_layer_equals_matrix_product(density, seed):
    weight = sparse.random_array((30, 12), density=density**2, format="csr", rng=seed)
    features = sparse.random_array((5, 30), density=0.3, format="csr", rng=seed)
    np.testing.assert_allclose(SparseLinear(weight)(features), (features @ weight).toarray())
