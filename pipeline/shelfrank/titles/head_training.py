"""Logistic regression on frozen title embeddings, with its penalty selected on validation rows."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from shelfrank.core.numerics import softmax
from shelfrank.titles.interfaces import Embedder
from shelfrank.titles.linear_head import ABSENT_CLASS_BIAS, save_head
from shelfrank.titles.metrics import compute_selection_scores
from shelfrank.titles.task import Task

INVERSE_PENALTIES = (0.1, 1.0, 10.0, 100.0, 1000.0)  # for embeddings with a norm of about 1
MAX_ITERATIONS = 100


def fit_head(embedder: Embedder, task: Task, directory: Path) -> dict[str, Any]:
    """Save the best head in `directory`, and return its hyperparameters."""
    train_embeddings = embedder.embed_titles(task.train)
    tuning_embeddings = embedder.embed_titles(task.tuning_titles)
    tuning_labels = task.tuning_titles["label"].to_numpy()
    mean = train_embeddings.mean(axis=0)
    scale = (train_embeddings.std(axis=0) + 1e-6) * len(mean) ** 0.5
    standardized = (train_embeddings - mean) / scale
    class_weight = None if task.is_binary else "balanced"  # as in macro-F1
    regression = LogisticRegression(
        class_weight=class_weight, max_iter=MAX_ITERATIONS, warm_start=True
    )
    best_scores, best_inverse_penalty = (-np.inf, -np.inf), INVERSE_PENALTIES[0]
    for inverse_penalty in INVERSE_PENALTIES:
        # scikit-learn warns about many classes, and about reaching MAX_ITERATIONS.
        with warnings.catch_warnings(action="ignore"):
            regression.set_params(alpha=1 / inverse_penalty).fit(standardized, task.train["label"])
        weight = np.zeros((len(mean), len(task.classes)))
        bias = np.full(len(task.classes), ABSENT_CLASS_BIAS)
        bias[regression.classes_[0]] = 0  # with two classes, only the second has coefficients
        fitted_classes = regression.classes_[-len(regression.coef_) :]
        weight[:, fitted_classes] = (regression.coef_ / scale).T
        bias[fitted_classes] = regression.intercept_ - mean @ weight[:, fitted_classes]
        probabilities = softmax(tuning_embeddings @ weight + bias)
        scores = compute_selection_scores(tuning_labels, probabilities, task.positive_index)
        if scores > best_scores:
            best_scores, best_inverse_penalty = scores, inverse_penalty
            save_head(weight, bias, directory)
        elif inverse_penalty > INVERSE_PENALTIES[1]:
            break
    return {"C": best_inverse_penalty}
