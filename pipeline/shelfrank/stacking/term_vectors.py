"""Term embeddings, fitted on the co-occurrence of terms in titles."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, repeat
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from shelfrank.core.numerics import l2_normalize
from shelfrank.stacking.document_frequencies import sample_titles
from shelfrank.stacking.terms import TermSets, build_term_sets, extract_terms
from shelfrank.text.cleaning import normalize_text

if TYPE_CHECKING:
    from scipy.sparse import csr_array

DIMENSION = 64
MAX_TERMS = 20_000
MAX_TITLES = 50_000
MAX_TERM_PAIRS = 20_000_000
MAX_TITLE_CHARACTERS = 300  # a title's term pairs grow with the square of its length
CONTEXT_EXPONENT = 0.75  # smooths context counts: mutual information is biased toward rare terms
SUBSPACE_ITERATIONS = 4
MIN_NORM = 1e-4
# Embeddings are rounded to multiples of 1 / QUANTIZATION_SCALE. Their sums and dot products are
# then exact in float64, so they do not depend on the row order.
QUANTIZATION_SCALE = 2**16


@dataclass(frozen=True, eq=False)
class TermVectors:
    """A unit vector for each term that occurs in more than one training title."""

    terms: list[str] = field(default_factory=list)
    # [terms + 1, dimension]; the last row is the frequency-weighted mean of the others.
    table: np.ndarray = field(default_factory=lambda: np.zeros((1, 1), np.float32))

    @classmethod
    def fit(cls, titles: pd.Series) -> Self:
        """Factorize the positive pointwise mutual information of the terms in `titles`."""
        texts = [
            normalize_text(title[:MAX_TITLE_CHARACTERS])
            for title in sample_titles(titles, MAX_TITLES)
        ]
        term_lists = [sorted({*extract_terms(text)}) for text in texts]
        stride = 1 + sum(len(terms) ** 2 for terms in term_lists) // MAX_TERM_PAIRS
        counts = Counter(chain.from_iterable(term_lists[::stride]))
        terms = [term for term, count in counts.most_common(MAX_TERMS) if count > 1]
        if not terms:
            return cls()
        (term_sets,) = build_term_sets(texts[::stride])
        occurrences = cls(terms)._build_occurrence_matrix(term_sets)
        table = l2_normalize(_factorize(_compute_positive_pmi(occurrences)), MIN_NORM)
        mean = (occurrences @ table).sum(axis=0) / occurrences.sum()
        return cls(terms, np.vstack([table, mean]).astype(np.float32))

    def embed_texts(self, term_sets: TermSets) -> np.ndarray:
        """Return [texts, dimension]: the L2-normalized sum of each text's centered term vectors.

        A text with no known term gets the zero vector.
        """
        occurrences = self._build_occurrence_matrix(term_sets)
        sums = occurrences @ self.table[:-1] - np.diff(occurrences.indptr)[:, None] * self.table[-1]
        return (l2_normalize(sums, MIN_NORM) * QUANTIZATION_SCALE).round() / QUANTIZATION_SCALE

    @cached_property
    def _rows_by_term(self) -> dict[str, int]:
        return {term: row for row, term in enumerate(self.terms)}

    def _build_occurrence_matrix(self, term_sets: TermSets) -> csr_array:
        """Return the binary [texts, terms] matrix, with sorted column indices."""
        from scipy.sparse import csr_array  # slow to import; only a residual model needs it

        table_rows = map(self._rows_by_term.get, term_sets.vocabulary, repeat(-1))
        columns = np.fromiter(table_rows, np.int64)[term_sets.term_ids]
        keys = np.sort((term_sets.text_indices * len(self.terms) + columns)[columns >= 0])
        offsets = np.searchsorted(keys, np.arange(term_sets.text_count + 1) * len(self.terms))
        return csr_array(
            (np.ones(len(keys), np.float32), keys % len(self.terms), offsets),
            (term_sets.text_count, len(self.terms)),
        )


def _compute_positive_pmi(occurrences: csr_array) -> csr_array:
    cooccurrences = (occurrences.T @ occurrences).tocoo()
    totals = cooccurrences.sum(axis=1)
    context_probabilities = totals**CONTEXT_EXPONENT / (totals**CONTEXT_EXPONENT).sum()
    expected = totals[cooccurrences.row] * context_probabilities[cooccurrences.col]
    cooccurrences.data = np.log(cooccurrences.data / expected).clip(0)
    cooccurrences.eliminate_zeros()
    return cooccurrences.tocsr()


def _factorize(matrix: csr_array) -> np.ndarray:
    """Return U * sqrt(S) of a truncated SVD, by subspace iteration: ARPACK fails on tiny inputs."""
    basis = np.random.default_rng(0).standard_normal((matrix.shape[0], DIMENSION), np.float32)
    for _ in range(SUBSPACE_ITERATIONS):
        basis = np.linalg.qr(matrix @ (matrix.T @ basis))[0]
    _, singular_values, rotation = np.linalg.svd(matrix.T @ basis, full_matrices=False)
    return basis @ rotation.T * np.sqrt(singular_values)
