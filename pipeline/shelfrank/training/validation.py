"""The loss on held-out rows at intervals during training, for the loss curves."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from shelfrank.architectures.network import CrossEncoder
from shelfrank.training.training_set import TrainingSet

MAX_ROWS = 128
BATCH_ROWS = 32
INTERVAL_COUNT = 4


class ValidationMonitor:
    """Appends [step, cross-entropy] to `losses`, before training and after each interval.

    Args:
        network: The network in training. Evaluating it consumes no random numbers.
        training_set: Contains `rows`.
        rows: The held-out rows, of which at most MAX_ROWS are used.
        total_steps: The number of optimizer steps.
        losses: The list to append to, which is part of the training checkpoint.
        autocast: Returns the mixed-precision context.
    """

    def __init__(
        self,
        network: CrossEncoder,
        training_set: TrainingSet,
        rows: np.ndarray,
        total_steps: int,
        losses: list[list[float]],
        autocast: Callable,
    ) -> None:
        self.network, self.total_steps = network, total_steps
        self.losses, self.autocast = losses, autocast
        rows = rows[:: math.ceil(len(rows) / MAX_ROWS)]
        self.rows = rows[training_set.tokens.lengths[rows].argsort()]
        self.targets = torch.from_numpy(training_set.targets[self.rows])
        self.steps = {total_steps * i // INTERVAL_COUNT for i in range(INTERVAL_COUNT + 1)}

    def record_if_due(self, completed_fraction: float) -> None:
        step = round(completed_fraction * self.total_steps)
        if step in self.steps:
            loss = functional.cross_entropy(self._compute_logits(), self.targets)
            self.losses.append([step, round(loss.item(), 4)])

    @torch.no_grad()
    def _compute_logits(self) -> Tensor:
        network, was_training = self.network, self.network.training
        network.eval()
        with self.autocast():
            batches = np.array_split(self.rows, math.ceil(len(self.rows) / BATCH_ROWS))
            logits = torch.cat([network(network.build_batch(rows)) for rows in batches])
        network.train(was_training)
        return logits.cpu()
