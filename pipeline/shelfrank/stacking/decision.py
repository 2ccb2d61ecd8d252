"""The decision policy: from probabilities to a class, a ranking score and a substitute flag."""

from dataclasses import dataclass, field

import numpy as np

from shelfrank.datasets.labels import GAINS, SUBSTITUTE, compute_expected_gain
from shelfrank.datasets.predictions import Predictions
from shelfrank.stacking.calibration import compute_logits
from shelfrank.storage.schemas.stacker import StackedOutput

OUTPUTS: tuple[StackedOutput, ...] = ("classes", "ranking", "substitute")
SINGLE_PRODUCT: StackedOutput = "alone"


def predict_classes(probabilities: np.ndarray, class_weights: list[float] | None) -> np.ndarray:
    """Return the class with the highest product of probability and weight."""
    if not class_weights:
        return probabilities.argmax(axis=1)
    return (compute_logits(probabilities) + np.log(class_weights)).argmax(axis=1)


@dataclass(frozen=True)
class DecisionPolicy:
    """Which probabilities each output uses, and how they become decisions.

    Attributes:
        stacked_outputs: The `OUTPUTS` that use the stacked probabilities; the others use the
            calibrated encoder mean. Single-product lists use the encoder mean for every output,
            unless `SINGLE_PRODUCT` is included.
        substitute_threshold: A pair is a substitute above this probability.
        class_weights: Factors that favor rare classes in the predicted class only.
        gains: The score is their expectation.
    """

    stacked_outputs: tuple[StackedOutput, ...] = ()
    substitute_threshold: float = 0.5
    class_weights: list[float] | None = None
    gains: list[float] = field(default_factory=GAINS.tolist)

    def apply(
        self, calibrated_mean: np.ndarray, stacked: np.ndarray, is_single_product: np.ndarray
    ) -> Predictions:
        """Return the predictions for two [pairs, classes] arrays of probabilities."""
        if SINGLE_PRODUCT not in self.stacked_outputs:
            stacked = np.where(is_single_product[:, None], calibrated_mean, stacked)
        for_classes, for_ranking, for_substitute = (
            stacked if output in self.stacked_outputs else calibrated_mean for output in OUTPUTS
        )
        return Predictions(
            for_classes,
            predict_classes(for_classes, self.class_weights),
            compute_expected_gain(for_ranking, self.gains),
            for_substitute[:, SUBSTITUTE] > self.substitute_threshold,
        )

    def apply_without_stacking(self, calibrated_mean: np.ndarray) -> Predictions:
        """Return the predictions with every output taken from `calibrated_mean`."""
        return self.apply(calibrated_mean, calibrated_mean, np.ones(len(calibrated_mean), bool))
