"""Solvers for one binary, L2-regularized linear classifier on sparse features.

Each returns the coefficients [features] and the intercept, which is regularized like a coefficient.
"""

import warnings
from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import expit
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

SVM_TOLERANCE = 0.1
NEWTON_TOLERANCE = 1e-4  # of the Newton decrement, relative to the loss
CG_TOLERANCE = 0.3
MAX_NEWTON_ITERATIONS = MAX_CG_ITERATIONS = 50
MIN_STEP_SIZE = 1e-3

# (features, is_positive, sample_weights) -> (coefficients, intercept)
type BinarySolver = Callable[[sparse.csr_array, np.ndarray, np.ndarray], tuple[np.ndarray, float]]


def fit_svm(
    features: sparse.csr_array,
    is_positive: np.ndarray,
    sample_weights: np.ndarray,
    inverse_penalty: float,
    seed: int,
) -> tuple[np.ndarray, float]:
    """Minimize the squared hinge loss by dual coordinate descent."""
    # scikit-learn needs a column, and its own conversion to float64 would sort each row.
    row_count, feature_count = features.shape
    arrays = features.data.astype(float), features.indices, features.indptr
    inputs = sparse.csr_array(arrays, (row_count, max(1, feature_count)))
    svm = LinearSVC(C=inverse_penalty, dual=True, tol=SVM_TOLERANCE, random_state=seed)
    with (
        config_context(assume_finite=True, skip_parameter_validation=True),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        svm.fit(inputs, is_positive, sample_weight=sample_weights)
    return svm.coef_[0, :feature_count], svm.intercept_[0]


def fit_logistic_regression(
    features: sparse.csr_array,
    is_positive: np.ndarray,
    sample_weights: np.ndarray,
    inverse_penalty: float,
) -> tuple[np.ndarray, float]:
    """Minimize the logistic loss by a truncated Newton method.

    One-vs-rest training solves thousands of small problems, on which scikit-learn's `newton-cg`
    takes two to three times as long for the same validation score.
    """
    transposed, penalty = features.T, 1 / inverse_penalty
    targets, sample_weights = is_positive.astype(np.float32), sample_weights.astype(np.float32)

    def compute_logits(weights: np.ndarray) -> np.ndarray:
        return features @ weights[:-1] + weights[-1]

    def backpropagate_logits(gradient: np.ndarray) -> np.ndarray:
        return np.append(transposed @ gradient, gradient.sum())

    def compute_loss(weights: np.ndarray, logits: np.ndarray) -> float:
        cross_entropy = sample_weights @ (np.logaddexp(0, logits) - targets * logits)
        return cross_entropy + penalty * (weights @ weights) / 2

    def build_hessian(curvatures: np.ndarray) -> LinearOperator:
        return LinearOperator(
            (features.shape[1] + 1,) * 2,
            lambda v: backpropagate_logits(curvatures * compute_logits(v)) + penalty * v,
            dtype=np.float32,
        )

    weights = np.zeros(features.shape[1] + 1, np.float32)  # the last one is the intercept
    prior = (sample_weights @ targets + 0.5) / (sample_weights.sum() + 1)
    weights[-1] = np.log(prior / (1 - prior))
    logits = compute_logits(weights)
    for _ in range(MAX_NEWTON_ITERATIONS):
        probabilities, loss = expit(logits), compute_loss(weights, logits)
        residuals = sample_weights * (probabilities - targets)
        gradient = backpropagate_logits(residuals) + penalty * weights
        hessian = build_hessian(sample_weights * probabilities * (1 - probabilities))
        direction = cg(hessian, -gradient, rtol=CG_TOLERANCE, maxiter=MAX_CG_ITERATIONS)[0]
        logit_changes, step_size = compute_logits(direction), 1.0
        while step_size > MIN_STEP_SIZE and loss < compute_loss(
            weights + step_size * direction, logits + step_size * logit_changes
        ):
            step_size /= 2
        weights += step_size * direction
        logits += step_size * logit_changes
        if -(gradient @ direction) < NEWTON_TOLERANCE * loss:
            break
    return weights[:-1], float(weights[-1])
