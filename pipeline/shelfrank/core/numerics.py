"""Array functions that several packages share."""

from collections.abc import Callable, Sequence

import numpy as np

SOLVER_TOLERANCE = 1e-6


def softmax(logits: np.ndarray) -> np.ndarray:
    """Return the softmax over the last axis."""
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def l2_normalize(vectors: np.ndarray, min_norm: float = 1e-12) -> np.ndarray:
    """Divide each vector along the last axis by its L2 norm, clamped to at least `min_norm`."""
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min_norm)


def search_threshold(
    probabilities: np.ndarray,
    is_positive: np.ndarray,
    thresholds: np.ndarray,
    metric: Callable[[np.ndarray, np.ndarray], float],
) -> float:
    """Return the threshold that maximizes `metric(is_positive, probabilities > threshold)`.

    Ties are broken by the distance to 0.5.
    """
    scores = np.array([metric(is_positive, probabilities > value) for value in thresholds])
    best = thresholds[scores == scores.max()]
    return float(best[np.abs(best - 0.5).argmin()])


def fit_softmax_regression(
    inputs: np.ndarray,
    targets: np.ndarray,
    penalty: np.ndarray | float,
    *,
    logit_offsets: np.ndarray | float = 0.0,
    sample_weights: np.ndarray | None = None,
    prior_weights: np.ndarray | None = None,
    bounds: Sequence[tuple[float | None, float | None]] | None = None,
    max_iterations: int = 100,
) -> np.ndarray:
    """Minimize the summed cross-entropy of `logit_offsets + inputs @ weights` with L-BFGS.

    Args:
        inputs: [rows, features] for weights [features, classes], or [rows, classes, features] for
            weights [features] that all classes share (a conditional logit).
        targets: [rows, classes] one-hot labels or probabilities.
        penalty: Adds `penalty * (weights - prior_weights) ** 2 / 2`, broadcast over the weights.
        logit_offsets: A fixed term of the logits.
        sample_weights: [rows]; 1 by default.
        prior_weights: The initial weights and the center of the penalty; 0 by default.
        bounds: (lower, upper) for each element of the flattened weights.
        max_iterations: The iteration limit.
    """
    from scipy.optimize import minimize  # slow to import, and scoring does not need it

    is_shared = inputs.ndim == 3
    shape = inputs.shape[2:] if is_shared else (inputs.shape[1], targets.shape[1])
    prior = np.zeros(shape) if prior_weights is None else prior_weights
    row_weights = np.ones(len(inputs)) if sample_weights is None else sample_weights
    row_count = max(1, len(inputs))

    def compute_loss(flat_weights: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat_weights.reshape(shape)
        probabilities, distance = softmax(logit_offsets + inputs @ weights), weights - prior
        log_likelihood = row_weights @ (targets * np.log(probabilities + 1e-300)).sum(axis=1)
        residuals = (probabilities - targets) * row_weights[:, None]
        gradient = np.tensordot(residuals, inputs, 2) if is_shared else inputs.T @ residuals
        loss = (penalty * distance**2).sum() / 2 - log_likelihood
        return loss / row_count, (gradient + penalty * distance).ravel() / row_count

    result = minimize(
        compute_loss,
        prior.ravel(),
        jac=True,
        method="L-BFGS-B",
        bounds=bounds,
        tol=SOLVER_TOLERANCE,
        options={"maxiter": max_iterations},
    )
    return result.x.reshape(shape)
