"""An embedding for each n-gram and class, trained so that a title's sum has its class's direction.

Unlike one-vs-rest classifiers, it shares parameters between similar classes.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from shelfrank.core.logging import create_progress_bar
from shelfrank.core.numerics import l2_normalize, softmax
from shelfrank.titles.ngrams.sparse_ops import (
    MAX_EXACT_CLASS_COUNT,
    drop_empty_columns,
    filter_values,
)

EMBEDDING_SIZE = 128
BATCH_SIZE = 256
MIN_EPOCHS, MAX_EPOCHS, TARGET_STEP_COUNT = 5, 30, 750
SAMPLED_CLASS_COUNT = 512  # per step of a sampled softmax, besides the labels of the batch
DROPOUT_PROBABILITY = 0.5
LOGIT_SCALE = 14  # converts cosines to logits
NGRAM_LEARNING_RATE, CLASS_LEARNING_RATE = 0.1, 0.05
NGRAM_INIT_STD, CLASS_INIT_STD = 0.01, 0.05
ADAGRAD_EPSILON = 3e-4  # a gradient below this takes a smaller first step


def compute_gradients(
    title_embeddings: np.ndarray, class_embeddings: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the gradients of the scaled cosines' mean cross-entropy, for both embeddings."""
    unit_titles, unit_classes = l2_normalize(title_embeddings), l2_normalize(class_embeddings)
    residuals = softmax(LOGIT_SCALE * unit_titles @ unit_classes.T)
    residuals[np.arange(len(labels)), labels] -= 1
    residuals *= LOGIT_SCALE / len(labels)
    return (
        _backpropagate_normalization(residuals @ unit_classes, title_embeddings, unit_titles),
        _backpropagate_normalization(residuals.T @ unit_titles, class_embeddings, unit_classes),
    )


def _backpropagate_normalization(
    gradient: np.ndarray, vectors: np.ndarray, unit_vectors: np.ndarray
) -> np.ndarray:
    norms = np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
    return (gradient - unit_vectors * (gradient * unit_vectors).sum(axis=1, keepdims=True)) / norms


def _sample_classes(labels: np.ndarray, class_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return the sorted class indices of one step's softmax, which include `labels`."""
    if class_count <= MAX_EXACT_CLASS_COUNT:
        return np.arange(class_count)
    return np.union1d(labels, rng.integers(class_count, size=SAMPLED_CLASS_COUNT))


class _AdagradTable:
    """Row-wise AdaGrad on the rows of a batch; a dense optimizer would visit all on every step."""

    def __init__(self, row_count: int, init_std: float, rng: np.random.Generator) -> None:
        self.weight = rng.standard_normal((row_count, EMBEDDING_SIZE), np.float32) * init_std
        self._squared_sums = np.zeros(row_count, np.float32)

    def update_rows(self, indices: np.ndarray, gradient: np.ndarray, learning_rate: float) -> None:
        self._squared_sums[indices] += np.einsum("ij,ij->i", gradient, gradient) / EMBEDDING_SIZE
        step_sizes = learning_rate / (np.sqrt(self._squared_sums[indices]) + ADAGRAD_EPSILON)
        gradient *= step_sizes[:, None]
        self.weight[indices] -= gradient


@dataclass(frozen=True)
class EmbeddingBag:
    ngram_embeddings: np.ndarray  # [features, EMBEDDING_SIZE]
    class_embeddings: np.ndarray  # [classes, EMBEDDING_SIZE]

    def __call__(self, features: sparse.csr_array) -> np.ndarray:
        """Return logits [rows, classes]."""
        return l2_normalize(features @ self.ngram_embeddings) @ self.class_embeddings.T

    @classmethod
    def fit(
        cls, features: sparse.csr_array, labels: np.ndarray, class_count: int, seed: int
    ) -> Self:
        rng, batch_count = np.random.default_rng(seed), math.ceil(len(labels) / BATCH_SIZE)
        epoch_count = min(MAX_EPOCHS, max(MIN_EPOCHS, TARGET_STEP_COUNT // batch_count))
        ngram_table = _AdagradTable(features.shape[1], NGRAM_INIT_STD, rng)
        class_table = _AdagradTable(class_count, CLASS_INIT_STD, rng)
        total = epoch_count * len(labels)
        with create_progress_bar("n-gram embeddings", total, "title") as progress_bar:
            for epoch in range(epoch_count):
                batches = np.array_split(rng.permutation(len(labels)), batch_count)
                for step, indices in enumerate(batches):
                    batch = features[indices]
                    dropout_mask = rng.random(batch.nnz, np.float32) > DROPOUT_PROBABILITY
                    batch = filter_values(batch, dropout_mask)
                    class_indices = _sample_classes(labels[indices], class_count, rng)
                    title_gradient, class_gradient = compute_gradients(
                        batch @ ngram_table.weight,
                        class_table.weight[class_indices],
                        np.searchsorted(class_indices, labels[indices]),
                    )
                    batch, used_columns = drop_empty_columns(batch)
                    ngram_gradient = batch.T @ title_gradient
                    decay = 1 - (epoch + step / batch_count) / epoch_count
                    ngram_table.update_rows(
                        used_columns, ngram_gradient, NGRAM_LEARNING_RATE * decay
                    )
                    class_table.update_rows(
                        class_indices, class_gradient, CLASS_LEARNING_RATE * decay
                    )
                    progress_bar.update(len(indices))
        return cls(ngram_table.weight, LOGIT_SCALE * l2_normalize(class_table.weight))
