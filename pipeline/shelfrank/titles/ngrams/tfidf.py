"""TF-IDF of character and word n-grams, vectorized over all texts.

An n-gram is a span of one long array of code points, identified by a 64-bit polynomial hash.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from shelfrank.storage.schemas.titles import NgramUnit
from shelfrank.titles.ngrams.sparse_ops import normalize_rows

HASH_BASE = 0x9E3779B97F4A7C15  # odd, so it has an inverse modulo 2**64
SPACE, NEWLINE = ord(" "), ord("\n")
CHUNK_TEXTS = 10_000


@dataclass(frozen=True)
class NgramVocabulary:
    unit: NgramUnit
    ngram_sizes: Sequence[int]
    hashes: np.ndarray
    idf: np.ndarray

    @classmethod
    def fit_transform(
        cls,
        texts: list[str],
        unit: NgramUnit,
        ngram_sizes: Sequence[int],
        min_document_frequency: int = 1,
    ) -> tuple[Self, sparse.csr_array]:
        """Return the vocabulary of `texts`, and their features."""
        chunk_hashes, chunk_counts = [], []
        for start in range(0, len(texts), CHUNK_TEXTS):
            chunk = texts[start : start + CHUNK_TEXTS]
            hashes, rows = _hash_ngrams(chunk, unit, ngram_sizes)
            columns, distinct_hashes = pd.factorize(hashes)
            chunk_hashes.append(distinct_hashes)
            chunk_counts.append(_count_cells(rows, columns, (len(chunk), len(distinct_hashes))))
        columns, hashes = pd.factorize(np.concatenate(chunk_hashes))
        offsets = np.cumsum([0, *map(len, chunk_hashes)])
        for counts, offset in zip(chunk_counts, offsets, strict=False):
            counts.indices = columns[offset + counts.indices].astype(np.int32)
            counts.resize((counts.shape[0], len(hashes)))
        counts = sparse.vstack(chunk_counts, format="csr")
        frequencies = np.bincount(counts.indices, minlength=len(hashes))
        vocabulary_size = max(1, (frequencies >= min_document_frequency).sum())
        # Descending frequency makes the most used weights contiguous in the CPU cache.
        selected = np.argsort(-frequencies, kind="stable")[:vocabulary_size]
        idf = np.log((1 + len(texts)) / (1 + frequencies[selected])) + 1
        vocabulary = cls(unit, ngram_sizes, hashes[selected], idf.astype(np.float32))
        return vocabulary, vocabulary._apply_tfidf(counts[:, selected])

    def transform(self, texts: list[str]) -> sparse.csr_array:
        """Return rows with an L2 norm of 1, or of zeros if no n-gram is in the vocabulary."""
        chunk_counts = []
        for start in range(0, len(texts), CHUNK_TEXTS):
            chunk = texts[start : start + CHUNK_TEXTS]
            hashes, rows = _hash_ngrams(chunk, self.unit, self.ngram_sizes)
            columns = self._hash_index.get_indexer(hashes)
            is_known, shape = columns >= 0, (len(chunk), len(self.hashes))
            chunk_counts.append(_count_cells(rows[is_known], columns[is_known], shape))
        return self._apply_tfidf(sparse.vstack(chunk_counts, format="csr"))

    @cached_property
    def _hash_index(self) -> pd.Index:
        index = pd.Index(self.hashes)
        index.get_indexer(self.hashes[:1])  # builds the hash table before threads can race on it
        return index

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        # An unpickled `_hash_index` would lack its hash table, so it is left out.
        return type(self), (self.unit, self.ngram_sizes, self.hashes, self.idf)

    def _apply_tfidf(self, counts: sparse.csr_array) -> sparse.csr_array:
        counts.data = (1 + np.log(counts.data)) * self.idf[counts.indices]
        return normalize_rows(counts)


def _compute_powers(base: int, count: int) -> np.ndarray:
    return np.full(count, base, np.uint64).cumprod()


def _hash_ngrams(
    texts: list[str], unit: NgramUnit, ngram_sizes: Sequence[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the hash and the row of every n-gram. Each text gets a space at both ends."""
    joined = "".join([f" {text} \n" for text in texts])
    code_points = np.frombuffer(joined.encode("utf-32-le"), np.uint32)
    row_indices = np.cumsum(code_points == NEWLINE, dtype=np.int32)  # a newline is in the next row
    prefix_sums = np.zeros(len(code_points) + 1, np.uint64)
    np.cumsum(code_points * _compute_powers(HASH_BASE, len(code_points)), out=prefix_sums[1:])
    inverse_powers = _compute_powers(pow(HASH_BASE, -1, 2**64), len(code_points))
    hashes, rows = [], []
    for first, last in _iterate_spans(code_points, unit, ngram_sizes):
        is_in_one_row = (row_indices[first] == row_indices[last]) & (code_points[first] != NEWLINE)
        first, last = first[is_in_one_row], last[is_in_one_row]
        hashes.append((prefix_sums[last + 1] - prefix_sums[first]) * inverse_powers[first])
        rows.append(row_indices[first])
    return np.concatenate(hashes), np.concatenate(rows)


def _iterate_spans(
    code_points: np.ndarray, unit: NgramUnit, ngram_sizes: Sequence[int]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield first and last positions for each size. A word n-gram starts and ends at a space."""
    is_word = unit == "word"
    positions = np.flatnonzero(code_points == SPACE) if is_word else np.arange(len(code_points))
    for ngram_size in ngram_sizes:
        offset = ngram_size if is_word else ngram_size - 1
        yield positions[: max(0, len(positions) - offset)], positions[offset:]


def _count_cells(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    # One sort of packed coordinates is several times faster than scipy's sort of each row.
    cells = (rows.astype(np.int64) << 32) | columns
    cells.sort()
    run_starts = np.flatnonzero(np.diff(cells, prepend=-1))
    counts, cells = np.diff(run_starts, append=len(cells)).astype(np.float32), cells[run_starts]
    indptr = np.searchsorted(cells, np.arange(shape[0] + 1) << 32).astype(np.int32)
    return sparse.csr_array((counts, cells.astype(np.int32), indptr), shape)
