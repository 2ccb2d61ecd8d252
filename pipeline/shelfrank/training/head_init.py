"""Initializing the classifier from the class frequencies and a reranker's score, if it has one."""

import math

import numpy as np
import torch

from shelfrank.architectures.network import CrossEncoder
from shelfrank.core.numerics import fit_softmax_regression
from shelfrank.training.head_noise import add_head_noise
from shelfrank.training.head_transfer import is_transferred_classifier
from shelfrank.training.training_set import TrainingSet

MAX_SAMPLE_ROWS = 512
BATCH_ROWS = 32
FULL_NOISE_ROWS = 4_000  # fewer rows give too few steps to train away all of the noise
# Per-row L2 penalties, which keep the fit finite if a class is absent or perfectly separated.
SLOPE_PENALTY, BIAS_PENALTY = 2e-3, 2e-4


@torch.no_grad()
def initialize_head(network: CrossEncoder, training_set: TrainingSet, rows: np.ndarray) -> None:
    """Fit a slope and a bias per class on a sample of `rows`; see `replace_classifier`.

    A classifier that was transferred from the checkpoint is left unchanged.
    """
    classifier = network.adapter.classifier
    if is_transferred_classifier(classifier.weight):
        return
    noise_scale = min(1, len(rows) / FULL_NOISE_ROWS)
    rows = rows[:: math.ceil(len(rows) / MAX_SAMPLE_ROWS)]
    network.eval()

    def compute_logits() -> torch.Tensor:
        chunks = np.array_split(rows, math.ceil(len(rows) / BATCH_ROWS))
        return torch.cat([network(network.build_batch(chunk)) for chunk in chunks])

    is_reranker = bool(classifier.weight.any())
    scores = compute_logits()[:, 0].cpu().numpy() if is_reranker else np.zeros(len(rows))

    targets = training_set.targets[rows]
    slopes, biases = fit_softmax_regression(
        np.column_stack([scores, np.full(len(rows), float(classifier.bias is not None))]),
        np.eye(classifier.out_features)[targets] if targets.ndim == 1 else targets,
        penalty=len(rows) * np.array([[SLOPE_PENALTY], [BIAS_PENALTY]]),
        sample_weights=training_set.weights[rows],
    )
    classifier.weight *= classifier.weight.new_tensor(slopes)[:, None]
    if classifier.bias is not None:
        classifier.bias.copy_(torch.from_numpy(biases))
    if is_reranker:
        add_head_noise(network.adapter, compute_logits, noise_scale)
    else:  # a zero classifier would pass no gradient; folds that are averaged need the same one
        noise = torch.randn(classifier.weight.shape, generator=torch.Generator().manual_seed(0))
        classifier.weight.copy_(noise * network.adapter.config.initializer_range)
