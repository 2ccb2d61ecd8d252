"""Cross-entropy with class indices or probabilities as targets."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from shelfrank.training.losses.base import RowLoss

MIN_CLASS_FREQUENCY = 0.01  # limits the weight of a class with few or no rows


class CrossEntropyLoss(RowLoss):
    def compute_row_losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        return functional.cross_entropy(logits.squeeze(0), targets, reduction="none")


class BalancedCrossEntropyLoss(RowLoss):
    """Cross-entropy with each class weighted by its frequency to the power of `-exponent`.

    Class weights multiply the optimal probabilities. The loss adds the weights' logarithms to the
    logits, so that the model's own probabilities stay calibrated. The mean weight of a row is 1.
    """

    def __init__(self, class_frequencies: np.ndarray, exponent: float) -> None:
        weights = class_frequencies.clip(MIN_CLASS_FREQUENCY) ** -exponent
        self._weights = torch.from_numpy(weights / (weights @ class_frequencies))

    def compute_row_losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        weights = self._weights = self._weights.to(logits)
        adjusted_logits = logits.squeeze(0) + weights.log()
        return functional.cross_entropy(adjusted_logits, targets, weights, reduction="none")
