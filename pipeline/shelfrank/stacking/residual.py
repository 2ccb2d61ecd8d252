"""The residual model: trees and a linear model that add to the logits of the encoder mean."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from shelfrank.core.numerics import softmax
from shelfrank.stacking.calibration import compute_logits
from shelfrank.stacking.linear import LinearModel
from shelfrank.stacking.trees import TreeEnsemble


@dataclass(frozen=True)
class ResidualModel:
    """Both parts start from the encoder mean, so they only fit its errors."""

    trees: TreeEnsemble
    linear: LinearModel

    def predict(
        self, matrix: np.ndarray, encoder_mean: np.ndarray, max_threads: int = 1
    ) -> np.ndarray:
        """Return the stacked probabilities [rows, classes], from the mean of both offsets."""
        offsets = (self.trees.predict(matrix, max_threads) + self.linear.predict(matrix)) / 2
        return softmax(compute_logits(encoder_mean) + offsets)

    def get_feature_importance(self) -> dict[str, float]:
        """Return each feature's fraction of the total split gain, highest first, without zeros."""
        gains = Counter(dict(zip(self.trees.feature_names, self.trees.feature_gains, strict=True)))
        return {name: float(gain / gains.total()) for name, gain in gains.most_common() if gain}
