"""Selecting the decision policy from out-of-fold probabilities."""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from shelfrank.core.logging import logger
from shelfrank.core.numerics import search_threshold
from shelfrank.datasets.labels import LABEL_CODES, SUBSTITUTE, encode_one_hot, get_label_gains
from shelfrank.datasets.predictions import Predictions
from shelfrank.evaluation.metrics import compute_query_ndcg
from shelfrank.stacking.decision import OUTPUTS, SINGLE_PRODUCT, DecisionPolicy
from shelfrank.storage.schemas.stacker import StackedOutput

THRESHOLDS = np.arange(5, 96) / 100
CLASS_WEIGHTS = (1.0, 1.1, 1.2, 1.35, 1.5, 1.75, 2.0, 2.5, 3.0)
MAX_CLASS_WEIGHT_ROWS = 50_000
MEAN_KEY, STACKED_KEY = "blend", "stacked"  # the two candidates' names in metrics.json
LOG_LABELS: dict[StackedOutput, tuple[str, str]] = {
    "alone": ("Single-product queries", "micro-F1"),
    "classes": ("Classes", "micro-F1"),
    "ranking": ("Ranking", "nDCG"),
    "substitute": ("Substitute flag", "accuracy"),
}


def compute_accuracy(expected: np.ndarray, predicted: np.ndarray) -> float:
    """Return the fraction of equal elements, which is the micro-F1 of single-label classes."""
    return float(np.mean(expected == predicted))


def fit_substitute_threshold(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """Return the threshold that maximizes the accuracy of the substitute flag."""
    return search_threshold(
        probabilities[:, SUBSTITUTE], labels == SUBSTITUTE, THRESHOLDS, compute_accuracy
    )


def fit_class_weights(probabilities: np.ndarray, labels: np.ndarray, budget: float) -> list[float]:
    """Return the weights with the best macro-F1 that lose at most `budget` of micro-F1.

    The most frequent class has weight 1, and each other class one of CLASS_WEIGHTS. Both scores
    count a row as half its label and half its probabilities, because the best of so many
    candidates on the labels alone would fit their noise.
    """
    stride = 1 + len(labels) // MAX_CLASS_WEIGHT_ROWS
    probabilities, labels = probabilities[::stride], labels[::stride]
    counts = np.bincount(labels, minlength=len(LABEL_CODES))
    targets = (encode_one_hot(labels) + probabilities) / 2
    is_weighted = (counts > 0) & (counts < counts.max())

    def score_weights(weights: tuple[float, ...]) -> tuple[float, float]:
        predicted = (probabilities * weights).argmax(axis=1)
        hits = np.bincount(predicted, targets[np.arange(len(labels)), predicted], len(counts))
        occurrences = targets.sum(axis=0) + np.bincount(predicted, minlength=len(counts))
        return hits.sum() / len(labels), (2 * hits / occurrences)[counts > 0].mean()

    candidates = list(product(*(CLASS_WEIGHTS if flag else (1.0,) for flag in is_weighted)))
    micro_f1, macro_f1 = np.array([*map(score_weights, candidates)]).T
    return list(candidates[np.where(micro_f1 >= micro_f1[0] - budget, macro_f1, -1).argmax()])


def select_policy(
    calibrated_mean: np.ndarray,
    stacked: np.ndarray,
    stacked_as_single: np.ndarray,
    labels: np.ndarray,
    group_ids: np.ndarray,
    gains: list[float],
) -> tuple[DecisionPolicy, dict[str, Any]]:
    """Use the stacked probabilities for each output where they beat the encoder mean.

    Args:
        calibrated_mean: [rows, classes], the encoder mean after temperature scaling.
        stacked: [rows, classes], out of fold, with each row in its whole list.
        stacked_as_single: The same for the first rows, with each in a list of its own.
        labels: Class indices.
        group_ids: Each row's list, numbered densely from 0.
        gains: The gain of each class.

    Returns:
        The policy, and for each output both scores and the choice.
    """
    is_single_product = np.bincount(group_ids)[group_ids] == 1
    single_labels = labels[: len(stacked_as_single)]
    comparisons = {
        SINGLE_PRODUCT: _compare_scores(
            SINGLE_PRODUCT,
            compute_accuracy(single_labels, calibrated_mean[: len(single_labels)].argmax(axis=1)),
            compute_accuracy(single_labels, stacked_as_single.argmax(axis=1)),
        )
    }

    def list_stacked_outputs() -> tuple[StackedOutput, ...]:
        return tuple(name for name, scores in comparisons.items() if scores["kept"] == STACKED_KEY)

    def score_candidate(outputs: tuple[StackedOutput, ...]) -> tuple[float, dict[str, float]]:
        policy = DecisionPolicy(outputs, gains=gains)
        inputs = calibrated_mean, stacked, is_single_product
        threshold = fit_substitute_threshold(policy.apply(*inputs).probabilities, labels)
        predictions = replace(policy, substitute_threshold=threshold).apply(*inputs)
        return threshold, _score_outputs(predictions, labels, group_ids, gains)

    mean_threshold, mean_scores = score_candidate(())
    stacked_threshold, stacked_scores = score_candidate((*OUTPUTS, *list_stacked_outputs()))
    for output in OUTPUTS:
        comparisons[output] = _compare_scores(output, mean_scores[output], stacked_scores[output])
    outputs = list_stacked_outputs()
    threshold = stacked_threshold if "substitute" in outputs else mean_threshold
    policy = DecisionPolicy(outputs if set(outputs) & set(OUTPUTS) else (), threshold, gains=gains)
    return policy, {str(output): scores for output, scores in comparisons.items()}


def _compare_scores(
    output: StackedOutput, mean_score: float, stacked_score: float
) -> dict[str, Any]:
    is_stacked = stacked_score > mean_score
    logger.info(
        "%s: out-of-fold %s %.4f for the encoder mean, %.4f for the stacker; using the %s.",
        *LOG_LABELS[output],
        mean_score,
        stacked_score,
        "stacker" if is_stacked else "encoder mean",
    )
    choice = STACKED_KEY if is_stacked else MEAN_KEY
    return {MEAN_KEY: mean_score, STACKED_KEY: stacked_score, "kept": choice}


def _score_outputs(
    predictions: Predictions, labels: np.ndarray, group_ids: np.ndarray, gains: list[float]
) -> dict[str, float]:
    row_gains = get_label_gains(labels, gains)
    return {
        "classes": compute_accuracy(labels, predictions.predicted),
        "ranking": float(
            compute_query_ndcg(group_ids, labels, predictions.score, gains=row_gains).mean()
        ),
        "substitute": compute_accuracy(labels == SUBSTITUTE, predictions.is_substitute),
    }
