"""The metric of a title task: macro-F1, or average precision for two classes."""

import numpy as np

from shelfrank.core.numerics import search_threshold
from shelfrank.evaluation.metrics import compute_macro_f1

MIN_PROBABILITY = 1e-7
CANDIDATE_THRESHOLDS = np.arange(1, 100) / 100


def compute_average_precision(is_positive: np.ndarray, scores: np.ndarray) -> float:
    """Tied scores have one precision, so the result does not depend on row order."""
    _, ranks = np.unique(-scores, return_inverse=True)
    positive_counts = np.bincount(ranks, is_positive)
    precisions = positive_counts.cumsum() / np.bincount(ranks).cumsum()
    return float((precisions * positive_counts).sum() / max(1, is_positive.sum()))


def compute_task_metric(
    labels: np.ndarray, scores: np.ndarray, positive_index: int | None
) -> float:
    """Return the metric of `scores` [rows, classes], which are probabilities or logits."""
    if positive_index is None:
        return compute_macro_f1(labels, scores.argmax(axis=1))
    margins = scores[:, positive_index] - scores[:, 1 - positive_index]
    return compute_average_precision(labels == positive_index, margins)


def compute_selection_scores(
    labels: np.ndarray, probabilities: np.ndarray, positive_index: int | None
) -> tuple[float, float]:
    """Return the metric and the mean log-likelihood, which breaks the ties of small samples."""
    log_likelihoods = np.log(probabilities[np.arange(len(labels)), labels] + MIN_PROBABILITY)
    metric = compute_task_metric(labels, probabilities, positive_index)
    return metric, float(log_likelihoods.mean())


def search_decision_threshold(is_positive: np.ndarray, probabilities: np.ndarray) -> float:
    """Return the threshold with the highest macro-F1 over both classes."""
    return search_threshold(
        probabilities,
        is_positive,
        CANDIDATE_THRESHOLDS,
        lambda labels, predicted: compute_macro_f1(labels.astype(int), predicted.astype(int)),
    )
