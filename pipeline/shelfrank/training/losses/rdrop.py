"""R-Drop (Liang et al. 2021): a penalty on the divergence between two dropout passes."""

from torch import Tensor

from shelfrank.training.losses.base import RowLoss


class RDropLoss(RowLoss):
    """The mean of `base_loss` over two passes, plus the weighted mean of their KL divergences.

    Both terms are per row, so their ratio does not depend on the batch size.
    """

    pass_count = 2

    def __init__(self, base_loss: RowLoss, divergence_weight: float) -> None:
        self.base_loss, self.divergence_weight = base_loss, divergence_weight

    def compute_row_losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        first, second = (
            self.base_loss.compute_row_losses(part, targets) for part in logits.split(1)
        )
        log_p, log_q = logits.log_softmax(-1)
        divergence = ((log_p.exp() - log_q.exp()) * (log_p - log_q)).sum(-1) / 2
        return (first + second) / 2 + self.divergence_weight * divergence
