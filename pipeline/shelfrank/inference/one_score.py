"""The predictions of an untuned reranker, which has one logit instead of four labels."""

from dataclasses import replace
from typing import Any

import numpy as np

from shelfrank.datasets.predictions import Predictions
from shelfrank.stacking.model import Stacker

MAX_SIGMOID_LOGIT = 15.0


class OneScoreStacker(Stacker):
    """For an encoder whose `p_exact` is the sigmoid of its logit, and `p_irrelevant` the rest."""

    def predict(self, pairs: Any, *arguments: Any, **options: Any) -> Predictions:
        predictions = super().predict(pairs, *arguments, **options)
        return replace(predictions, score=compute_ordered_score(predictions.probabilities))


def recover_logits(probabilities: np.ndarray) -> np.ndarray:
    """Return the reranker's logit of each row of `probabilities` [rows, 4]."""
    with np.errstate(divide="ignore"):
        return np.log(probabilities[:, 0]) - np.log(probabilities[:, -1])


def compute_ordered_score(probabilities: np.ndarray) -> np.ndarray:
    """Return `p_exact` to within 4e-7, as a strictly increasing function of the logit.

    In float64 the sigmoid merges neighboring float32 logits above 23, and is 1 above 37. So above
    MAX_SIGMOID_LOGIT, the distance from 1 is inversely proportional to the logit.
    """
    logits = recover_logits(probabilities)
    distance = MAX_SIGMOID_LOGIT / logits.clip(MAX_SIGMOID_LOGIT) / (1 + np.exp(MAX_SIGMOID_LOGIT))
    return np.where(logits > MAX_SIGMOID_LOGIT, 1 - distance, probabilities[:, 0])
