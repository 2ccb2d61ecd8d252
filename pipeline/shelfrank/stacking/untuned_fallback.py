"""Keeping the untuned reranker's order unless training has improved on it out of fold."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from shelfrank.core.logging import logger
from shelfrank.datasets.labels import compute_expected_gain, get_label_gains
from shelfrank.datasets.pairs import get_group_ids
from shelfrank.datasets.predictions import Predictions
from shelfrank.evaluation.metrics import compute_query_ndcg, has_mixed_labels
from shelfrank.stacking.model import Stacker

MIN_STANDARD_ERRORS = 1.0  # by which the trained model's nDCG@10 must exceed the untuned one's
MIN_QUERIES = 20  # with fewer, the standard error itself is unreliable
# With this many rows but hardly any list to rank, the labels are the better guide.
MIN_ROWS_WITHOUT_LISTS = 3_000


def compare_with_untuned(
    train: pd.DataFrame, scores: np.ndarray, untuned_scores: np.ndarray, gains: list[float]
) -> dict[str, Any]:
    """Return the entry of `metrics.json` that says which of the two scores the model keeps.

    Args:
        train: The judged pairs.
        scores: The trained model's out-of-fold scores.
        untuned_scores: NaN for the queries that are left out of the comparison.
        gains: The gain of each class.
    """
    is_scored = ~np.isnan(untuned_scores)
    labels = train["label"].to_numpy()[is_scored]
    group_ids = pd.factorize(get_group_ids(train)[is_scored])[0]
    trained_ndcg, untuned_ndcg = (
        compute_query_ndcg(group_ids, labels, values[is_scored], 10, get_label_gains(labels, gains))
        for values in (scores, untuned_scores)
    )
    differences = (trained_ndcg - untuned_ndcg)[has_mixed_labels(group_ids, labels)]
    is_better = len(train) >= MIN_ROWS_WITHOUT_LISTS
    if len(differences) >= MIN_QUERIES:
        standard_error = differences.std(ddof=1) / np.sqrt(len(differences))
        is_better = differences.mean() > MIN_STANDARD_ERRORS * standard_error
    if not is_better:
        logger.info(
            "Ranking: %d queries do not show that training improved the order, so the model keeps "
            "the untuned reranker for its score. That takes one more encoder pass; see "
            "stack.untuned_fallback.",
            len(trained_ndcg),
        )
    return {
        "trained": float(trained_ndcg.mean()),
        "untuned": float(untuned_ndcg.mean()),
        "kept": "trained" if is_better else "untuned",
    }


def apply_untuned_fallback(
    stacker: Stacker,
    predictions: Predictions,
    untuned_probabilities: np.ndarray,
    untuned_gains: list[float],
) -> tuple[Stacker, Predictions]:
    """Return `stacker` and its `predictions` with only the score replaced."""
    outputs = tuple(name for name in stacker.policy.stacked_outputs if name != "ranking")
    policy = replace(stacker.policy, stacked_outputs=outputs)
    return (
        replace(stacker, policy=policy, untuned_gains=untuned_gains),
        replace(predictions, score=compute_expected_gain(untuned_probabilities, untuned_gains)),
    )
