"""Training losses, one per file."""

import numpy as np

from shelfrank.config.training import TrainSettings
from shelfrank.datasets.labels import GAINS
from shelfrank.training.losses.base import Loss, RowLoss
from shelfrank.training.losses.cross_entropy import BalancedCrossEntropyLoss, CrossEntropyLoss
from shelfrank.training.losses.hard_samples import HardSampleLoss
from shelfrank.training.losses.listwise import ListwiseLoss
from shelfrank.training.losses.rdrop import RDropLoss


def create_loss(
    settings: TrainSettings, class_frequencies: np.ndarray, gains: np.ndarray = GAINS
) -> Loss:
    """Return the loss that `settings` selects."""
    row_loss: RowLoss = CrossEntropyLoss()
    if settings.class_balance:
        row_loss = BalancedCrossEntropyLoss(class_frequencies, settings.class_balance)
    if settings.rdrop:
        row_loss = RDropLoss(row_loss, settings.rdrop_weight)
    loss = HardSampleLoss(row_loss, settings.hard_share) if settings.hard_samples else row_loss
    return ListwiseLoss(loss, settings.listwise_weight, gains) if settings.listwise_weight else loss
