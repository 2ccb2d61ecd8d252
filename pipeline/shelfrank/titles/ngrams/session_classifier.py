"""An n-gram classifier plus class centroids of the titles in browsing sessions."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from shelfrank.core.numerics import softmax
from shelfrank.titles.arrays import read_arrays, read_sparse_matrix, write_sparse_matrix
from shelfrank.titles.interfaces import Classifier
from shelfrank.titles.ngrams.sparse_linear import SparseLinear
from shelfrank.titles.ngrams.vectorizer import NgramVectorizer

SESSION_DIRECTORY, CENTROIDS_FILE = "sessions", "centroids.npz"
MIN_PROBABILITY = 1e-30


def compute_log_probabilities(classifier: Classifier, titles: pd.DataFrame) -> np.ndarray:
    return np.log(classifier.predict_probabilities(titles) + MIN_PROBABILITY)


@dataclass(frozen=True)
class SessionClassifier:
    """It reads only the title, so a product need not occur in a session."""

    base: Classifier
    base_weight: float
    vectorizer: NgramVectorizer  # also has the words that no labeled title has
    linear: SparseLinear

    def predict_probabilities(self, titles: pd.DataFrame) -> np.ndarray:
        logits = self.base_weight * compute_log_probabilities(self.base, titles)
        return softmax(logits + self.linear(self.vectorizer.transform(titles)))

    def save(self, directory: Path) -> None:
        """Save everything but `base`."""
        directory /= SESSION_DIRECTORY
        directory.mkdir(exist_ok=True)
        self.vectorizer.save(directory)
        write_sparse_matrix(
            directory / CENTROIDS_FILE,
            self.linear.weight,
            bias=self.linear.bias,
            base_weight=self.base_weight,
        )

    @classmethod
    def load(cls, base: Classifier, directory: Path) -> Self:
        path = directory / SESSION_DIRECTORY / CENTROIDS_FILE
        bias, base_weight = read_arrays(path, "bias", "base_weight")
        linear = SparseLinear(read_sparse_matrix(path), bias)
        return cls(base, float(base_weight), NgramVectorizer.load(path.parent), linear)
