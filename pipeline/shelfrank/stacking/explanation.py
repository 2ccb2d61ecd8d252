"""Attributing a pair's score, and the probability of its label, to the stacker's features."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from shelfrank.core.numerics import softmax
from shelfrank.datasets.labels import LABEL_CODES
from shelfrank.datasets.predictions import Predictions
from shelfrank.stacking.calibration import compute_logits
from shelfrank.stacking.decision import SINGLE_PRODUCT
from shelfrank.stacking.model import Stacker
from shelfrank.stacking.tree_shap import TreeExplainer, get_quadrature
from shelfrank.storage.schemas.stacker import StackedOutput

PATH_NODE_COUNT = 32  # integrates to 1e-9 over a change of 20 in a logit


class Attribution(NamedTuple):
    """An output of each pair, which equals `base + contributions.sum(axis=1)`."""

    base: np.ndarray  # [pairs]
    contributions: np.ndarray  # [pairs, features]


class StackerExplainer:
    """Explains the predictions of `stacker`.

    The residual model adds a constant and one term per feature to each logit of the encoder mean:
    the trees' Shapley value, and the linear model's weight times the z-score. Integrated gradients
    along the line between the logits without and with those terms convert them to the output's
    unit.
    """

    def __init__(self, stacker: Stacker) -> None:
        self._stacker, model = stacker, stacker.residual_model
        self.feature_names = model.trees.feature_names if model else []
        self._tree_explainer = TreeExplainer(model.trees) if model else None

    def explain_predictions(
        self,
        pairs: pd.DataFrame,
        encoder_probabilities: dict[str, np.ndarray],
        group_ids: np.ndarray,
        predictions: Predictions,
    ) -> tuple[Attribution, Attribution]:
        """Return the attributions of the score, and of the predicted label's probability.

        An output that a pair takes from the encoder mean has no contributions.

        Args:
            pairs: Cleaned pairs, with every row of their lists.
            encoder_probabilities: As in `Stacker.predict`.
            group_ids: As in `Stacker.predict`.
            predictions: The result of `Stacker.predict` for these arguments.
        """
        identity, policy = np.eye(len(LABEL_CODES)), self._stacker.policy
        label_probabilities = predictions.probabilities[
            np.arange(len(pairs)), predictions.predicted
        ]
        score, label = (
            Attribution(values.copy(), np.zeros((len(pairs), len(self.feature_names))))
            for values in (predictions.score, label_probabilities)
        )
        if self._tree_explainer is None or not len(pairs):
            return score, label
        context, matrix = self._stacker.build_features(pairs, encoder_probabilities, group_ids)
        is_stacked = (context.list_sizes > 1) | (SINGLE_PRODUCT in policy.stacked_outputs)
        intercepts, terms = self._decompose_offsets(matrix[is_stacked])
        base_logits = compute_logits(context.encoder_mean[is_stacked]) + intercepts
        outputs: dict[StackedOutput, tuple[Attribution, np.ndarray]] = {
            "ranking": (score, np.array(policy.gains)),
            "classes": (label, identity[predictions.predicted[is_stacked]]),
        }
        for name, (attribution, class_values) in outputs.items():
            if name in policy.stacked_outputs:
                base, contributions = attribute_expectation(base_logits, terms, class_values)
                attribution.base[is_stacked] = base
                attribution.contributions[is_stacked] = contributions
        return score, label

    def _decompose_offsets(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Split the logit offsets into intercepts [classes] and terms [rows, features, classes]."""
        model, trees = self._stacker.residual_model, self._tree_explainer
        assert model and trees
        weights = model.linear.weights
        # With identity weights, the linear model outputs its own standardized inputs.
        z_scores = replace(model.linear, weights=np.eye(len(weights))).predict(matrix)[:, :-1]
        terms = trees.compute_contributions(matrix) + z_scores[:, :, None] * weights[:-1]
        return (trees.expected_scores + weights[-1]) / 2, terms / 2


def attribute_expectation(
    base_logits: np.ndarray, terms: np.ndarray, class_values: np.ndarray
) -> Attribution:
    """Attribute the mean of `class_values` under `softmax(base_logits + terms.sum(axis=1))`.

    Args:
        base_logits: [rows, classes].
        terms: [rows, features, classes].
        class_values: [classes] or [rows, classes].
    """
    offsets, mean_gradient = terms.sum(axis=1), np.zeros_like(base_logits)
    for node, weight in zip(*get_quadrature(PATH_NODE_COUNT), strict=True):
        probabilities = softmax(base_logits + node * offsets)
        expectation = (probabilities * class_values).sum(axis=1, keepdims=True)
        mean_gradient += weight * probabilities * (class_values - expectation)
    base = (softmax(base_logits) * class_values).sum(axis=1)
    return Attribution(base, (terms * mean_gradient[:, None]).sum(axis=2))
