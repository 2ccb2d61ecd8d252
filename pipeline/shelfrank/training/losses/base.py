"""The interface between the trainer and a loss."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class MiniBatch:
    """The rows of a TrainingSet that one loss value is computed from."""

    targets: Tensor  # [rows] class indices, or [rows, classes] probabilities
    weights: Tensor  # [rows]
    group_ids: Tensor  # [rows]


class Loss(ABC):
    """A loss receives a whole mini-batch, however its rows were divided among processes."""

    pass_count = 1  # forward passes per row, each with its own dropout mask

    @abstractmethod
    def compute_loss(self, logits: Tensor, batch: MiniBatch) -> Tensor:
        """Return the scalar loss of `logits` [pass_count, rows, classes]."""


class RowLoss(Loss):
    """The mean over the rows of each row's loss times its weight."""

    @abstractmethod
    def compute_row_losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Return the unweighted losses [rows] of `logits` [pass_count, rows, classes]."""

    def compute_loss(self, logits: Tensor, batch: MiniBatch) -> Tensor:
        return (self.compute_row_losses(logits, batch.targets) * batch.weights).mean()
