"""The pretraining losses. A batch holds the first title of every pair, then every second title."""

import copy
import math

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, cross_entropy, normalize

from shelfrank.titles.cnn.network import TextCNN, WindowBatch
from shelfrank.titles.cnn.whitening import RunningWhitening
from shelfrank.titles.settings import ByolSettings

TEMPERATURE = 0.1


def build_mlp(input_size: int, hidden_size: int, output_size: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(input_size, hidden_size),
        nn.BatchNorm1d(hidden_size),
        nn.ReLU(),
        nn.Linear(hidden_size, output_size),
    )


class Byol(nn.Module):
    """BYOL (Grill et al. 2020). With `whiten_targets`, whitening replaces the projector.

    Unwhitened targets are dominated by a few directions, which only separate the large classes.
    """

    def __init__(self, encoder: TextCNN, hidden_size: int, whiten_targets: bool) -> None:
        super().__init__()
        size = encoder.projection.out_features
        self.online = nn.Sequential(encoder)
        if not whiten_targets:
            self.online.append(build_mlp(size, hidden_size, hidden_size))
            size = hidden_size
        self.predictor = build_mlp(size, hidden_size, size)
        self.target = copy.deepcopy(self.online).requires_grad_(False)
        self.whitening = RunningWhitening(size) if whiten_targets else nn.Identity()

    def forward(self, batch: WindowBatch) -> Tensor:
        """Return the symmetric loss."""
        predictions = self.predictor(self.online(batch))
        targets = self.whitening(self.target(batch)).roll(len(predictions) // 2, 0)
        return 2 * (2 - 2 * cosine_similarity(predictions.float(), targets.float())).mean()

    @torch.no_grad()
    def update_target(self, decay: float) -> None:
        for target, online in zip(self.target.parameters(), self.online.parameters(), strict=True):
            target.lerp_(online, 1 - decay)


class ContrastiveLoss(nn.Module):
    """InfoNCE, with the batch's other pairs as negatives."""

    def __init__(self, encoder: TextCNN) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, batch: WindowBatch) -> Tensor:
        first, second = normalize(self.encoder(batch).float()).chunk(2)
        logits = (first @ second.T).float() / TEMPERATURE
        labels = torch.arange(len(logits), device=logits.device)
        return cross_entropy(logits, labels) + cross_entropy(logits.T, labels)


def build_objective(encoder: TextCNN, settings: ByolSettings) -> Byol | ContrastiveLoss:
    if settings.objective == "contrastive":
        return ContrastiveLoss(encoder)
    return Byol(encoder, settings.hidden, whiten_targets=settings.objective == "whitened")


def compute_target_decay(progress: float, initial_decay: float) -> float:
    """Return the cosine schedule's value at `progress`, which is in [0, 1]."""
    return 1 - (1 - initial_decay) * (math.cos(math.pi * progress) + 1) / 2
