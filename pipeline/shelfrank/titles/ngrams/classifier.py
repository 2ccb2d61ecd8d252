"""A trained n-gram classifier: a sparse linear layer, with optional embeddings and neighbors."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from shelfrank.core.numerics import softmax
from shelfrank.titles.arrays import read_arrays, read_sparse_matrix, write_sparse_matrix
from shelfrank.titles.ngrams.embedding_bag import EmbeddingBag
from shelfrank.titles.ngrams.neighbors import NeighborIndex
from shelfrank.titles.ngrams.sparse_linear import SparseLinear
from shelfrank.titles.ngrams.sparse_ops import map_row_chunks
from shelfrank.titles.ngrams.vectorizer import NgramVectorizer

LINEAR_FILE, EMBEDDING_BAG_FILE, NEIGHBORS_FILE = "linear.npz", "bag.npz", "neighbours.npz"


def append_squares(features: sparse.csr_array) -> sparse.csr_array:
    return sparse.hstack([features, features.power(2)], format="csr")


@dataclass(frozen=True)
class NgramClassifier:
    vectorizer: NgramVectorizer
    linear: SparseLinear  # its input is `append_squares(features)`
    embedding_bag: EmbeddingBag | None
    neighbor_index: NeighborIndex | None
    vote_weights: np.ndarray

    def predict_probabilities(self, titles: pd.DataFrame) -> np.ndarray:
        features = self.vectorizer.transform(titles)
        return map_row_chunks(self._score_features, features, len(self.linear.bias))

    def _score_features(self, features: sparse.csr_array) -> np.ndarray:
        logits = self.linear(append_squares(features))
        if self.embedding_bag:
            logits += self.embedding_bag(features)
        if self.neighbor_index:
            all_votes = self.neighbor_index.compute_votes(features)
            for weight, votes in zip(self.vote_weights, all_votes, strict=True):
                logits += np.float32(weight) * votes
        return softmax(logits.astype(float))

    def save(self, directory: Path) -> None:
        self.vectorizer.save(directory)
        write_sparse_matrix(directory / LINEAR_FILE, self.linear.weight, bias=self.linear.bias)
        if self.embedding_bag:
            np.savez(
                directory / EMBEDDING_BAG_FILE,
                ngrams=self.embedding_bag.ngram_embeddings.astype(np.float16),
                classes=self.embedding_bag.class_embeddings,
            )
        if self.neighbor_index:
            write_sparse_matrix(
                directory / NEIGHBORS_FILE,
                self.neighbor_index.inverted_index,
                labels=self.neighbor_index.labels,
                weights=self.vote_weights,
            )

    @classmethod
    def load(cls, directory: Path) -> Self:
        [bias] = read_arrays(directory / LINEAR_FILE, "bias")
        linear = SparseLinear(read_sparse_matrix(directory / LINEAR_FILE), bias)
        embedding_bag, neighbor_index, vote_weights = None, None, np.empty(0)
        if (path := directory / EMBEDDING_BAG_FILE).exists():
            ngrams, classes = read_arrays(path, "ngrams", "classes")
            embedding_bag = EmbeddingBag(ngrams.astype(np.float32), classes.astype(np.float32))
        if (path := directory / NEIGHBORS_FILE).exists():
            labels, vote_weights = read_arrays(path, "labels", "weights")
            neighbor_index = NeighborIndex(read_sparse_matrix(path), labels, len(bias))
        vectorizer = NgramVectorizer.load(directory)
        return cls(vectorizer, linear, embedding_bag, neighbor_index, vote_weights)
