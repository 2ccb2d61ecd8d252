"""What a loaded model provides. `titles` is a non-empty result of `preprocess_titles`."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

MAX_CHUNK_PROBABILITIES, MAX_CHUNK_TITLES = 4_000_000, 10_000


class Classifier(Protocol):
    def predict_probabilities(self, titles: pd.DataFrame) -> np.ndarray:
        """Return [titles, classes]."""


class Embedder(Protocol):
    def embed_titles(self, titles: pd.DataFrame) -> np.ndarray:
        """Return [titles, dimensions]."""


class ClassPredictions(NamedTuple):
    class_indices: np.ndarray  # [titles]
    probabilities: np.ndarray  # [titles], of the predicted class
    scores: np.ndarray  # [titles], the probability of the positive or else the predicted class
    top_indices: np.ndarray  # [titles, top_k], by descending probability
    top_probabilities: np.ndarray  # [titles, top_k]


def split_title_chunks(titles: pd.DataFrame, class_count: int) -> Iterator[pd.DataFrame]:
    """Yield the inputs of a `Classifier`, so that each result has a bounded size."""
    chunk_size = min(MAX_CHUNK_TITLES, MAX_CHUNK_PROBABILITIES // class_count)
    for start in range(0, len(titles), chunk_size):
        yield titles[start : start + chunk_size]
