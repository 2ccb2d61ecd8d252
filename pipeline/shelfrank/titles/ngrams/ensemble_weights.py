"""The weights of an ensemble's members, fitted as a softmax regression on validation rows."""

import numpy as np

from shelfrank.core.numerics import fit_softmax_regression
from shelfrank.evaluation.metrics import compute_macro_f1

CANDIDATE_CLASS_COUNT = 40  # per validation row
MAX_TUNING_ROWS = 10_000
PRIOR_SHIFTS = (0.0, 0.25, 0.5)  # macro-F1 rewards rare classes more than the likelihood does
PENALTY = 0.1  # toward the initial weights, which a few validation rows should barely change
MAX_LOGIT_DIFFERENCE = 50
MAX_ITERATIONS = 1000


def gather_candidate_logits(
    logits: dict[str, np.ndarray], initial_weights: dict[str, float]
) -> np.ndarray:
    """Return [rows, candidates, 1 + members]: a likely class's index, then its logits."""
    terms = (
        np.float64(weight) * logits[name] for name, weight in initial_weights.items() if weight
    )
    initial_logits = np.asarray(sum(terms))
    count = min(CANDIDATE_CLASS_COUNT, initial_logits.shape[1])
    candidates = np.argpartition(-initial_logits, count - 1)[:, :count]
    members = (np.take_along_axis(logits[name], candidates, 1) for name in initial_weights)
    return np.dstack([candidates, *members])


def select_ensemble_weights(
    candidate_logits: np.ndarray,
    labels: np.ndarray,
    is_trained: np.ndarray,
    initial_weights: dict[str, float],
) -> dict[str, float]:
    """Fit the weights, and then tune that of the member "prior" for macro-F1.

    Args:
        candidate_logits: The result of `gather_candidate_logits`.
        labels: [rows].
        is_trained: [rows], true if the label has training rows. No weights predict another label.
        initial_weights: By member name.
    """
    candidates, logits = candidate_logits[..., 0].astype(int), candidate_logits[..., 1:]
    is_prior = np.array([*initial_weights]) == "prior"
    is_label = (candidates == labels[:, None]) & is_trained[:, None]
    weights = np.array([*initial_weights.values()], float)
    weights = fit_ensemble_weights(logits, is_label, weights, is_prior)
    if candidates.shape[1] > 2:
        rows = np.arange(len(labels))
        weights = max(
            (weights - shift * is_prior for shift in PRIOR_SHIFTS),
            key=lambda w: compute_macro_f1(labels, candidates[rows, (logits @ w).argmax(1)]),
        )
    return dict(zip(initial_weights, weights.round(4).tolist(), strict=True))


def fit_ensemble_weights(
    logits: np.ndarray, is_label: np.ndarray, initial_weights: np.ndarray, is_signed: np.ndarray
) -> np.ndarray:
    """Return a weight for each member.

    Args:
        logits: [rows, candidate classes, members].
        is_label: [rows, candidate classes]. Rows whose label is not a candidate are ignored.
        initial_weights: [members].
        is_signed: [members], true if the weight may be negative. A negative weight on a similarity
            can fit the validation rows, and then penalizes a title for being in the training set.
    """
    has_label = is_label.any(axis=1)
    logits, is_label = logits[has_label], is_label[has_label]
    differences = (logits - logits[is_label][:, None]).astype(float)
    return fit_softmax_regression(
        differences.clip(-MAX_LOGIT_DIFFERENCE, MAX_LOGIT_DIFFERENCE),
        is_label.astype(float),
        PENALTY,
        prior_weights=initial_weights,
        bounds=[(None if signed else 0, None) for signed in is_signed],
        max_iterations=MAX_ITERATIONS,
    )
