"""A listwise loss that is compatible with calibrated probabilities (ListCE, Bai et al. 2023)."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from shelfrank.training.losses.base import Loss, MiniBatch

MIN_GAIN = 1e-6  # keeps the logarithm finite


class ListwiseLoss(Loss):
    """`base_loss`, plus a divergence over the rows of each query in the mini-batch.

    It is the KL divergence between the rows' fractions of their query's judged gain and their
    fractions of its expected gain. A query with one row, or with no gain, adds nothing.
    """

    def __init__(self, base_loss: Loss, weight: float, gains: np.ndarray) -> None:
        self.base_loss, self.weight = base_loss, weight
        self.pass_count = base_loss.pass_count
        self._gains = torch.tensor(gains / gains.max(), dtype=torch.float32)

    def compute_loss(self, logits: Tensor, batch: MiniBatch) -> Tensor:
        gains = self._gains = self._gains.to(logits.device)
        judged = gains[batch.targets] if batch.targets.ndim == 1 else batch.targets @ gains
        expected = (logits.softmax(-1) @ gains).mean(0) + MIN_GAIN
        is_same_query = (batch.group_ids[:, None] == batch.group_ids).float()
        divergences = functional.kl_div(
            (expected / (is_same_query @ expected)).log(),
            judged / (is_same_query @ judged).clamp(min=MIN_GAIN),
            reduction="none",
        )
        # Each row counts its query's divergence once, so the scale is that of a row loss.
        loss = ((is_same_query @ divergences) * batch.weights).mean()
        return self.base_loss.compute_loss(logits, batch) + self.weight * loss
