"""The mean of the encoders' probabilities, and values derived from it."""

import numpy as np

from shelfrank.datasets.labels import LABEL_NAMES, PROBABILITY_COLUMNS, compute_expected_gain
from shelfrank.stacking.features.base import Columns, FeatureContext, FeatureGroup

MIN_PROBABILITY = 1e-3


def compute_encoder_mean_features(context: FeatureContext) -> Columns:
    probabilities = dict(zip(PROBABILITY_COLUMNS, context.encoder_mean.T, strict=True))
    return {
        **probabilities,
        **{
            f"log_{name}": np.log(values.clip(MIN_PROBABILITY))
            for name, values in probabilities.items()
        },
        "gain": compute_expected_gain(context.encoder_mean),
    }


GROUP = FeatureGroup(
    "Encoder mean",
    {
        **{
            column: f"Probability of the class {label}, averaged over the pair's encoders."
            for column, label in zip(PROBABILITY_COLUMNS, LABEL_NAMES, strict=True)
        },
        **{
            f"log_{column}": f"Natural logarithm of `max({column}, {MIN_PROBABILITY})`."
            for column in PROBABILITY_COLUMNS
        },
        "gain": "Expected nDCG gain under these probabilities.",
    },
    compute_encoder_mean_features,
)
