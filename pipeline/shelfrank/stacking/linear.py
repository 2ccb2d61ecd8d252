"""A strongly regularized linear residual model. On few rows it has less variance than trees."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from shelfrank.core.numerics import fit_softmax_regression

WEIGHT_PENALTY = 400.0  # on standardized features; constant, so its effect decays with more rows
BIAS_PENALTY = 10.0
MAX_ABS_Z_SCORE = 4
MIN_STANDARD_DEVIATION = 1e-6
MAX_ROWS = 200_000
BLOCK_ROWS = 1024  # keeps the float64 copy of the features in the CPU cache


def _standardize(matrix: np.ndarray, mean: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Return clipped z-scores, with 0 for a missing value, and a last column of ones."""
    inputs = np.ones((len(matrix), len(mean) + 1))
    z_scores = np.subtract(matrix, mean, out=inputs[:, :-1])
    z_scores *= scale
    inputs[np.isnan(inputs)] = 0
    return inputs.clip(-MAX_ABS_Z_SCORE, MAX_ABS_Z_SCORE, out=inputs)


@dataclass(frozen=True)
class LinearModel:
    """Softmax regression on standardized features."""

    mean: np.ndarray
    scale: np.ndarray  # 1 / standard deviation; 0 for an unused feature
    weights: np.ndarray  # [features + 1, classes]; the last row is the bias

    @classmethod
    def fit(
        cls,
        matrix: np.ndarray,
        is_used: np.ndarray,
        base_logits: np.ndarray,
        labels: np.ndarray,
        sample_weights: np.ndarray,
        rows: np.ndarray,
    ) -> Self:
        """Fit an offset to `base_logits` on the `is_used` features of up to MAX_ROWS `rows`."""
        rows = rows[:: 1 + len(rows) // MAX_ROWS]
        matrix = matrix[rows].astype(float)
        masked = np.ma.masked_invalid(matrix)
        mean, deviation = masked.mean(axis=0).filled(0), masked.std(axis=0).filled(0)
        is_used = is_used & (deviation > MIN_STANDARD_DEVIATION)
        scale = np.divide(1, deviation, out=np.zeros(len(mean)), where=is_used)
        weights = fit_softmax_regression(
            _standardize(matrix, mean, scale),
            np.eye(base_logits.shape[1])[labels[rows]],
            np.append(np.full(len(mean), WEIGHT_PENALTY), BIAS_PENALTY)[:, None],
            logit_offsets=base_logits[rows],
            sample_weights=sample_weights[rows],
        )
        return cls(mean, scale, weights)

    def predict(self, matrix: np.ndarray) -> np.ndarray:
        """Return the logit offsets [rows, classes]."""
        offsets = np.empty((len(matrix), self.weights.shape[1]))
        for start in range(0, len(matrix), BLOCK_ROWS):
            block = slice(start, start + BLOCK_ROWS)
            inputs = _standardize(matrix[block], self.mean, self.scale)
            # Not a matrix product: BLAS rounds a row differently depending on its index.
            offsets[block] = np.einsum("rf,fc->rc", inputs, self.weights)
        return offsets
