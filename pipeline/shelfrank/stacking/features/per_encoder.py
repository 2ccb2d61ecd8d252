"""The probabilities of each encoder, in a model with several encoders."""

from shelfrank.datasets.labels import LABEL_NAMES, PROBABILITY_COLUMNS
from shelfrank.stacking.features.base import (
    ENCODER_PLACEHOLDER,
    Columns,
    FeatureContext,
    FeatureGroup,
)


def compute_per_encoder_features(context: FeatureContext) -> Columns:
    return {
        f"{encoder}_{column}": values
        for encoder, probabilities in context.encoder_probabilities.items()
        for column, values in zip(PROBABILITY_COLUMNS, probabilities.T, strict=True)
    }


GROUP = FeatureGroup(
    "Per-encoder probabilities",
    {
        f"{ENCODER_PLACEHOLDER}_{column}": (
            f"One encoder's probability of the class {label}; missing outside its locales."
        )
        for column, label in zip(PROBABILITY_COLUMNS, LABEL_NAMES, strict=True)
    },
    compute_per_encoder_features,
)
