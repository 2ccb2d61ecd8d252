"""Agreement between raters, from the number of ratings that each pair has in each class."""

import numpy as np


def compute_ordinal_alpha(counts: np.ndarray) -> float | None:
    """Return Krippendorff's alpha with the ordinal metric: 1 is perfect, and 0 is chance.

    Args:
        counts: [pairs, classes], with the classes in order. Pairs with one rating are ignored.

    Returns:
        None if the ratings of the other pairs are all in one class, for which alpha is undefined.
    """
    coincidences = _compute_coincidences(counts)
    totals = coincidences.sum(axis=1)
    midranks = totals.cumsum() - totals / 2
    distances = (midranks[:, None] - midranks) ** 2
    if not (expected := totals @ distances @ totals):
        return None
    return float(1 - (totals.sum() - 1) * (coincidences * distances).sum() / expected)


def compute_observed_agreement(counts: np.ndarray) -> float:
    """Return the probability that another rating of a random rating's pair has the same class."""
    coincidences = _compute_coincidences(counts)
    return float(coincidences.trace() / coincidences.sum())


def _compute_coincidences(counts: np.ndarray) -> np.ndarray:
    counts = counts[counts.sum(axis=1) > 1]
    weighted = counts / (counts.sum(axis=1, keepdims=True) - 1)
    return weighted.T @ counts - np.diag(weighted.sum(axis=0))
