"""How many of a title's words occur in the training titles, overall and in one class."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from shelfrank.titles.arrays import read_arrays, read_sparse_matrix, write_sparse_matrix
from shelfrank.titles.ngrams.sparse_ops import replace_values, sum_by_class
from shelfrank.titles.ngrams.tfidf import NgramVocabulary
from shelfrank.titles.normalization import segment_titles

CLASS_WORDS_FILE = "class_words.npz"
COUNT_SMOOTHING = 0.5  # a word that occurs in `n` titles of a class counts as n / (n + 0.5)


@dataclass(frozen=True)
class WordStatistics:
    """Each array is [titles]. The fractions are 0 for an empty title."""

    word_counts: np.ndarray  # distinct words
    vocabulary_fractions: np.ndarray  # of the words, those in any training title
    class_fractions: np.ndarray  # of the words, those in the training titles of the given class

    @property
    def familiarity(self) -> np.ndarray:
        return (self.vocabulary_fractions + self.class_fractions) / 2


@dataclass(frozen=True)
class ClassWordIndex:
    vocabulary: NgramVocabulary
    document_frequencies: sparse.csr_array  # [classes, words]

    @classmethod
    def build(cls, titles: pd.DataFrame, class_count: int) -> Self:
        vocabulary, features = NgramVocabulary.fit_transform(segment_titles(titles), "word", (1,))
        occurrences = replace_values(features, np.ones(features.nnz))
        return cls(vocabulary, sum_by_class(occurrences, titles["label"].to_numpy(), class_count))

    def compute_statistics(self, titles: pd.DataFrame, class_indices: np.ndarray) -> WordStatistics:
        """Compare each of `titles` with the class at the same position of `class_indices`."""
        texts = segment_titles(titles)
        word_counts = np.array([len(set(text.split())) for text in texts], int)
        rows, columns, frequencies = np.empty(0, int), np.empty(0, int), np.empty(0)
        if texts:
            rows, columns = self.vocabulary.transform(texts).nonzero()
        if len(rows):  # scipy returns a sparse array for empty indices
            frequencies = self.document_frequencies[class_indices[rows], columns]
        class_counts = np.bincount(rows, frequencies / (frequencies + COUNT_SMOOTHING), len(texts))
        scales = (word_counts > 0) / word_counts.clip(1)
        return WordStatistics(
            word_counts, np.bincount(rows, minlength=len(texts)) * scales, class_counts * scales
        )

    def save(self, directory: Path) -> None:
        write_sparse_matrix(
            directory / CLASS_WORDS_FILE,
            self.document_frequencies,
            hashes=self.vocabulary.hashes,
            idf=self.vocabulary.idf,
        )

    @classmethod
    def load(cls, directory: Path) -> Self:
        path = directory / CLASS_WORDS_FILE
        hashes, idf = read_arrays(path, "hashes", "idf")
        return cls(NgramVocabulary("word", (1,), hashes, idf), read_sparse_matrix(path))
