"""Hard-sample mining: the rows of a mini-batch with the lowest losses contribute no gradient."""

import math

from torch import Tensor

from shelfrank.training.losses.base import Loss, MiniBatch, RowLoss


class HardSampleLoss(Loss):
    """`base_loss` on the `fraction` of the rows (rounded up) with the highest unweighted losses."""

    def __init__(self, base_loss: RowLoss, fraction: float) -> None:
        self.base_loss, self.fraction = base_loss, fraction
        self.pass_count = base_loss.pass_count

    def compute_loss(self, logits: Tensor, batch: MiniBatch) -> Tensor:
        losses = self.base_loss.compute_row_losses(logits, batch.targets)
        top_losses, rows = losses.topk(max(1, math.ceil(round(self.fraction * len(losses), 9))))
        return (top_losses * batch.weights[rows]).mean()
