"""Merging the folds of an encoder into one model."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn

from shelfrank.architectures.adapter import ArchitectureAdapter
from shelfrank.export.reference import compute_reference_probabilities
from shelfrank.tokenization.template import PairTemplate
from shelfrank.tokenization.token_array import TokenArray
from shelfrank.training.checkpoints import load_average, load_fold

SAMPLE_ROWS = 128
RIDGE_PENALTY = 1.0  # keeps the classifier unchanged along directions that the sample lacks


def load_merged_folds(
    adapter: ArchitectureAdapter,
    fold_paths: Sequence[Path],
    template: PairTemplate,
    sample: TokenArray,
) -> None:
    """Load the folds' mean weights, and fit the classifier to the folds' mean logits on `sample`.

    Averaging the weights of folds that have diverged shrinks and shifts the logits, but the stacker
    and the decision thresholds were fitted on the logits of single folds.
    """

    def compute_logits() -> np.ndarray:
        return np.log(compute_reference_probabilities(adapter, template, sample))

    fold_logits = []
    for path in fold_paths:
        load_fold(adapter, path)
        fold_logits.append(compute_logits())
    load_average(adapter, fold_paths)
    fit_logit_map(adapter.classifier, compute_logits(), np.mean(fold_logits, axis=0))


@torch.no_grad()
def fit_logit_map(classifier: nn.Linear, logits: np.ndarray, target_logits: np.ndarray) -> None:
    """Compose `classifier` with the affine map that takes `logits` closest to `target_logits`.

    Both are [rows, classes], up to a constant per row. Without a bias, the map is linear.
    """
    identity = np.eye(classifier.out_features)
    centering = identity - 1 / classifier.out_features
    logits, residuals = logits @ centering, (target_logits - logits) @ centering
    has_bias = classifier.bias is not None
    mean = logits.mean(axis=0) * has_bias
    inputs = logits - mean
    correction = np.linalg.solve(inputs.T @ inputs + RIDGE_PENALTY * identity, inputs.T @ residuals)
    matrix = classifier.weight.new_tensor(identity + correction.T)
    classifier.weight.copy_(matrix @ classifier.weight)
    if has_bias:
        offset = matrix.new_tensor(residuals.mean(axis=0) - mean @ correction)
        classifier.bias.copy_(matrix @ classifier.bias + offset)
